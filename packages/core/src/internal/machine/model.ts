/** The turn machine's vocabulary. It deals in ids alone: contents, fibers and clocks belong to its interpreter. */
import type { Intent, UserIntent } from "../../InterruptionIntent.ts"
import type { CycleOutcome, Failure, Origin } from "../../SessionEvent.ts"
import type { Kind, Outcome } from "../../Turn.ts"

export interface Turn {
  readonly id: string
  readonly kind: Kind
  /** A command's executor has not returned yet. */
  readonly executing: boolean
  /** A prompt's own message, until it is delivered. */
  readonly opener: string | undefined
  /** The stream has shown the opener in the inbox, as it never does for the retry of one that was delivered. */
  readonly fresh: boolean
  /** Inputs go out one at a time, which keeps their order. */
  readonly unsent: ReadonlyArray<string>
  readonly sending: string | undefined
  /** Sent, and neither delivered nor withdrawn. These hold the turn open. */
  readonly pending: ReadonlyArray<string>
  /** Admitted for this turn by the backend's side. They may be parked on purpose, so they hold nothing open. */
  readonly strays: ReadonlyArray<string>
  /** A pending input may have been left in the inbox with no cycle to read it. */
  readonly doubt: boolean
  /** The withdrawal of the inputs that were left so. A `stale` one has had another input sent after it. */
  readonly sweep: "none" | "running" | "done" | "stale"
  /** One of its messages has been delivered. */
  readonly begun: boolean
  /** The latest cycle's. An empty one does not replace that of a cycle which did some work. */
  readonly outcome: CycleOutcome | undefined
  /** The executor failed, or the opener could not be sent. */
  readonly failure: Failure | undefined
}

export type Activity =
  | { readonly _tag: "Idle" }
  | { readonly _tag: "Running"; readonly turn: Turn }
  | {
      readonly _tag: "Stopping"
      /** Absent if there was none to stop, or if it has been answered at the deadline. */
      readonly turn: Turn | undefined
      readonly intent: UserIntent
      readonly background: boolean
      /** `stale` is a halt in flight that has already missed something, and must be repeated. */
      readonly halt: "due" | "running" | "stale" | "done"
      readonly expired: boolean
    }

export type Waiting =
  | { readonly _tag: "Prompt"; readonly id: string; readonly inputId: string }
  | { readonly _tag: "Command"; readonly id: string }
  | { readonly _tag: "Cut"; readonly id: string }

export type Gate =
  | { readonly _tag: "Open" }
  /** `before` is the turn that fails if the cleaning does. */
  | { readonly _tag: "Cleaning"; readonly before: string | undefined }
  | { readonly _tag: "Cutting"; readonly id: string }

/** What must be put right in the backend before the next turn starts. */
export interface Debt {
  readonly withdraw: ReadonlyArray<string>
  readonly clear: boolean
  /** Worth one attempt at once, without waiting for that turn. */
  readonly fresh: boolean
}

export interface State {
  readonly activity: Activity
  readonly gate: Gate
  readonly queue: ReadonlyArray<Waiting>
  readonly debt: Debt
  /**
   * The backend's cycle as far as the stream has shown it. An `abandoned` one outlived its stop's deadline; a `dying`
   * one has since been stopped, and its end is on the way.
   */
  readonly cycle: "none" | "empty" | "working" | "abandoned" | "dying"
  /** The mark of the latest cycle start in the stream. */
  readonly started: number
  /** How many wakes have begun. One cycle can have two, either side of an outage. */
  readonly wakes: number
  /** A number is the mark that the stream must reach to have caught up. */
  readonly barrier: "none" | "asked" | number
  /** A stop ended unconfirmed, so the stream may still hold its cycle, which the next turn must not take for its own. */
  readonly behind: boolean
  /** Stops whose intent is still on its way to executors and hooks. No turn starts under one. */
  readonly signalling: number
  /** A cancelled command may still be admitting inputs. */
  readonly fenced: boolean
  /** An input of a stopped turn that may yet land. */
  readonly disowned: string | undefined
  readonly closed: boolean
}

export type Input =
  // From the host
  | { readonly _tag: "Enqueue"; readonly waiting: Waiting }
  | { readonly _tag: "Replace"; readonly waiting: Waiting }
  | { readonly _tag: "Move"; readonly id: string; readonly index: number }
  | { readonly _tag: "Steer"; readonly inputId: string }
  | { readonly _tag: "Stop"; readonly intent: Exclude<UserIntent, "request-cancel"> }
  | { readonly _tag: "CancelRequest"; readonly id: string }
  | { readonly _tag: "CutOver"; readonly id: string; readonly staged: boolean }
  | { readonly _tag: "Disconnect" }
  // From the event stream
  | {
      readonly _tag: "Admitted"
      readonly inputId: string
      readonly origin: Origin
      readonly turnId: string | undefined
    }
  | { readonly _tag: "Delivered"; readonly inputId: string; readonly origin: Origin }
  | { readonly _tag: "Withdrawn"; readonly inputId: string }
  | { readonly _tag: "CycleStarted"; readonly at: number }
  | { readonly _tag: "Worked" }
  | { readonly _tag: "CycleEnded"; readonly outcome: CycleOutcome }
  | { readonly _tag: "Resynced"; readonly started: number }
  | { readonly _tag: "Unavailable"; readonly failure: Failure }
  // Replies to actions. The interpreter drops those of an ended turn, and of a barrier or deadline that was replaced.
  | { readonly _tag: "Sent" }
  | { readonly _tag: "SendFailed"; readonly failure: Failure; readonly uncertain: boolean }
  | { readonly _tag: "Swept" }
  | { readonly _tag: "Returned"; readonly failure: Failure | undefined }
  | { readonly _tag: "BarrierReached"; readonly mark: number }
  | { readonly _tag: "BarrierFailed"; readonly failure: Failure }
  | { readonly _tag: "Signalled"; readonly fenced: boolean }
  | { readonly _tag: "Halted"; readonly withdrawn: ReadonlyArray<string> }
  | { readonly _tag: "Expired" }
  | { readonly _tag: "Cleaned"; readonly paid: Action & { readonly _tag: "Clean" } }
  | { readonly _tag: "CleanFailed"; readonly failure: Failure }

export type Action =
  | { readonly _tag: "Start"; readonly id: string; readonly kind: Kind }
  | { readonly _tag: "Begun"; readonly id: string; readonly inputId: string }
  | { readonly _tag: "End"; readonly id: string; readonly outcome: Outcome }
  /** Answers a queued turn that never started. */
  | { readonly _tag: "Drop"; readonly id: string; readonly outcome: Outcome }
  | { readonly _tag: "Send"; readonly inputId: string }
  /** The turn goes on without this input. `End` releases all that are left. */
  | { readonly _tag: "Release"; readonly inputId: string }
  /** Withdraws inputs that no cycle is going to read. */
  | { readonly _tag: "Sweep"; readonly withdraw: ReadonlyArray<string> }
  | { readonly _tag: "Barrier" }
  /** Tells executors and hooks of a stop. */
  | { readonly _tag: "Signal"; readonly intent: UserIntent }
  /** Withdraws, then interrupts. In that order, or the end of the cycle could start another for those inputs. */
  | { readonly _tag: "Halt"; readonly withdraw: ReadonlyArray<string>; readonly background: boolean }
  | { readonly _tag: "Deadline" }
  | {
      readonly _tag: "Clean"
      readonly interrupt: boolean
      readonly withdraw: ReadonlyArray<string>
      readonly clear: boolean
    }
  | { readonly _tag: "GrantCut"; readonly id: string }
  | { readonly _tag: "RefuseCut"; readonly id: string; readonly reason: "turn" | "wake" }

/** One transition in the making: a copy of the state to change, and the actions so far. */
export type Draft = { -readonly [K in keyof State]: State[K] } & { readonly actions: Array<Action> }

export const idle: Activity = { _tag: "Idle" }

export const initial: State = {
  activity: idle,
  gate: { _tag: "Open" },
  queue: [],
  debt: { withdraw: [], clear: false, fresh: false },
  cycle: "none",
  started: 0,
  wakes: 0,
  barrier: "none",
  behind: false,
  signalling: 0,
  fenced: false,
  disowned: undefined,
  closed: false,
}

export const turnOf = ({ activity }: State): Turn | undefined => (activity._tag === "Idle" ? undefined : activity.turn)

/** A wake starts whatever the gate says. A steer into it could then commit a staged rollback, or be cleaned away. */
export const takesSteers = ({ activity, gate, debt }: State): boolean =>
  activity._tag === "Running" && gate._tag === "Open" && !debt.clear

/** Whether every stop so far has run its course. */
export const atRest = (state: State): boolean => state.activity._tag !== "Stopping" && state.signalling === 0

export const stopped = (intent: Intent): Outcome => ({ _tag: "Stopped", intent })

export const failed = (failure: Failure): Outcome => ({ _tag: "Failed", failure })

/** History skips turns with this prefix, which a steer into a wake would otherwise leave there. */
export const wakePrefix = "wake:"
