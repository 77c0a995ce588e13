/**
 * What the turn machine knows about one session. It holds ids alone: contents, fibers and clocks belong to the runtime.
 * The glossary in docs/design.md explains turn, cycle, input, intake, wake, cut, mark, barrier and fence.
 */
import type { Intent, UserIntent } from "../../InterruptionIntent.ts"
import type { CycleOutcome, Failure } from "../../SessionEvent.ts"
import type { Outcome } from "../../Turn.ts"

/**
 * How far a command's executor has got. After it has returned, its turn is `draining` until the last cycle is over. The
 * executor's scope is then `closing`, which runs the executor's own finalizers, and after that it has `finished`.
 */
export type ExecutorPhase = "running" | "draining" | "closing" | "finished"

/**
 * How far a prompt's own message has got, as the event stream shows it. The retry of a message that was read earlier
 * stays `unseen`, because the backend does not put it into the intake again.
 */
export type PromptPhase = "unseen" | "in-intake" | "read"

/** What a turn was started for. */
export type Purpose =
  | { readonly kind: "prompt"; readonly inputId: string; readonly phase: PromptPhase }
  | { readonly kind: "command"; readonly phase: ExecutorPhase }
  | { readonly kind: "wake" }

/** The inputs of a turn that no cycle has read yet. */
export interface Inputs {
  /** These wait in the runtime. Inputs are sent one at a time, which keeps their order. */
  readonly unsent: ReadonlyArray<string>
  /** The input whose `Send` has had no reply yet. It is also in `unread`. */
  readonly sending: string | undefined
  /** These were sent, and are neither delivered nor withdrawn. They hold the turn open. */
  readonly unread: ReadonlyArray<string>
  /** These were sent, and the stream has yet to show them entering the intake. */
  readonly unseen: ReadonlyArray<string>
  /**
   * An executor inside the backend admitted these inputs. It may have left them unread on purpose, so they do not keep
   * the turn open.
   */
  readonly fromBackend: ReadonlyArray<string>
  /** True if an unread input may lie in the intake with no cycle coming to read it. */
  readonly mayBeStranded: boolean
  /** The withdrawal of stranded inputs. It is `outdated` once another input has been sent after it. */
  readonly withdrawal: "none" | "running" | "done" | "outdated"
}

/** The turn that is running or being stopped. */
export interface Turn {
  readonly id: string
  readonly purpose: Purpose
  readonly inputs: Inputs
  /** True once one of its messages has been delivered, which gives the turn a place in the history. */
  readonly inHistory: boolean
  /** How its latest cycle ended. An empty cycle does not replace the outcome of one that did some work. */
  readonly latestCycle: CycleOutcome | undefined
  /** An outcome that wins over the latest cycle's: a failed executor or send, a death of the backend, or the outcome of a retried turn. */
  readonly verdict: Outcome | undefined
  /** True if the user has left the turn to run, so that it waits at a usage limit, and does not fail. */
  readonly isLeftToRun: boolean
  /**
   * A turn that a usage limit has cut short stays open, and `owes` the model a message that makes it go on. That message
   * is `asked` for between the `Continue` action and its reply.
   */
  readonly continuation: "none" | "owes" | "asked"
}

/** A stop that the backend has not confirmed yet. */
export interface Stopping {
  readonly _tag: "Stopping"
  /** This is absent if no turn was running, or if the turn has been answered at the deadline. */
  readonly turn: Turn | undefined
  readonly intent: UserIntent
  /** Why the host began this stop by itself. A later stop of the same turn does not replace it. */
  readonly cause?: Failure | undefined
  /** False if the machine began this stop by itself to finish an earlier one, so that no executor or hook was told. */
  readonly isAnnounced: boolean
  /** True if the session's background work is to be stopped too. */
  readonly background: boolean
  /** The `Halt` action. An `outdated` one is under way, but new work has reached the backend, so it will be repeated. */
  readonly halt: "due" | "running" | "outdated" | "done"
  /**
   * True while there is nothing to stop but the cycle that has read a plain prompt. The announcement may then interrupt
   * that cycle too, and its end confirms the stop, as it would end the turn.
   */
  readonly isOneCycle: boolean
  /** True once the deadline has passed. The stop then only waits for the reply to a `Halt` that is under way. */
  readonly expired: boolean
}

/** What the session is doing. */
export type Activity = { readonly _tag: "Idle" } | { readonly _tag: "Running"; readonly turn: Turn } | Stopping

/** An entry of the queue. */
export type Queued =
  | {
      readonly _tag: "Prompt"
      readonly id: string
      readonly inputId: string
      readonly isLeftToRun?: boolean | undefined
      /** True if the model has read the prompt, and a usage limit cut it short, before this runtime began. */
      readonly isCutShort?: boolean | undefined
    }
  | {
      readonly _tag: "Command"
      readonly id: string
      /** This is set if the command began before this runtime did, and says whose it is. */
      readonly begunBy?: "this host" | "another host" | undefined
      /** True if its executor is running inside the backend already. Its turn then starts without waiting for anything. */
      readonly isRunning?: boolean | undefined
      readonly isLeftToRun?: boolean | undefined
    }
  | { readonly _tag: "Cut"; readonly id: string }

/** No turn leaves the queue unless the gate is open. */
export type Gate =
  | { readonly _tag: "Open" }
  /** `nextTurnId` is the queued turn that fails if the cleanup does. */
  | { readonly _tag: "CleaningUp"; readonly nextTurnId: string | undefined }
  | { readonly _tag: "Cutting"; readonly id: string }

/** The calls to the backend that must succeed before the next turn starts. */
export interface Cleanup {
  /** The intent of a stop that never reached the stopped command's executor in the backend. */
  readonly announce: { readonly intent: UserIntent; readonly turnId: string } | undefined
  /** Inputs that an earlier turn may have left in the intake. */
  readonly withdraw: ReadonlyArray<string>
  /** The work that must still be interrupted for a stop that the backend never confirmed. */
  readonly interrupt: "nothing" | "cycle" | "cycle and background"
  /** True if a rollback may still be staged. The next input would commit it. */
  readonly clearStage: boolean
}

/** The whole state. Only `transition` makes a new one. */
export interface State {
  readonly activity: Activity
  readonly gate: Gate
  readonly queue: ReadonlyArray<Queued>
  readonly cleanup: Cleanup
  /** True if the cleanup should be tried now. Otherwise it is tried when a turn is waiting to start. */
  readonly cleanupIsDue: boolean
  /**
   * The backend's cycle, as far as the stream has shown it. An `empty` one has done no work yet. An `overdue` one
   * outlived the deadline of its stop, and is `overdue-interrupted` once the cleanup has interrupted it. With
   * `backend-died`, none runs because the backend died under the latest, which it may resume when it starts again.
   */
  readonly cycle: "none" | "backend-died" | "empty" | "working" | "overdue" | "overdue-interrupted"
  /** The mark of the latest cycle start in the stream. */
  readonly latestStart: number
  /** How many wakes have begun. It keeps their ids apart, since one cycle can have a wake on each side of an outage. */
  readonly wakeCount: number
  /** Once the barrier has replied, this is the mark that the stream must reach to have caught up. */
  readonly barrier: "none" | "asked" | number
  /**
   * True after an unconfirmed stop or a restart. The next turn then waits for a barrier, so that an old cycle is not
   * mistaken for that turn's cycle.
   */
  readonly streamMayLag: boolean
  /** True after a turn has failed because the backend was out of reach, until a barrier has found it at rest. */
  readonly workMayBeUnseen: boolean
  /** How many stops are still on their way to executors and hooks. No turn starts until they have arrived. */
  readonly announcementsUnderWay: number
  /** True while a stopped command that never heard of its stop may go on. Each cycle that it starts is stopped. */
  readonly commandIsFenced: boolean
  /** True while the backend may yet start or resume work that the user has stopped. That work is stopped again. */
  readonly resumptionIsFenced: boolean
  /** The inputs that a stopped turn may have left in the intake. A cycle that proves to have read one is stopped. */
  readonly stoppedInputs: ReadonlyArray<string>
  /** True if another host started the latest turn. That host's work is left alone when this one closes the session. */
  readonly latestTurnIsForeign: boolean
  /** True from a disconnect until the next attachment. No wake starts meanwhile. */
  readonly disconnected: boolean
  /** True from a usage limit until its reset. No turn leaves the queue meanwhile, and one that was cut short sends nothing. */
  readonly isPaused: boolean
}

/** The activity of a session that does nothing. */
export const idle: Activity = { _tag: "Idle" }

/** A cleanup with nothing to do. */
export const noCleanup: Cleanup = { announce: undefined, withdraw: [], interrupt: "nothing", clearStage: false }

/** The state before the `Opened` fact. */
export const initial: State = {
  activity: idle,
  gate: { _tag: "Open" },
  queue: [],
  cleanup: noCleanup,
  cleanupIsDue: false,
  cycle: "none",
  latestStart: 0,
  wakeCount: 0,
  barrier: "none",
  streamMayLag: false,
  workMayBeUnseen: false,
  announcementsUnderWay: 0,
  commandIsFenced: false,
  resumptionIsFenced: false,
  stoppedInputs: [],
  latestTurnIsForeign: false,
  disconnected: false,
  isPaused: false,
}

/** The turn that is running or being stopped. */
export const turnOf = ({ activity }: State): Turn | undefined => (activity._tag === "Idle" ? undefined : activity.turn)

/** Whether the stream shows a cycle that has not ended. */
export const cycleRuns = ({ cycle }: State): boolean => cycle !== "none" && cycle !== "backend-died"

/** Whether the running turn waits for the end of a pause. */
export const isHeld = ({ activity, isPaused }: State): boolean =>
  isPaused && activity._tag === "Running" && activity.turn.continuation !== "none"

/** The failure of the turn's previous cycle, while a new cycle has started in that turn and has done no work yet. */
export function failureBeingPassedOver(state: State): Failure | undefined {
  const turn = turnOf(state)
  if (state.cycle !== "empty" || !turn?.inHistory) return undefined
  return turn.latestCycle?._tag === "Failed" ? turn.latestCycle.failure : undefined
}

/**
 * A wake starts even if the gate is closed. A steer into such a wake could commit a staged rollback, or be interrupted
 * by an earlier stop.
 */
export const takesSteers = ({ activity, gate, cleanup }: State): boolean =>
  activity._tag === "Running" && gate._tag === "Open" && !cleanup.clearStage && cleanup.interrupt === "nothing"

/**
 * Whether every stop so far has been confirmed by the backend or has passed its deadline. The cleanup may still have to
 * repeat a stop that passed its deadline.
 */
export const stopsAreAnswered = (state: State): boolean =>
  state.activity._tag !== "Stopping" && state.announcementsUnderWay === 0

/** Whether a stop has passed its deadline and has still to reach the backend. It is repeated until it does. */
export const owesStop = ({ cleanup }: State): boolean =>
  cleanup.interrupt !== "nothing" || cleanup.announce !== undefined

/** Whether work that the user has stopped may still run, or be resumed. The journal keeps this over a restart. */
export const stopIsUnconfirmed = (state: State): boolean =>
  state.activity._tag === "Stopping" || state.resumptionIsFenced || owesStop(state)

/** Whether an unconfirmed stop is also of background work. The journal keeps this over a restart. */
export const stopsBackground = ({ activity, cleanup }: State): boolean =>
  (activity._tag === "Stopping" && activity.background) || cleanup.interrupt === "cycle and background"

/** The outcome of a turn that was stopped. */
export const stopped = (intent: Intent, cause?: Failure): Outcome => ({
  _tag: "Stopped",
  intent,
  ...(cause && { cause }),
})

/** Whether a turn ended because its last attachment went. */
export const isDisconnect = (outcome: Outcome): boolean => outcome._tag === "Stopped" && outcome.intent === "disconnect"

/** The outcome of a turn that failed. */
export const failed = (failure: Failure): Outcome => ({ _tag: "Failed", failure })
