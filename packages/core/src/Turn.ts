/**
 * A turn is all that one prompt, command or wake owns: its inputs, steers and cycles. It has one outcome.
 *
 * `Request`, `Result` and `Update` are Schemas as well as types, and their values are plain JSON. So a host can store
 * them, or send them to a browser and decode them there.
 */
import { at, fieldsOf, stringAt } from "@acp-lifetime/shared/json"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Content } from "./Content.ts"
import { CatalogChanged, CycleOutcome, Failure, SessionEvent, TypedCommand, Usage } from "./SessionEvent.ts"

/** A `wake` is a turn that this host did not start: background work reporting back, a plugin, or another client. */
export const Kind = Schema.Literals(["prompt", "command", "wake"])
export type Kind = typeof Kind.Type

/** The latest cycle's outcome, unless the executor failed or the turn was stopped. */
export const Outcome = Schema.Union([
  ...CycleOutcome.members,
  Schema.TaggedStruct("Stopped", {
    intent: Schema.Literals(["cancel", "request-cancel", "close", "delete", "disconnect"]),
    /** Why the host stopped the turn by itself, as a budget does. It is absent if a user stopped the turn. */
    cause: Schema.optional(Failure),
  }),
])
export type Outcome = typeof Outcome.Type

/** How a turn ended, as `TurnEnded` tells it and the journal stores it. */
export const Ending = Schema.Struct({
  turnId: Schema.String,
  outcome: Outcome,
  /** The sum over the turn's cycles, and over the steps that subagents ended meanwhile. It is absent if the model reported none. */
  usage: Schema.optional(Usage),
})
export type Ending = typeof Ending.Type

/** What the caller of a turn is given. */
export const Result = Schema.Struct({
  ...Ending.fields,
  /** The text of the turn's last message. It is absent if the model wrote none. */
  reply: Schema.optional(Schema.String),
})
export type Result = typeof Result.Type

/** Something that the user says. */
export const Message = Schema.Struct({
  /**
   * The host's id for the message. Sending it again is a retry, and adds nothing. A prompt's id names its turn, and so
   * must not begin with `wake:` or `at:`.
   */
  messageId: Schema.optional(Schema.String),
  /** For a command, this is what is sent along with it. */
  content: Schema.Union([Schema.String, Schema.Array(Content)]),
})
export type Message = typeof Message.Type

/** Marks a turn that a loop or a goal has started, and that the user did not type. Rounds are numbered from 1. */
export const Round = Schema.Struct({ of: Schema.Literals(["loop", "goal"]), number: Schema.Int })
export type Round = typeof Round.Type

/** A prompt or a command that is to become a turn. */
export const Request = Schema.Struct({
  ...Message.fields,
  /** Runs this command, from `CommandExecutor` or else from the backend, in place of prompting. */
  command: Schema.optional(TypedCommand),
  round: Schema.optional(Round),
  /** Says that the user has left the turn to run. At a usage limit it then waits for the reset, and does not fail. */
  unattended: Schema.optional(Schema.Boolean),
})
export type Request = typeof Request.Type

/** Why a session's work is kept and may not run now. Times are in milliseconds since the epoch. */
export const Pause = Schema.Struct({
  /** `launch` means that the host has lost what the session's agent is started from. */
  reason: Schema.Literals(["usage-limit", "launch"]),
  /** Why, in whole sentences for the user. */
  message: Schema.String,
  /** When the work goes on by itself. Without this, the pause waits for the user. */
  until: Schema.optional(Schema.Finite),
  /** The turn that was cut short, if that is still open. */
  turnId: Schema.optional(Schema.String),
  /** True if the user has been told of this limit before, as after a restart or an attempt that met it again. */
  isRepeat: Schema.optional(Schema.Boolean),
})
export type Pause = typeof Pause.Type

/** The state of a session that is paused. */
export const Paused = Schema.TaggedStruct("Paused", Pause.fields)
export type Paused = typeof Paused.Type

/** The place where a turn can be cut. It comes just before the `InputDelivered` of the turn's first message. */
export const Boundary = Schema.TaggedStruct("Boundary", { turnId: Schema.String, inputId: Schema.String })
export type Boundary = typeof Boundary.Type

/** A turn has begun. A consumer that joins a running turn is sent this, also if its replay had it. */
export const TurnStarted = Schema.TaggedStruct("TurnStarted", {
  turnId: Schema.String,
  kind: Kind,
  round: Schema.optional(Round),
})

/** A prompt, steer or command has entered the conversation, from any client. A command has no `inputId`. */
export const Prompted = Schema.TaggedStruct("Prompted", {
  turnId: Schema.String,
  inputId: Schema.optional(Schema.String),
  content: Schema.Array(Content),
  command: Schema.optional(TypedCommand),
  /** This is set on the prompt or command of a round. A steer into a round is the user's, and does not have it. */
  round: Schema.optional(Round),
})

/** A turn is over. */
export const TurnEnded = Schema.TaggedStruct("TurnEnded", { kind: Kind, ...Ending.fields })

const Queue = Schema.Array(Schema.Struct({ turnId: Schema.String, request: Request }))

/**
 * What a session's consumers are told, in order. The session's own output comes between `TurnStarted` and `TurnEnded`;
 * that of its children, which have their own `sessionId`, may come at any time. `TextDelta` alone carries every
 * character once. New kinds of update may be added in any release, so ignore those you do not know.
 */
export const Update = Schema.Union([
  ...SessionEvent.members,
  CatalogChanged,
  Boundary,
  /**
   * The session so far, which replaces all earlier updates. It is the first update. Unless `history` is set, it holds
   * only what is still under way. Either way, requests in it are open and need an answer.
   */
  Schema.TaggedStruct("Replayed", {
    history: Schema.Boolean,
    /** The prompts that wait for their turn. It is absent if there are none. */
    queue: Schema.optional(Queue),
    pause: Schema.optional(Pause),
    /** True if turns have been left out, for a consumer that has asked for only the latest. */
    hasEarlierTurns: Schema.optional(Schema.Boolean),
    updates: Schema.Array(Schema.Union([...SessionEvent.members, Boundary, TurnStarted, Prompted, TurnEnded])),
  }),
  TurnStarted,
  TurnEnded,
  Prompted,
  /** The prompts that now wait for their turn, in order. */
  Schema.TaggedStruct("QueueChanged", { queue: Queue }),
  /** The session is paused from now on. With no `pause`, it no longer is. */
  Schema.TaggedStruct("PauseChanged", { pause: Schema.optional(Pause) }),
  /** These turns have been removed from the history, oldest first. */
  Schema.TaggedStruct("RolledBack", { turnIds: Schema.Array(Schema.String) }),
  /** A redo has put these turns back at the end of the history, oldest first. Their events are not sent again. */
  Schema.TaggedStruct("Restored", { turnIds: Schema.Array(Schema.String) }),
])
export type Update = typeof Update.Type

/** The update with this tag. */
export type UpdateOf<Tag extends Update["_tag"]> = Extract<Update, { readonly _tag: Tag }>

const knownTags: ReadonlySet<string> = new Set(Update.members.map(({ fields }) => fields._tag.schema.literal))

/** A value with no tag at all is malformed, and is left for the Schema to refuse. */
function isUnknownKind(value: unknown): boolean {
  const tag = stringAt(value, "_tag")
  return tag !== undefined && !knownTags.has(tag)
}

/**
 * Decodes an update that may come from a later release. It gives `undefined` for an unknown kind of update, and leaves
 * such updates out of a `Replayed`. It fails for a known kind that is malformed.
 */
export function decodeUpdate(value: unknown): Effect.Effect<Update | undefined, Schema.SchemaError> {
  if (isUnknownKind(value)) return Effect.undefined
  const updates = at(value, "updates")
  const known = Array.isArray(updates) && updates.filter((update) => !isUnknownKind(update))
  return Schema.decodeUnknownEffect(Update)(known ? { ...fieldsOf(value), updates: known } : value)
}

/** A request was refused before it had any effect. `not-stored` means that the journal could not be read or written. */
export class Refused extends Schema.TaggedError<Refused>()("Refused", {
  reason: Schema.Literals([
    "too-large",
    "queue-full",
    "too-many-sessions",
    "closed",
    "not-queued",
    "reserved-id",
    "not-stored",
    "owned",
    "blocked",
  ]),
  message: Schema.String,
}) {}

/** Fork and rollback need a session at rest. Try again once it is, or stop what is running. */
export class Busy extends Schema.TaggedError<Busy>()("Busy", {
  /** `foreign-run` is a cycle that the backend reports and this host does not own. */
  reason: Schema.Literals(["turn", "wake", "foreign-run", "background"]),
  message: Schema.String,
}) {}
