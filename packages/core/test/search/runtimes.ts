/** Stands in for the registry and the journal: when a runtime ends, and what the next one is told of the session. */
import {
  initial,
  owesStop,
  type Queued,
  stopIsUnconfirmed,
  stopsBackground,
  stopsAreAnswered,
} from "../../src/internal/machine/state.ts"
import { dispatch, unconfirm } from "./interpreter.ts"
import { admissionOf, type Asked, disown, type World } from "./world.ts"

export function queueEntryOf({ id, kind, unattended }: Pick<Asked, "id" | "kind" | "unattended">): Queued {
  if (kind === "prompt") return { _tag: "Prompt", id, inputId: `${id}.text`, ...(unattended && { isLeftToRun: true }) }
  return { _tag: kind === "cut" ? "Cut" : "Command", id }
}

/** A runtime without an attachment ends once it has no work, and every fiber ends with it. */
export const runtimeHasEnded = ({ machine }: World): boolean =>
  machine.disconnected &&
  machine.activity._tag === "Idle" &&
  machine.gate._tag === "Open" &&
  machine.queue.length === 0 &&
  stopsAreAnswered(machine) &&
  !owesStop(machine)

/** The journal's queue comes back behind a prompt that had started and was not read, or was cut short. Every other turn is over. */
function recovered({ asked }: World): ReadonlyArray<Asked> {
  const unread = asked.filter(
    ({ open, kind, read, cutShort, stop }) => open && kind === "prompt" && (!read || cutShort) && !stop,
  )
  const queued = asked.filter(({ open, kind }) => !open && kind !== "cut")
  return [...unread, ...queued].map((turn) => ({ ...turn, open: false, latest: undefined }))
}

/** Replaces the runtime, which has ended or been killed. Its calls and its stream are gone, and the backend goes on. */
export function startRuntime(world: World): void {
  const { machine, cycle, executor } = world
  const foreign = cycle?.foreign ?? false
  disown(world, () => true)
  for (const { owner } of world.intake) if (owner !== undefined) unconfirm(world, owner)
  Object.assign(world, {
    machine: initial,
    asked: recovered(world),
    executor: executor?.deaf && executor.alive ? { ...executor, awaited: false } : undefined,
    // A snapshot does not say that the backend is about to resume a cycle, so only an earlier stop covers that cycle.
    resumable: world.resumable?.filter((id) => world.stopped.includes(id)),
    stream: [],
    calls: [],
    unsent: [],
    deadline: false,
    // The journal cannot say whether another host's message came before the stop or after it, so that work is let be.
    stopped: foreign ? [] : world.stopped,
    foreignTurn: foreign,
    troubled: true,
  } satisfies Partial<World>)
  const left = world.intake.filter(({ turnId }) => turnId !== undefined)
  dispatch(world, {
    _tag: "Opened",
    latestStart: world.mark,
    cycle: !cycle ? "none" : cycle.worked ? "working" : "empty",
    cycleIsForeign: foreign,
    leftInIntake: left.map(({ id }) => id),
    staged: world.staged,
    queue: world.asked.map((turn) => ({
      ...queueEntryOf(turn),
      ...(turn.cutShort && turn.read && { isCutShort: true }),
    })),
    isPaused: world.paused,
    stopIsUnconfirmed: stopIsUnconfirmed(machine) && !foreign,
    stopsBackground: stopsBackground(machine),
  })
  if (cycle) for (const message of left) dispatch(world, admissionOf(message))
}
