/** The shape of a transcript. `Transcript` exports all of it. */
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { Content } from "../../Content.ts"
import { CycleOutcome, Failure, Goal, SessionEvent, ToolSummary, Usage } from "../../SessionEvent.ts"
import { Kind, Outcome, Paused, Update } from "../../Turn.ts"

const optionalString = Schema.optional(Schema.String)
const events = Schema.toTaggedUnion("_tag")(SessionEvent).cases
const updates = Schema.toTaggedUnion("_tag")(Update).cases

/** A tool call as far as it has got. `failed` includes a command that has exited with an error. */
export const ToolCall = Schema.TaggedStruct("ToolCall", {
  messageId: Schema.String,
  callId: Schema.String,
  /** The agent's own name for the tool. Agents differ in it, so go by `kind`. */
  name: Schema.String,
  status: Schema.Literals(["running", "completed", "failed", "interrupted"]),
  ...Struct.omit(ToolSummary.fields, ["isInterrupted"]),
  input: Schema.Record(Schema.String, Schema.Unknown),
  /** The parts of the result that are not text, such as an image. */
  attachments: Schema.Array(Content),
  error: optionalString,
  /** The `sessionId` of the subagent that the call has handed work to. */
  subagentId: optionalString,
})
export type ToolCall = typeof ToolCall.Type

/** One thing to draw in a turn. */
export const Item = Schema.Union([
  /** What the user said: a prompt, a steer or a command. It has the fields of `Prompted`. */
  Schema.TaggedStruct("Prompt", Struct.omit(updates.Prompted.fields, ["_tag"])),
  Schema.TaggedStruct("Message", { partId: Schema.String, text: Schema.String }),
  Schema.TaggedStruct("Thought", { partId: Schema.String, text: Schema.String }),
  ToolCall,
  /** A line from the host or the backend, which the model never reads. */
  Schema.TaggedStruct("Remark", { text: Schema.String }),
  /** The model's context was replaced by a summary. */
  Schema.TaggedStruct("Compaction", {
    compactionId: Schema.String,
    status: Schema.Literals(["running", "completed", "failed", "interrupted"]),
    summary: Schema.String,
    failure: Schema.optional(Failure),
  }),
])
export type Item = typeof Item.Type

/** The steps that the model means to take. */
export const Plan = Schema.Array(
  Schema.Struct({
    content: Schema.String,
    priority: Schema.Literals(["high", "medium", "low"]),
    status: Schema.Literals(["pending", "in_progress", "completed"]),
  }),
)
export type Plan = typeof Plan.Type

const Output = Schema.Struct({
  items: Schema.Array(Item),
  /** The latest plan. */
  plan: Schema.optional(Plan),
  usage: Schema.optional(Usage),
  /** In US dollars. */
  cost: Schema.optional(Schema.Number),
})

/** What a turn or a subagent has said, done and spent. */
export type Output = typeof Output.Type

/** A child session with all of its work. */
export const Subagent = Schema.Struct({
  sessionId: Schema.String,
  /** The session that started it, which may be another subagent. */
  parentId: Schema.String,
  title: optionalString,
  ...Output.fields,
  /** How its latest cycle ended. It is absent while the subagent works. */
  outcome: Schema.optional(CycleOutcome),
})
export type Subagent = typeof Subagent.Type

const Section = Schema.Struct({
  ...Output.fields,
  /** The subagents that were first started here, at any depth. `usage` and `cost` include theirs. */
  subagents: Schema.Array(Subagent),
})

/** A turn or the preamble. */
export type Section = typeof Section.Type

/** One turn. Its `outcome` is absent until it is over. */
export const Turn = Schema.Struct({
  turnId: Schema.String,
  kind: Kind,
  ...Section.fields,
  outcome: Schema.optional(Outcome),
})
export type Turn = typeof Turn.Type

/** A permission request or a question that waits for an answer. */
export const Request = Schema.Union([events.PermissionAsked, events.QuestionAsked])
export type Request = typeof Request.Type

/** `Waiting` is a turn that needs the user's answer. A turn that is being stopped counts as `Running` until it ends. */
export const State = Schema.Union([
  Schema.TaggedStruct("Idle", {}),
  Schema.Struct({ _tag: Schema.Literals(["Running", "Waiting"]), turnId: Schema.String, kind: Kind }),
  Paused,
])
export type State = typeof State.Type

/** A session as plain JSON. */
export const Transcript = Schema.Struct({
  /** It is absent until an update has named the session. */
  sessionId: optionalString,
  /** A replay has no title, so that is known only once it has changed. */
  title: optionalString,
  goal: Schema.optional(Goal),
  /** What came before the first turn here, such as a remark, or a subagent that a turn outside this transcript started. */
  preamble: Section,
  /** True if the replay has left out turns that came before `turns`. */
  hasEarlierTurns: Schema.optional(Schema.Boolean),
  /** Oldest first. */
  turns: Schema.Array(Turn),
  /** The prompts that wait for their turn, in order. */
  queue: updates.QueueChanged.fields.queue,
  /** The open requests of the session and of its subagents, oldest first. */
  requests: Schema.Array(Request),
  state: State,
  /** The turns that have been removed since the latest prompt, oldest first. A redo may put them back. */
  removed: Schema.Array(Turn),
})
export type Transcript = typeof Transcript.Type
