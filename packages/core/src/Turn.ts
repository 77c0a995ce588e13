/** A turn is all that one prompt, command or wake owns: its inputs, steers and cycles. It has one outcome. */
import * as Schema from "effect/Schema"
import type * as Content from "./Content.ts"
import type { Intent } from "./InterruptionIntent.ts"
import type { CatalogChanged, CycleOutcome, SessionEvent, Usage } from "./SessionEvent.ts"

/** A `wake` is a turn that this host did not start: background work reporting back, a plugin, or another client. */
export type Kind = "prompt" | "command" | "wake"

/** The latest cycle's outcome, unless the executor failed or the turn was stopped. */
export type Outcome = CycleOutcome | { readonly _tag: "Stopped"; readonly intent: Intent }

export interface Result {
  readonly turnId: string
  readonly outcome: Outcome
  /** Summed over the turn's cycles. Absent if the model reported none. */
  readonly usage?: Usage | undefined
}

export interface Message {
  /**
   * The host's id for the message. Sending it again is a retry, and adds nothing. A prompt's id names its turn, and so
   * must not begin with `wake:` or `at:`.
   */
  readonly messageId?: string | undefined
  /** For a command, what is sent along with it. */
  readonly content: Content.Input
}

export interface Request extends Message {
  /** Runs this command, from `CommandExecutor` or else from the backend, in place of prompting. */
  readonly command?: { readonly name: string; readonly text: string } | undefined
}

/** The place where a turn can be cut. It comes just before the `InputDelivered` of the turn's first message. */
export interface Boundary {
  readonly _tag: "Boundary"
  readonly turnId: string
  readonly inputId: string
}

/**
 * What a session's consumer is told, in order. The session's own output comes between `TurnStarted` and `TurnEnded`;
 * that of its children, which have their own `sessionId`, may come at any time. `TextDelta` alone carries every
 * character once.
 */
export type Update =
  | SessionEvent
  | CatalogChanged
  | Boundary
  /**
   * The session so far, which replaces all earlier updates. It is the first update. Unless `history` is set, it holds
   * only what is still under way. Either way, requests in it are open and need an answer.
   */
  | { readonly _tag: "Replayed"; readonly history: boolean; readonly updates: ReadonlyArray<SessionEvent | Boundary> }
  | { readonly _tag: "TurnStarted"; readonly turnId: string; readonly kind: Kind }
  | ({ readonly _tag: "TurnEnded"; readonly kind: Kind } & Result)

/** A request was refused before it had any effect. */
export class Refused extends Schema.TaggedError<Refused>()("Refused", {
  reason: Schema.Literals([
    "too-large",
    "queue-full",
    "too-many-sessions",
    "already-open",
    "closed",
    "not-queued",
    "reserved-id",
  ]),
  message: Schema.String,
}) {}

/** Fork and rollback need a session at rest. Try again once it is, or stop what is running. */
export class Busy extends Schema.TaggedError<Busy>()("Busy", {
  /** `foreign-run` is a cycle that the backend reports and this host does not own. */
  reason: Schema.Literals(["turn", "wake", "foreign-run", "background"]),
  message: Schema.String,
}) {}
