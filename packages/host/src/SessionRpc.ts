/**
 * The calls between `acp-lifetime/client` and a host, as one `effect/rpc` group. This module runs in a browser too.
 *
 * A client first opens a link, which outlives its socket. The host runs each call of a link once, and keeps the answer
 * until the client says that it has arrived. So after a cut the client simply repeats the calls that are unanswered.
 *
 * @experimental
 */
import { Agent } from "@acp-lifetime/core/Agents"
import { Answer, BackendError } from "@acp-lifetime/core/Backend"
import { Cut, FilesEdited, NoSuchCut } from "@acp-lifetime/core/History"
import * as Turn from "@acp-lifetime/core/Turn"
import * as Job from "@acp-lifetime/unattended/Job"
import * as Rpc from "effect/rpc/Rpc"
import * as RpcGroup from "effect/rpc/RpcGroup"
import * as Schema from "effect/Schema"
import { Entry } from "./InboxEntry.ts"

/** A WebSocket client offers this subprotocol, and its token as `bearer.<token in base64url>`. */
export const protocol = "acp-lifetime.sessions.1"

/** The WebSocket close code with which a host turns a client away. A browser cannot read an HTTP status there. */
export const notAdmittedCode = 4403

/** The most that a client puts in one call, as JSON. A host cuts the socket of a far larger one. */
export const callBytes: number = 32 * 1024 * 1024

const optionalString = Schema.optional(Schema.String)

/** An agent's own data may hold `undefined`, which only `JSON.stringify` leaves out. */
const asJson = Schema.fromJsonString

/** Names one call of a link. `received` has the ids of earlier calls whose answers the host may forget. */
export const CallId = Schema.Struct({ linkId: Schema.String, id: Schema.Int, received: Schema.Array(Schema.Int) })
export type CallId = typeof CallId.Type

/** Why a call failed. */
export const CallError = Schema.Union([BackendError, Turn.Refused, Turn.Busy, NoSuchCut, FilesEdited])
export type CallError = typeof CallError.Type

/** The options of a new session. Each of `caps` is written as for `/budget`, such as `$2`, `200k tokens` or `30m`. */
export const Creation = Schema.Struct({
  directory: Schema.String,
  agent: Schema.optional(Agent),
  title: optionalString,
  options: Schema.optional(Schema.Record(Schema.String, Schema.String)),
  caps: Schema.optional(Schema.Array(Schema.String)),
  allow: Schema.optional(Schema.Literals(["read", "edit", "all"])),
})
export type Creation = typeof Creation.Type

/** What names a session to a user. */
export const Info = Schema.Struct({
  id: Schema.String,
  directory: Schema.String,
  title: optionalString,
  agent: Schema.optional(Agent),
})
export type Info = typeof Info.Type

/** A directory in which the host knows how to start an agent. */
export const Project = Schema.Struct({ agent: Agent, directory: Schema.String })
export type Project = typeof Project.Type

/** What a session is doing. */
export const State = Schema.Union([
  Schema.TaggedStruct("Idle", {}),
  Schema.Struct({ _tag: Schema.Literals(["Running", "Waiting", "Stopping"]), turnId: Schema.String, kind: Turn.Kind }),
  Turn.Paused,
])

/** The prompts that wait for their turn. */
export const Queue = Schema.Array(Schema.Struct({ turnId: Schema.String, request: Turn.Request }))

/** The turns that an undo, a redo or a rollback has removed or put back, and what it did to files. */
export const HistoryChange = Schema.Struct({
  turnIds: Schema.Array(Schema.String),
  changedFiles: Schema.Array(Schema.String),
  notRestored: Schema.Array(Schema.String),
})
export type HistoryChange = typeof HistoryChange.Type

const call = <const Tag extends string, const Fields extends Schema.Struct.Fields, Success extends Schema.Top>(
  tag: Tag,
  fields: Fields,
  success: Success,
) => Rpc.make(tag, { payload: Schema.Struct({ call: CallId, ...fields }), success, error: CallError })

const Entries = asJson(Schema.Array(Entry))
/** Whether a person follows what the client is sent. The default is true. */
const following = { isFollowing: Schema.optional(Schema.Boolean) }
const session = { sessionId: Schema.String }
const turn = { ...session, turnId: Schema.String }
const cut = { ...session, at: Cut, restoreFiles: Schema.optional(Schema.Boolean) }
const Submitted = Schema.TaggedStruct("Submitted", { turnId: Schema.String })

/** The group. A call about a session means what the attachment's or `History`'s member of that name does. */
export const group = RpcGroup.make(
  /** Gives the link's id, which is a new one if the host does not know `resume`. The link is in use while this stream is open. */
  Rpc.make("link", { payload: { resume: optionalString, ...following }, success: Schema.String, stream: true }),
  call("unlink", {}, Schema.Void),
  call("create", Creation.fields, Info),
  call("open", session, Info),
  /** The agents and directories for which the host knows a launch, so that a remote client can create sessions there. */
  call("projects", {}, Schema.Array(Project)),
  call("list", {}, Entries),
  /** The inbox's list, now and after each change, at most ten times a second. */
  Rpc.make("lists", { success: Entries, stream: true }),

  /**
   * The session's updates, beginning with its history. Each item is a JSON array of updates, and a client skips those of
   * unknown kinds. A `Replayed` has a number as its `updates`, and that many updates follow it.
   */
  Rpc.make("updates", {
    payload: { ...session, ...following, lastTurns: Schema.optional(Schema.Int) },
    success: Schema.String,
    error: CallError,
    stream: true,
  }),
  call("detach", session, Schema.Void),
  call("state", session, State),
  call("submit", { ...session, request: Turn.Request }, Submitted),
  call(
    "send",
    { ...session, message: Schema.Struct({ ...Turn.Message.fields, unattended: Turn.Request.fields.unattended }) },
    Schema.Union([Submitted, Schema.TaggedStruct("Answered", { text: Schema.String })]),
  ),
  call(
    "steer",
    { ...session, message: Turn.Message },
    Schema.Union([Schema.TaggedStruct("Injected", { turnId: Schema.String }), Schema.TaggedStruct("NoTurn", {})]),
  ),
  call(
    "steerOrSubmit",
    { ...session, request: Turn.Request },
    Schema.Union([Submitted, Schema.TaggedStruct("Steered", { turnId: Schema.String })]),
  ),
  /** Waits for a turn that this link has submitted. */
  call("result", turn, asJson(Turn.Result)),
  call("cancelTurn", turn, Schema.Void),
  call("stop", { ...session, intent: Schema.Literals(["cancel", "close"]) }, Schema.Void),
  call("resume", session, Schema.Boolean),
  call(
    "answer",
    { ...session, requestId: Schema.String, answer: asJson(Answer) },
    Schema.Literals(["Answered", "AlreadySettled"]),
  ),
  call("remark", { ...session, text: Schema.String }, Schema.Void),
  call(
    "commands",
    session,
    Schema.Array(Schema.Struct({ name: Schema.String, description: optionalString, hint: optionalString })),
  ),
  call("queueList", session, Queue),
  call("queueCancel", turn, Schema.Void),
  call("queueEdit", { ...turn, request: Turn.Request }, Schema.Void),
  call("queueMove", { ...turn, index: Schema.Int }, Schema.Void),
  call("fork", { ...session, at: Schema.optional(Cut) }, Info),
  call("rollback", cut, HistoryChange),
  call("undo", cut, HistoryChange),
  call("redo", session, HistoryChange),

  /** Starts a job, and returns once its prompt has been accepted. `until` is a shell command, or `true` if the client judges the rounds. */
  call(
    "startJob",
    {
      ...session,
      prompt: Turn.Message.fields.content,
      until: Schema.optional(Schema.Union([Schema.String, Schema.Literal(true)])),
      maxRounds: Schema.optional(Schema.Int),
      unattended: Schema.optional(Schema.Boolean),
    },
    Schema.Void,
  ),
  /** Waits for a round that the client is to judge. It gives `null` once the job has ended. */
  call("nextRound", session, Schema.NullOr(Job.Round)),
  call("judgeRound", { ...session, finding: Schema.Union([Schema.Boolean, Schema.String]) }, Schema.Void),
  call(
    "wait",
    { ...session, ignoring: Schema.Array(Schema.String), withTotals: Schema.optional(Schema.Boolean) },
    asJson(Job.Result),
  ),
)

/** Any call of the group. */
export type Call = RpcGroup.Rpcs<typeof group>
