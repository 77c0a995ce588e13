/**
 * What a backend reports about a session. A minimal backend needs the input, cycle and text events only.
 *
 * New kinds of event may be added in any release, so ignore those you do not know.
 */
import * as Schema from "effect/Schema"
import { Content } from "./Content.ts"

const optionalString = Schema.optional(Schema.String)
const Fields = Schema.Record(Schema.String, Schema.Unknown)

/** Tokens spent. The five counts do not overlap. */
export const Usage = Schema.Struct({
  input: Schema.Number,
  output: Schema.Number,
  reasoning: Schema.Number,
  cacheRead: Schema.Number,
  cacheWrite: Schema.Number,
})
export type Usage = typeof Usage.Type

/** A command as the user typed it: its name without the slash, and the text that followed. */
export const TypedCommand = Schema.Struct({ name: Schema.String, text: Schema.String })
export type TypedCommand = typeof TypedCommand.Type

/**
 * Why work failed, in words that are safe to show. Codes with a meaning to the library are `auth`, `output-limit`,
 * `content-filter`, `command` (the executor failed), `unavailable` (the backend went away), `cut-off` (the host died
 * during the turn), `not-stored` (the journal could not be written), `aborted` (a compaction was stopped) and
 * `usage-limit` (the provider's quota or rate limit, which pauses the session).
 */
export const Failure = Schema.Struct({
  code: Schema.String,
  message: Schema.String,
  details: Schema.optional(Fields),
  /** When a `usage-limit` is lifted, in milliseconds since the epoch, if the provider has said so. */
  resetsAt: Schema.optional(Schema.Finite),
  /**
   * Says that a `usage-limit` has halted a goal of which only the backend knows. The command `resume` is run at the reset.
   * Without one, the model is told to go on.
   */
  haltedGoal: Schema.optional(Schema.Struct({ resume: Schema.optional(TypedCommand) })),
})
export type Failure = typeof Failure.Type

/** How a cycle ended. `declined` means that the user rejected a permission or dismissed a question. */
export const CycleOutcome = Schema.Union([
  Schema.TaggedStruct("Completed", {}),
  Schema.TaggedStruct("Interrupted", { reason: Schema.Literals(["user", "declined"]) }),
  Schema.TaggedStruct("Failed", { failure: Failure }),
])
export type CycleOutcome = typeof CycleOutcome.Type

/**
 * Where an input came from: a prompt (`user`), a plugin or the backend speaking to the model (`synthetic`), the report
 * of background work (`background`), or housekeeping that the model never reads, such as a move (`control`).
 */
export const Origin = Schema.Literals(["user", "synthetic", "background", "control"])
export type Origin = typeof Origin.Type

/** One field of a question. */
export const Field = Schema.Struct({
  key: Schema.String,
  type: Schema.Literals(["string", "number", "integer", "boolean", "multiselect"]),
  title: optionalString,
  description: optionalString,
  required: Schema.optional(Schema.Boolean),
  options: Schema.optional(
    Schema.Array(Schema.Struct({ value: Schema.String, label: Schema.String, description: optionalString })),
  ),
  /** Whether an answer outside `options` is accepted. */
  custom: Schema.optional(Schema.Boolean),
  /** Further JSON Schema keywords, such as `minimum`, `pattern` or `default`. */
  constraints: Schema.optional(Fields),
})
export type Field = typeof Field.Type

/** An objective that the session works on until a check finds it met. */
export const Goal = Schema.Struct({
  objective: Schema.String,
  /** A `blocked` goal needs the user's help, and a `limited` one has run out of budget or rounds. Both can be resumed. */
  status: Schema.Literals(["active", "paused", "blocked", "limited", "complete"]),
  /** The latest check's finding, or why the work has stopped. */
  reason: optionalString,
  /** How many rounds of work have been checked. */
  rounds: Schema.optional(Schema.Number),
  /** Milliseconds since the epoch. */
  updatedAt: Schema.optional(Schema.Number),
})
export type Goal = typeof Goal.Type

/** A change to one file, as the text before and the text after. `oldText` is `null` for a new file. */
export const FileDiff = Schema.Struct({
  path: Schema.String,
  oldText: Schema.NullOr(Schema.String),
  newText: Schema.String,
})
export type FileDiff = typeof FileDiff.Type

/** How to show a tool call or a permission request. It has the same shape on every backend. */
export const ToolSummary = Schema.Struct({
  kind: Schema.Literals(["read", "edit", "delete", "move", "search", "execute", "think", "fetch", "other"]),
  title: Schema.String,
  /** Absolute paths: the files that the call works on, or the directory of a command. */
  locations: Schema.Array(Schema.String),
  /** The changes that a call has made, or that a request would allow. */
  diffs: Schema.Array(FileDiff),
  /** What a command has printed, or else the text of the result. It is empty until the call has ended. */
  output: Schema.String,
  /** It is absent unless the call ran a command, and the agent has said how that exited. */
  exitCode: Schema.optional(Schema.Number),
  /** True for a call whose error only says that its cycle was stopped. */
  isInterrupted: Schema.optional(Schema.Boolean),
})
export type ToolSummary = typeof ToolSummary.Type

const event = <const Tag extends string, const F extends Schema.Struct.Fields>(tag: Tag, fields: F) =>
  Schema.TaggedStruct(tag, { sessionId: Schema.String, ...fields })

/** What the backend was sent in the client's own protocol. A client that speaks it is shown this, and not a translation. */
const native = Schema.optional(Fields)
const input = { inputId: Schema.String }
/** `partId` is unique in the session, and the same in a snapshot as it was live. */
const part = { messageId: Schema.String, partId: Schema.String, kind: Schema.Literals(["text", "thought"]), native }
/** `callId` is unique within its message only: some models number their calls from zero in each. */
const call = { messageId: Schema.String, callId: Schema.String }
/** A consumer of a session always gets this. A backend may leave it out, and the runtime then makes it with `BackendTools`. */
const view = Schema.optional(ToolSummary)
/** `cost` is in US dollars. */
const spending = { usage: Schema.optional(Usage), cost: Schema.optional(Schema.Number) }
const request = { requestId: Schema.String, messageId: optionalString, callId: optionalString, native }

/** No `goal` means that it was cleared. A snapshot does not have this event. */
export const GoalChanged = event("GoalChanged", { goal: Schema.optional(Goal) })

/** A line for the user from the host or the backend itself. The model never reads it. */
export const Remark = event("Remark", { text: Schema.String })

/** One thing that has happened in a session. */
export const SessionEvent = Schema.Union([
  /**
   * `turnId` is the turn id that the input was admitted with. `at` stays the same in a fork, and identifies the turn of
   * an input that has no `turnId`.
   */
  event("InputAdmitted", {
    ...input,
    origin: Origin,
    content: Schema.Array(Content),
    turnId: optionalString,
    /** Set if a command's executor sent the input. `content` is then the executor's text, and not the user's. */
    command: Schema.optional(TypedCommand),
    /** The names of the input's attachments whose content the backend cannot show to the model. */
    unreadable: Schema.optional(Schema.Array(Schema.String)),
    at: Schema.Number,
  }),
  /** A backend's command that was run here and sent no input. It appears only in a snapshot of the whole history. */
  event("CommandRan", { turnId: Schema.String, command: TypedCommand }),
  /** Follows the `CycleStarted` of the cycle that reads the input. */
  event("InputDelivered", input),
  event("InputWithdrawn", input),
  /** `at` is a mark: a positive number, such as a time, that grows from cycle to cycle, as do those of the ends. */
  event("CycleStarted", { at: Schema.Number }),
  /** `at` is no less than the mark of the cycle's start, and no more than that of the next start. */
  event("CycleEnded", { at: Schema.Number, outcome: CycleOutcome }),
  /** One model call. A retry may start the same message again. */
  event("StepStarted", { messageId: Schema.String }),
  /**
   * A backend whose step holds several model calls sends one of these for each, under ids of their own. `isLate` marks
   * figures that came only after the work had ended. They correct the earlier ones, so a count may be below zero.
   * `isUncounted` says that the model has answered, and that no tokens were reported for it.
   */
  event("StepEnded", {
    messageId: Schema.String,
    ...spending,
    isLate: Schema.optional(Schema.Boolean),
    isUncounted: Schema.optional(Schema.Boolean),
  }),
  event("TextStarted", part),
  event("TextDelta", { ...part, text: Schema.String }),
  /** `text` is the whole part. */
  event("TextEnded", { ...part, text: Schema.String }),
  /** `isRelayed` says that `Relayed` events show this call too, so a consumer that shows those leaves it out. */
  event("ToolStarted", { ...call, name: Schema.String, isRelayed: Schema.optional(Schema.Boolean), view }),
  event("ToolCalled", { ...call, input: Fields, view }),
  /** `output` is the end of what the call has printed so far. Only `Sessions.updates` with `liveOutput` gives it. */
  event("ToolProgress", { ...call, metadata: Fields, output: optionalString }),
  /** `error` is set if the call failed. */
  event("ToolEnded", {
    ...call,
    content: Schema.Array(Content),
    metadata: Schema.optional(Fields),
    error: optionalString,
    view,
  }),
  event("PermissionAsked", {
    ...request,
    action: Schema.String,
    resources: Schema.Array(Schema.String),
    /** Why the user is asked, such as the warning of a plugin that guards a tool. */
    reason: optionalString,
    /**
     * What the answer `always` would allow of this action from now on, and where. In a pattern, `*` is any text. With
     * no pattern, `always` is the same as `once`. A backend whose reach is `project` also takes the answer `session`.
     */
    always: Schema.optional(
      Schema.Struct({ patterns: Schema.Array(Schema.String), reach: Schema.Literals(["project", "session"]) }),
    ),
    metadata: Schema.optional(Fields),
    view,
  }),
  /** No `fields` means that the question cannot be put as a form. */
  event("QuestionAsked", { ...request, title: Schema.String, fields: Schema.Array(Field) }),
  /** A permission request or question needs no answer any more. The end of its cycle implies this. */
  event("RequestSettled", { requestId: Schema.String }),
  /** `at` is the time of the next attempt, in milliseconds since the epoch. With `isTimeUnknown` it is only the earliest. */
  event("RetryScheduled", {
    attempt: Schema.Number,
    at: Schema.Number,
    isTimeUnknown: Schema.optional(Schema.Boolean),
    failure: Failure,
  }),
  /** `compactionId` is the same in a snapshot as it was live. Later events concern the latest compaction. */
  event("CompactionStarted", { compactionId: Schema.String, reason: Schema.Literals(["auto", "manual"]) }),
  event("CompactionDelta", { text: Schema.String }),
  event("CompactionEnded", {
    summary: optionalString,
    ...spending,
    failure: Schema.optional(Failure),
  }),
  /** Precedes the child's own events. It may come again, with the id of each tool call that hands the child work. */
  event("ChildStarted", { childId: Schema.String, title: optionalString, callId: optionalString }),
  /**
   * The session works in this directory from here on. A live event may also name the directory that it came `from`. A history
   * with a move begins with the directories of any moves that were rolled back, and then the directory of its first turn.
   */
  event("SessionMoved", { directory: Schema.String, from: optionalString }),
  /** Messages may have left the session's history, whoever removed them. A snapshot tells which. It is never stored. */
  event("HistoryCut", {}),
  event("TitleChanged", { title: Schema.String }),
  /** The session's model, mode or another option has a new value. */
  event("OptionsChanged", {}),
  GoalChanged,
  Remark,
  /**
   * A message in the client's own protocol, from a backend that speaks it. One with a `frameId`, which is unique in the
   * session, is the output of a cycle and part of the history. One without may come at any time, and is never stored.
   * One with a `deliveryId` is meant for a single client, as a request or a response is, and other consumers ignore it.
   */
  event("Relayed", {
    frameId: optionalString,
    deliveryId: optionalString,
    method: Schema.String,
    params: Schema.optional(Schema.Unknown),
  }),
  event("SessionDeleted", {}),
])
export type SessionEvent = typeof SessionEvent.Type

/** The event with this tag. */
export type Of<Tag extends SessionEvent["_tag"]> = Extract<SessionEvent, { readonly _tag: Tag }>

/** The commands or options on offer have changed, in one directory or in all. It belongs to no session. */
export const CatalogChanged = Schema.TaggedStruct("CatalogChanged", { directory: optionalString })
export type CatalogChanged = typeof CatalogChanged.Type
