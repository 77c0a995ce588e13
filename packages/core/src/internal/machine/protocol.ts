/** What the runtime tells the turn machine, and what the machine asks the runtime to do. */
import type { UserIntent } from "../../InterruptionIntent.ts"
import type { CycleOutcome, Failure, Origin } from "../../SessionEvent.ts"
import type { Kind, Outcome } from "../../Turn.ts"
import type { Cleanup, Queued } from "./state.ts"

/** Who sent an input. It is `unknown` if the input has no turn id, as with a plugin or the backend's own interface. */
export type Sender = "this host" | "another host" | "unknown"

/** Something that a consumer of the session did. */
type FromConsumer =
  | { readonly _tag: "Enqueue"; readonly queued: Queued }
  | { readonly _tag: "Replace"; readonly queued: Queued }
  | { readonly _tag: "Move"; readonly id: string; readonly index: number }
  /** Adds a message to the running turn. The message is a user's steer, or comes from the turn's executor. */
  | { readonly _tag: "AddInput"; readonly inputId: string }
  /** `background` makes a `cancel` stop background work, as `close` and `delete` always do. */
  | {
      readonly _tag: "Stop"
      readonly intent: Exclude<UserIntent, "request-cancel">
      readonly background?: boolean | undefined
      readonly cause?: Failure | undefined
    }
  | { readonly _tag: "CancelRequest"; readonly id: string }
  /** The journal could not store this queued turn, so it must not run. */
  | { readonly _tag: "NotStored"; readonly id: string; readonly failure: Failure }
  /** This queued turn was sent during a pause, and the attempt that it caused has met the limit again. */
  | { readonly _tag: "StillAtLimit"; readonly id: string; readonly failure: Failure }
  /** The user who waited for the running turn has gone, and has left it to run. */
  | { readonly _tag: "LeftToRun" }
  /** A child that the running turn waits for has met a usage limit. */
  | { readonly _tag: "ChildAtLimit"; readonly failure: Failure }
  /** The time of the pause is up, or the user wants to try at once. */
  | { readonly _tag: "Resume" }
  | { readonly _tag: "CutOver"; readonly id: string; readonly staged: boolean }
  /** The last attachment has gone. With `turnContinues` the running turn goes on without it. */
  | { readonly _tag: "Disconnected"; readonly turnContinues: boolean }
  | { readonly _tag: "Attached" }

/** Something that the event stream showed. */
type FromStream =
  /** The session as the runtime found it. */
  | {
      readonly _tag: "Opened"
      readonly latestStart: number
      readonly cycle: "none" | "empty" | "working"
      readonly cycleIsForeign: boolean
      /** Inputs that some host sent and no cycle has read. */
      readonly leftInIntake: ReadonlyArray<string>
      readonly staged: boolean
      /** The turns that an earlier runtime left unfinished. */
      readonly queue: ReadonlyArray<Queued>
      /** True if the journal holds a stop that the backend never confirmed, and no user has sent a message since. */
      readonly stopIsUnconfirmed: boolean
      /** True if that stop is also of background work. */
      readonly stopsBackground?: boolean | undefined
      /** True if the journal holds a pause. */
      readonly isPaused?: boolean | undefined
    }
  | {
      readonly _tag: "Admitted"
      readonly inputId: string
      readonly origin: Origin
      readonly turnId: string | undefined
      readonly sender: Sender
    }
  | { readonly _tag: "Delivered"; readonly inputId: string; readonly origin: Origin; readonly sender: Sender }
  | { readonly _tag: "Withdrawn"; readonly inputId: string }
  | { readonly _tag: "CycleStarted"; readonly at: number }
  /** The running cycle has produced output. */
  | { readonly _tag: "Worked" }
  | { readonly _tag: "CycleEnded"; readonly outcome: CycleOutcome }
  /** A snapshot has filled a gap in the stream. */
  | { readonly _tag: "Resynced"; readonly started: number }
  /** The stream has been down for too long, or has died of a defect. */
  | { readonly _tag: "Unavailable"; readonly failure: Failure }

/** How an action went. The runtime drops the results that concern an ended turn, or a barrier or timer it replaced. */
type FromAction =
  | { readonly _tag: "Sent" }
  /** The message that `Continue` has asked for is ready to be sent. */
  | { readonly _tag: "Continued"; readonly inputId: string }
  | { readonly _tag: "SendFailed"; readonly failure: Failure; readonly uncertain: boolean }
  /** `earlierOutcome` is set if the turn proved to be the retry of one that is in the history. */
  | { readonly _tag: "StrandedWithdrawn"; readonly earlierOutcome: Outcome | undefined }
  | { readonly _tag: "ExecutorReturned"; readonly verdict: Outcome | undefined }
  | { readonly _tag: "ExecutorFinished"; readonly verdict: Outcome | undefined }
  | { readonly _tag: "BarrierReached"; readonly mark: number }
  | { readonly _tag: "BarrierFailed"; readonly failure: Failure }
  /**
   * `undelivered` is set if the intent did not reach the backend. `interrupted` is true if the backend also interrupted
   * the cycle.
   */
  | {
      readonly _tag: "Announced"
      readonly fenceCommand: boolean
      readonly undelivered: Cleanup["announce"]
      readonly interrupted?: boolean | undefined
    }
  | {
      readonly _tag: "Halted"
      readonly withdrawn: ReadonlyArray<string>
      readonly interruptFailed?: boolean | undefined
    }
  | { readonly _tag: "DeadlinePassed" }
  | { readonly _tag: "CleanedUp"; readonly done: Cleanup }
  | { readonly _tag: "CleanupFailed"; readonly failure: Failure }
  | { readonly _tag: "CleanupIsDue" }

/** One thing that has happened. */
export type Fact = FromConsumer | FromStream | FromAction

/** The fact with this tag. */
export type FactOf<Tag extends Fact["_tag"]> = Extract<Fact, { readonly _tag: Tag }>

/** One thing for the runtime to do. */
export type Action =
  | { readonly _tag: "Start"; readonly id: string; readonly kind: Kind }
  /** The turn's first message has been delivered. */
  | { readonly _tag: "EnteredHistory"; readonly id: string; readonly inputId: string }
  /** The last cycle of the command is over, so its executor's scope may finish closing. */
  | { readonly _tag: "Drained" }
  | { readonly _tag: "End"; readonly id: string; readonly outcome: Outcome }
  /** Answers a queued turn that never started. */
  | { readonly _tag: "Drop"; readonly id: string; readonly outcome: Outcome }
  | { readonly _tag: "Send"; readonly inputId: string }
  /** The turn goes on without this input. `End` releases all the inputs that are left. */
  | { readonly _tag: "Release"; readonly inputId: string }
  /** Withdraws inputs that no cycle is going to read. With `mayBeRetry` it also looks for the turn in the history. */
  | { readonly _tag: "WithdrawStranded"; readonly inputIds: ReadonlyArray<string>; readonly mayBeRetry: boolean }
  | { readonly _tag: "Barrier" }
  /**
   * Tells executors and hooks of a stop. With `interrupt`, the backend may also interrupt the cycle in the same call.
   */
  | { readonly _tag: "Announce"; readonly intent: UserIntent; readonly interrupt: boolean }
  /**
   * Withdraws the inputs and then interrupts the cycle. In the other order, the end of the cycle could start a new
   * cycle for those inputs.
   */
  | { readonly _tag: "Halt"; readonly withdraw: ReadonlyArray<string>; readonly background: boolean }
  /** Starts the timer whose reply is `DeadlinePassed`. */
  | { readonly _tag: "StartDeadline" }
  | { readonly _tag: "CleanUp"; readonly cleanup: Cleanup }
  /** Starts the timer whose reply is `CleanupIsDue`. */
  | { readonly _tag: "RetryCleanupLater" }
  /** A pause begins, or gets a new end. This starts the timer whose reply is `Resume`. */
  | { readonly _tag: "Pause"; readonly failure: Failure }
  | { readonly _tag: "EndPause" }
  /** Asks for the message that makes the model go on with a turn that was cut short. */
  | { readonly _tag: "Continue" }
  | { readonly _tag: "GrantCut"; readonly id: string }
  | { readonly _tag: "RefuseCut"; readonly id: string; readonly reason: "turn" | "wake" }

/** The action with this tag. */
export type ActionOf<Tag extends Action["_tag"]> = Extract<Action, { readonly _tag: Tag }>
