/** All that surrounds the turn machine, as plain data, and a backend that keeps the contract of `Backend.ts`. */
import type { Fact } from "../../src/internal/machine/protocol.ts"
import { type Cleanup, initial, type State } from "../../src/internal/machine/state.ts"
import type { Intent } from "../../src/InterruptionIntent.ts"
import type { CycleOutcome, Failure, Origin } from "../../src/SessionEvent.ts"

export interface Message {
  readonly id: string
  readonly origin: Origin
  /** The turn that sent it, or whose executor did. Absent if no promise covers it. */
  readonly owner?: string | undefined
  /** The host gives one, and an executor in the backend does not. */
  readonly turnId?: string | undefined
  /** Another host sent it. */
  readonly foreign?: boolean | undefined
  /** A cycle is still to run for it. Otherwise it is parked. */
  readonly due: boolean
}

export interface Cycle {
  /** The owners of the messages that it has read. */
  readonly owners: ReadonlyArray<string>
  readonly worked: boolean
  readonly interrupted: boolean
  /** Another host sent the latest user's message that it has read. */
  readonly foreign: boolean
}

/** An event on its way to the machine, and the turns whose work it reports. */
export interface Event {
  readonly input: Fact
  readonly owners?: ReadonlyArray<string> | undefined
  readonly worked?: boolean | undefined
  /** The turn that sent a delivered message, even if no promise covers that message. */
  readonly sentBy?: string | undefined
  /** The next event is in the same batch, and nothing comes between them. */
  readonly more?: boolean | undefined
}

export type CleanStep = "withdraw" | "interrupt" | "clear" | "wait"

/** A call of the backend that is under way. It first takes effect, and its reply then travels separately. */
export type Call =
  | { readonly _tag: "Send"; readonly message: Message }
  /** A send that the host no longer waits for. */
  | { readonly _tag: "Abandoned"; readonly message: Message }
  | { readonly _tag: "Barrier" }
  | { readonly _tag: "Announce"; readonly interrupt: boolean }
  /** The finalizers of an executor whose turn has been drained. */
  | { readonly _tag: "Finalizers" }
  | { readonly _tag: "CleanupTimer" }
  | { readonly _tag: "Sweep"; readonly inputIds: ReadonlyArray<string> }
  | { readonly _tag: "Withdraw"; readonly inputIds: ReadonlyArray<string> }
  | { readonly _tag: "Interrupt"; readonly withdrawn: ReadonlyArray<string> }
  | { readonly _tag: "Clean"; readonly steps: ReadonlyArray<CleanStep>; readonly cleanup: Cleanup }
  | { readonly _tag: "Cut"; readonly id: string }
  | { readonly _tag: "Reply"; readonly input: Fact; readonly slot?: "send" | "barrier" }

export interface Executor {
  readonly turnId: string
  /** It hears of no stop, and outlives its turn, as a Promise executor without the kit does. */
  readonly deaf: boolean
  /** It can still send messages. */
  readonly alive: boolean
  /** The host still waits for it to return. */
  readonly awaited: boolean
}

/** A turn or a cut that has had no answer, as the user knows it. The checks trust this, and not the machine. */
export interface Asked {
  readonly id: string
  readonly kind: "prompt" | "command" | "deaf" | "wake" | "cut"
  readonly open: boolean
  /** The first stop that arrived while it existed. */
  readonly stop?: Intent | undefined
  /** The backend has read one of its messages. */
  readonly read: boolean
  /** It is a wake that another host's message began. */
  readonly foreign?: boolean | undefined
  /** The user has left it to run. */
  readonly unattended?: boolean | undefined
  /** A usage limit has cut it short while it was left to run, and nothing has been tried since. */
  readonly cutShort?: boolean | undefined
  /** How the latest cycle that did some work ended. */
  readonly latest?: CycleOutcome["_tag"] | undefined
}

export interface World {
  machine: State
  /** How many of each have happened. */
  acts: number
  faults: number
  ids: number

  intake: ReadonlyArray<Message>
  cycle: Cycle | undefined
  mark: number
  staged: boolean
  executor: Executor | undefined
  stream: ReadonlyArray<Event>

  calls: ReadonlyArray<Call>
  deadline: boolean
  /** A pause has begun, and has not ended. */
  paused: boolean
  /** The owners of the cycle that a restart cut off, if the backend may still resume it. */
  resumable: ReadonlyArray<string> | undefined
  /** The same owners, also once that cycle has been resumed. */
  cutOff: ReadonlyArray<string>

  asked: ReadonlyArray<Asked>
  /** Steers that the machine has neither sent nor handed back. */
  unsent: ReadonlyArray<string>
  /** Turns that were answered without the backend's word, or whose messages it would not take back. */
  unconfirmed: ReadonlyArray<string>
  /** Those of them that failed, in the middle of their cycle, because the backend was out of reach. */
  lost: ReadonlyArray<string>
  /** Turns that the user stopped while they ran. Any user's next message lets their work go on. */
  stopped: ReadonlyArray<string>
  /** The host has been shown that another host started the latest turn. */
  foreignTurn: boolean
  /** A fault has happened, or an act that is as bad as one. */
  troubled: boolean
  userStopped: boolean
  otherStopped: boolean
}

export const start: World = {
  machine: initial,
  acts: 0,
  faults: 0,
  ids: 0,
  intake: [],
  cycle: undefined,
  mark: 0,
  staged: false,
  executor: undefined,
  stream: [],
  calls: [],
  deadline: false,
  paused: false,
  resumable: undefined,
  cutOff: [],
  asked: [],
  unsent: [],
  unconfirmed: [],
  lost: [],
  stopped: [],
  foreignTurn: false,
  troubled: false,
  userStopped: false,
  otherStopped: false,
}

export const failure: Failure = { code: "x", message: "" }

export const usageLimit: CycleOutcome = { _tag: "Failed", failure: { code: "usage-limit", message: "" } }

export function emit(world: World, event: Event): void {
  world.stream = [...world.stream, event]
}

export function startCycle(world: World): void {
  if (world.cycle) return
  world.resumable = undefined
  world.cycle = { owners: [], worked: false, interrupted: false, foreign: false }
  emit(world, { input: { _tag: "CycleStarted", at: ++world.mark } })
}

const senderOf = ({ turnId, foreign }: Message) =>
  foreign ? "another host" : turnId === undefined ? "unknown" : "this host"

export function admissionOf(message: Message): Fact {
  const { id: inputId, origin, turnId } = message
  return { _tag: "Admitted", inputId, origin, turnId, sender: senderOf(message) }
}

export function admit(world: World, message: Message): void {
  // A prompt that is sent again after a restart adds nothing if it has been read, but it still runs a cycle.
  const isRepeat = world.asked.some(({ id, read }) => read && message.id === `${id}.text`)
  if (isRepeat) return startCycle(world)
  world.intake = [...world.intake, message]
  emit(world, { input: admissionOf(message) })
  if (message.due) startCycle(world)
}

export function deliver(world: World, cycle: Cycle): void {
  const owners = new Set(cycle.owners)
  for (const message of world.intake) {
    const { id: inputId, origin, owner } = message
    if (owner !== undefined) owners.add(owner)
    emit(world, {
      input: { _tag: "Delivered", inputId, origin, sender: senderOf(message) },
      owners: owner === undefined ? [] : [owner],
      sentBy: message.turnId ?? owner,
    })
  }
  const speaker = world.intake.findLast(({ origin }) => origin === "user")
  const foreign = speaker ? speaker.foreign === true : cycle.foreign
  world.intake = []
  world.cycle = { ...cycle, owners: [...owners], worked: true, foreign }
}

export function endCycle(world: World, { owners, worked }: Cycle, outcome: CycleOutcome): void {
  emit(world, { input: { _tag: "CycleEnded", outcome }, owners, worked })
  world.cycle = undefined
  if (world.intake.some(({ due }) => due)) startCycle(world)
}

export function withdraw(world: World, inputIds: ReadonlyArray<string>): void {
  for (const { id } of world.intake)
    if (inputIds.includes(id)) emit(world, { input: { _tag: "Withdrawn", inputId: id } })
  world.intake = world.intake.filter(({ id }) => !inputIds.includes(id))
}

/** The cycle ends later, and the intake stays as it is, with nothing to read it. */
export function interrupt(world: World): void {
  if (!world.cycle) return
  world.cycle = { ...world.cycle, interrupted: true }
  world.intake = world.intake.map((message) => ({ ...message, due: false }))
}

/** Takes some of an executor's messages out of the promises. */
export function disown(world: World, matches: (message: Message) => boolean): void {
  world.intake = world.intake.map((it) => (it.turnId === undefined && matches(it) ? { ...it, owner: undefined } : it))
}

/** After a stop that is not the host's, an executor's message cannot be told from one that it parked on purpose. */
export function interruptFromOutside(world: World): void {
  interrupt(world)
  disown(world, () => true)
}

/**
 * A snapshot makes up for the events that were lost, in one batch. It lists the intake last, and has no trace of a message
 * that came and went in the gap.
 */
export function resync(world: World): void {
  const has = (tag: "Admitted" | "Withdrawn", id: string): boolean =>
    world.stream.some(({ input }) => input._tag === tag && input.inputId === id)
  const events = world.stream.filter(
    ({ input }) => !("inputId" in input && has("Admitted", input.inputId) && has("Withdrawn", input.inputId)),
  )
  const waiting = ({ input }: Event): boolean =>
    input._tag === "Admitted" && world.intake.some(({ id }) => id === input.inputId)
  const batch = [...events.filter((event) => !waiting(event)), ...events.filter(waiting)]
  world.stream = batch.map((event) => ({ ...event, more: true }))
  emit(world, { input: { _tag: "Resynced", started: world.mark } })
}

/** The backend restarts, and its intake survives. A cycle that read nothing, and that nobody saw start, leaves no trace. */
export function restart(world: World): void {
  const { cycle, executor, mark } = world
  const unseen = world.stream.find(({ input }) => input._tag === "CycleStarted" && input.at === mark)
  interruptFromOutside(world)
  if (cycle && !cycle.worked && unseen) world.stream = world.stream.filter((event) => event !== unseen)
  else if (cycle) endCycle(world, cycle, { _tag: "Failed", failure: { ...failure, code: "unavailable" } })
  world.cycle = undefined
  world.executor = executor?.awaited ? { ...executor, alive: false } : undefined
  resync(world)
}

/** The backend takes up the work that its restart cut off. The new cycle reads nothing before its first output. */
export function resume(world: World, owners: ReadonlyArray<string>): void {
  startCycle(world)
  world.cycle = { owners, worked: true, interrupted: false, foreign: false }
  emit(world, { input: { _tag: "Worked" } })
}
