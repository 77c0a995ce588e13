/**
 * The numbered invariants of docs/guarantees.md and the named promises of packages/README.md, as checks on the world.
 * Those that concern requests, consumers and the journal are not the machine's: the schedules in
 * packages/testing/test/schedules check them.
 */
import type { Action, ActionOf, Fact } from "../../src/internal/machine/protocol.ts"
import { limitIn } from "../../src/internal/machine/pause.ts"
import { cycleRuns, owesStop, stopsAreAnswered } from "../../src/internal/machine/state.ts"
import type { Outcome } from "../../src/Turn.ts"
import { Violation } from "./walk.ts"
import type { Asked, Cycle, Message, World } from "./world.ts"

function hold(check: number | string, holds: unknown, otherwise: string): asserts holds {
  if (!holds) throw new Violation(typeof check === "number" ? `invariant ${check}` : check, otherwise)
}

export const find = (world: World, id: string | undefined): Asked | undefined => world.asked.find((it) => it.id === id)

export const openTurn = (world: World): Asked | undefined =>
  world.asked.find(({ open, kind }) => open && kind !== "cut")

/** Whether the turn is running, and no stop was meant for it. A wake cannot be told from the stopped work before it. */
const spared = (turn: Asked | undefined): boolean => turn !== undefined && !turn.stop && turn.kind !== "wake"

const leftBehind = (world: World): ReadonlyArray<Message> =>
  world.intake.filter(({ owner }) => owner !== undefined && !find(world, owner))

/** Whether this is a close of a session in which another host started the latest turn. */
export const leavesAlone = (world: World, input: Fact): boolean =>
  input._tag === "Stop" && input.intent === "close" && world.foreignTurn

const cutting = (world: World): boolean => world.asked.some(({ open, kind }) => open && kind === "cut")

function answered(world: World, id: string, outcome: Outcome): Asked {
  const turn = find(world, id)
  hold(1, turn, `${id} is answered twice`)
  const intent = outcome._tag === "Stopped" ? outcome.intent : undefined
  hold(4, intent === turn.stop, `${id} ends as ${intent ?? outcome._tag}, and its stop was ${turn.stop ?? "none"}`)
  return turn
}

/** These answer a turn whatever the backend is doing. */
export const forces = ({ _tag }: Fact): boolean =>
  _tag === "DeadlinePassed" || _tag === "Unavailable" || _tag === "BarrierFailed" || _tag === "Disconnected"

function ended(world: World, id: string, outcome: Outcome, cause: Fact): void {
  const turn = answered(world, id, outcome)
  hold(1, turn.open, `${id} ends, but never started`)
  if (forces(cause) || world.unconfirmed.includes(id)) return
  const unshown = world.stream.some(({ owners }) => owners?.includes(id))
  hold(1, !unshown, `${id} is answered before its updates`)
  hold(2, !(world.executor?.turnId === id && world.executor.awaited), `${id} ends before its executor has returned`)
  hold(2, !world.cycle?.owners.includes(id), `${id} ends while its cycle runs`)
  hold(2, !world.calls.some(({ _tag }) => _tag === "Send"), `${id} ends while it is sending a message`)
  const waiting = world.intake.some(({ owner }) => owner === id)
  hold(2, !waiting, `${id} ends with a message neither delivered nor withdrawn`)
  hold(5, world.unsent.length === 0, `${id} ends, and a steer was neither sent nor handed back`)
  hold("pause", !(turn.unattended && limitIn(outcome)), `${id} was left to run, and fails at a usage limit`)
  if (outcome._tag === "Completed") {
    hold(2, turn.read || turn.kind !== "prompt", `${id} ends as Completed, and was never read`)
    hold(2, (turn.latest ?? "Completed") === "Completed", `${id} ends as Completed, and its latest cycle did not`)
  }
  if (outcome._tag === "Interrupted" && spared(turn)) {
    hold(4, world.otherStopped, `${id} ends as Interrupted, and nobody stopped it`)
  }
}

function startsInOrder(world: World, { id, kind }: ActionOf<"Start">): void {
  const next = world.asked.find((it) => it.kind !== "cut")
  hold("queue", next?.id === id, `${id} starts ahead of ${next?.id}`)
  hold("queue", (next.kind === "prompt") === (kind === "prompt"), `${id} starts as it was before its edit`)
}

/** Before the interpreter performs an action, which `cause` led to. */
export function performing(world: World, action: Action, cause: Fact): void {
  switch (action._tag) {
    case "Start":
      hold(1, !openTurn(world), `${action.id} starts inside another turn`)
      if (action.kind === "wake") return
      hold(1, find(world, action.id), `${action.id} starts after its answer`)
      hold(4, !find(world, action.id)?.stop, `${action.id} starts after its stop`)
      hold("pause", !world.paused, `${action.id} starts during a pause`)
      startsInOrder(world, action)
      hold(5, leftBehind(world).length === 0, `${action.id} starts with an earlier turn's message in the intake`)
      hold(7, !cutting(world), `${action.id} starts during a cut`)
      return hold(7, !world.staged, `${action.id} starts on a staged rollback`)
    case "End":
      return ended(world, action.id, action.outcome, cause)
    case "Drop":
      return hold(1, !answered(world, action.id, action.outcome).open, `${action.id} is dropped while it runs`)
    case "Send":
      hold(5, world.unsent.includes(action.inputId), `${action.inputId} is sent twice`)
      hold(4, !openTurn(world)?.stop, `${action.inputId} is sent after its turn's stop`)
      hold("pause", !(world.paused && openTurn(world)?.cutShort), `${action.inputId} is sent during a pause`)
      hold(7, !cutting(world), `${action.inputId} is sent during a cut`)
      return hold(7, !world.staged, `${action.inputId} is sent on a staged rollback`)
    case "Announce":
      return hold(3, cause._tag === "Stop" || cause._tag === "CancelRequest", `${cause._tag} fires the hooks`)
    case "Halt":
      return hold(3, world.userStopped, "the backend is interrupted, and the user stopped nothing")
    case "CleanUp":
      return hold(
        3,
        world.userStopped || action.cleanup.interrupt === "nothing",
        "the backend is interrupted, and the user stopped nothing",
      )
    case "Drained": {
      const id = openTurn(world)?.id ?? ""
      const isWorking = world.cycle?.owners.includes(id) || world.intake.some(({ owner }) => owner === id)
      return hold("drain", !isWorking || world.unconfirmed.includes(id), `${id}'s finalizers run before its last cycle`)
    }
    case "StartDeadline":
      if (cause._tag === "Delivered") {
        // A stop that has yet to reach the backend is no fence, and takes a report's cycle with it.
        hold("reports", cause.origin !== "background" || owesStop(world.machine), `${cause.inputId} runs into a fence`)
        hold("another host", cause.sender !== "another host", `${cause.inputId} runs into this host's fence`)
      }
      if (openTurn(world)?.foreign && cause._tag !== "Stop") {
        hold("another host", cause._tag === "Delivered", "an earlier stop takes the turn that another host has begun")
      }
      hold("another host", !leavesAlone(world, cause), "close stops another host's turn")
      return hold(8, !(world.deadline && openTurn(world)), "a stopped turn's deadline is put off")
    case "EndPause": {
      const hasCause = cause._tag === "Resume" || cause._tag === "Stop" || world.machine.cycle === "working"
      return hold("pause", hasCause, `${cause._tag} ends a pause`)
    }
    case "GrantCut":
      return hold(7, !world.asked.some(({ open }) => open), `${action.id} is granted during a turn or another cut`)
  }
}

/** After each input. */
export function settled(world: World, cause: Fact): void {
  const late = world.asked.find(
    ({ stop, open }) => stop && (!open || !world.deadline || cause._tag === "DeadlinePassed"),
  )
  hold("pause", cause._tag !== "Stop" || !world.paused, "a pause outlasts a stop")
  const metLimit = cause._tag === "CycleEnded" && limitIn(cause.outcome) && !world.userStopped
  hold("pause", !metLimit || world.paused, "a usage limit does not pause the session")
  hold(8, !late, `${late?.id} has been stopped, and no deadline will answer it`)
  hold(8, stopsAreAnswered(world.machine) || world.deadline || world.calls.length > 0, "a stop waits for nothing")
}

export function delivering(world: World): void {
  const late = leftBehind(world).find(({ owner }) => !world.unconfirmed.includes(owner ?? ""))
  hold(5, !late, `${late?.id} is delivered after its turn`)
}

export function interrupting(world: World): void {
  const turn = openTurn(world)
  hold(4, !spared(turn), `an earlier stop interrupts ${turn?.id}`)
}

export function signalling(world: World): void {
  const turn = openTurn(world)
  hold(4, !spared(turn), `an earlier stop's intent reaches ${turn?.id}`)
}

export function withdrawing(world: World, inputIds: ReadonlyArray<string>): void {
  // A prompt that a restart has put back into the queue is withdrawn on purpose, and sent again in its turn.
  const turn = openTurn(world)
  const taken = world.intake.find(({ id, owner }) => inputIds.includes(id) && owner === turn?.id && spared(turn))
  hold(4, !taken, `${taken?.id} is withdrawn, and its turn was not stopped`)
  const report = world.intake.find(({ id, origin }) => inputIds.includes(id) && origin === "background")
  hold("reports", !report, `${report?.id} is withdrawn`)
}

export function sweeping(world: World, inputIds: ReadonlyArray<string>): void {
  const taken = world.intake.find(({ id, due, owner }) => due && owner !== undefined && inputIds.includes(id))
  hold(5, !taken, `${taken?.id} is withdrawn, though a cycle was about to read it`)
}

/** When the host has seen everything and does nothing, while a cycle works that may take hours. */
export function waitingForCycle(world: World, { owners }: Cycle): void {
  const stopped = owners.find((id) => world.stopped.includes(id))
  hold("lasting stop", !stopped, `${stopped} was stopped, and its work runs on`)
  const isShown = openTurn(world) !== undefined || world.machine.disconnected
  hold("reports", isShown || world.troubled, "a cycle works, and no turn shows it")
}

/** When nothing more will happen unless the user acts. */
export function quiet(world: World): void {
  if (world.deadline) return hold(8, world.troubled, "a stop needs its deadline, though nothing went wrong")
  const { activity, gate } = world.machine
  hold(1, world.asked.length === 0, `${world.asked[0]?.id} is never answered`)
  hold(
    1,
    activity._tag === "Idle" && gate._tag === "Open" && !cycleRuns(world.machine),
    "the session never comes to rest",
  )
  hold(5, world.troubled || leftBehind(world).length === 0, "a message stays in the intake")
}
