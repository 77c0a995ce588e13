/** Conversions that live events and snapshots share, so that the two agree. */
import { type Backend, SessionEvent } from "@acp-lifetime/core"
import { fromPluginKey } from "@acp-lifetime/rpc"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { fromPayload, fromTool } from "./content.ts"
import { allowOf, commandOf, directoriesOf, type Range, tagOf } from "../sessions/stored.ts"
import type * as Wire from "../transport/wire.ts"

/** Converts OpenCode's session to the port's `SessionInfo`. */
export const sessionInfo = (session: Wire.SessionData): Backend.SessionInfo => ({
  id: session.id,
  directory: session.location.directory,
  parentId: session.parentID,
  title: session.title,
  updatedAt: session.time.updated,
  additionalDirectories: directoriesOf(session),
  ...allowOf(session),
})

/** Converts OpenCode's token counts to the port's form. */
export const usage = (tokens: typeof Wire.Tokens.Type | undefined): SessionEvent.Usage | undefined =>
  tokens && {
    input: tokens.input,
    output: tokens.output,
    reasoning: tokens.reasoning,
    cacheRead: tokens.cache.read,
    cacheWrite: tokens.cache.write,
  }

const codes = new Map([
  ["provider.auth", "auth"],
  ["provider.content-filter", "content-filter"],
  ["provider.quota", "usage-limit"],
  ["provider.rate-limit", "usage-limit"],
  ["provider.free-limit", "usage-limit"],
])

/** Converts an error of OpenCode's to the port's form, without the provider's raw response. */
export const failure = ({ type, message, status, response }: typeof Wire.Problem.Type): SessionEvent.Failure => {
  // OpenCode quotes the whole body if it finds no message in it.
  const body = response?.body.trim().slice(0, 200)
  const quoted = body ? message.indexOf(body) : -1
  const safe = quoted < 0 ? message : message.slice(0, quoted).replace(/[:\s]+$/, "")
  // The same type also reports a model that does not exist, for which a login is no remedy.
  const hasNoProvider = type === "provider.no-route" && message.startsWith("No model is available")
  return {
    code: hasNoProvider ? "auth" : (codes.get(type) ?? type),
    message: safe || `The request to the model failed (${status ?? type}).`,
    details: status === undefined ? { type } : { type, status },
  }
}

/** The outcome of a cycle that failed at the time `at`. A ChatGPT plan names the reset of its limit only in its response. */
export function failedCycle(problem: typeof Wire.Problem.Type, at: number): SessionEvent.CycleOutcome {
  const converted = failure(problem)
  const [, seconds] = /"resets_at":\s*(\d{10})\b/.exec(problem.response?.body ?? "") ?? []
  const afterWait = problem.retryAfterMs === undefined ? undefined : at + problem.retryAfterMs
  const resetsAt = seconds === undefined ? afterWait : Number(seconds) * 1000
  const hasReset = converted.code === "usage-limit" && resetsAt !== undefined
  return { _tag: "Failed", failure: hasReset ? { ...converted, resetsAt } : converted }
}

/** The outcome of a cycle in which the user rejected a request or dismissed a question. */
export const declined: SessionEvent.CycleOutcome = { _tag: "Interrupted", reason: "declined" }

/** The outcome of a cycle that was running when the server stopped. */
export const abandoned: SessionEvent.CycleOutcome = {
  _tag: "Failed",
  failure: { code: "unavailable", message: "OpenCode stopped before this work was finished." },
}

/** A tool's error is the only trace that a bare rejection or dismissal leaves. */
export const isDecline = (error: typeof Wire.Problem.Type | undefined): boolean =>
  error?.type === "aborted" && /^The user (declined|dismissed)/.test(error.message)

/** OpenCode numbers texts and thoughts separately. */
export const partId = (messageId: string, kind: "text" | "thought", ordinal: number): string =>
  `${messageId}:${kind === "text" ? "text" : "reasoning"}:${ordinal}`

/** Where an input of this type came from. */
export const originOf = (type: string, { metadata }: Wire.Payload): SessionEvent.Origin => {
  if (type === "user") return metadata?.[fromPluginKey] === true ? "synthetic" : "user"
  if (type !== "synthetic") return "control"
  // A job's report names the job, unless the job is a subagent. The report of a shell command that the user ran names
  // no job.
  const report = metadata?.source === "subagent" || metadata?.jobID !== undefined
  return report ? "background" : "synthetic"
}

const shownToModel = /^(text\/|image\/(png|jpeg|gif|webp)$|application\/(pdf|x-directory)$)/

/** An item of the inbox, or a stored message that was one, as an event. */
export const admitted = (
  sessionId: string,
  directory: string,
  item: Omit<Wire.InboxItem, "delivery">,
): SessionEvent.Of<"InputAdmitted"> => {
  const origin = originOf(item.type, item.payload)
  const tag = tagOf(item.payload.metadata)
  const unreadable = (item.payload.files ?? []).filter(({ mime }) => !shownToModel.test(mime))
  return {
    _tag: "InputAdmitted",
    sessionId,
    inputId: item.id,
    origin,
    content: origin === "control" ? [] : fromPayload(item.payload, directory),
    turnId: tag?.turn,
    ...(tag?.command && { command: tag.command }),
    ...(unreadable.length > 0 && { unreadable: unreadable.map(({ name }) => name ?? "file") }),
    at: item.time.created,
  }
}

/** Whether nothing says who sent an input, so that it may be a command's. */
export const hasNoSender = ({ turnId, origin }: SessionEvent.Of<"InputAdmitted">): boolean =>
  turnId === undefined && origin !== "background"

/** An input as part of the turn of this range's command. */
export const asSentBy = (range: Range, input: SessionEvent.Of<"InputAdmitted">): SessionEvent.Of<"InputAdmitted"> => {
  const command = commandOf(range)
  return { ...input, turnId: range.turn, ...(command && { command }) }
}

/** The end of a tool call, from its event or from its stored state. */
export const toolEnded = (
  call: { readonly sessionId: string; readonly messageId: string; readonly callId: string },
  result: {
    readonly content?: typeof Wire.ToolContent.Type | undefined
    readonly metadata?: Wire.Fields | undefined
    readonly error?: typeof Wire.Problem.Type | undefined
  },
): SessionEvent.Of<"ToolEnded"> => ({
  _tag: "ToolEnded",
  ...call,
  content: fromTool(result.content),
  metadata: result.metadata,
  error: result.error && failure(result.error).message,
})

/** A permission request as an event. */
export const permissionAsked = (request: typeof Wire.Permission.Type): SessionEvent.Of<"PermissionAsked"> => ({
  _tag: "PermissionAsked",
  sessionId: request.sessionID,
  requestId: request.id,
  messageId: request.source?.messageID,
  callId: request.source?.id,
  action: request.action,
  resources: request.resources,
  ...(request.message?.trim() && { reason: request.message }),
  always: { patterns: request.save ?? [], reach: "project" },
  metadata: request.metadata,
})

const isField = Schema.is(SessionEvent.Field)
const isToolRef = Schema.is(Schema.Struct({ messageID: Schema.String, id: Schema.String }))
const described = ["key", "type", "title", "description", "required", "options", "custom"]
const keywords = [
  "format",
  "minLength",
  "maxLength",
  "pattern",
  "minimum",
  "maximum",
  "minItems",
  "maxItems",
  "default",
]

const field = (source: Wire.Fields): unknown => {
  const constraints = Struct.pick(source, keywords)
  return { ...Struct.pick(source, described), ...(Object.keys(constraints).length > 0 && { constraints }) }
}

/** A form as an event. One that cannot be shown as a flat list of fields has no fields. */
export const questionAsked = (form: typeof Wire.Form.Type): SessionEvent.Of<"QuestionAsked"> => {
  const tool = isToolRef(form.metadata?.tool) ? form.metadata.tool : undefined
  const shown = form.fields.filter(({ hidden }) => hidden !== true)
  const fields = shown.map(field)
  // A flat form cannot hold a field that depends on another's answer.
  const flat = shown.every(({ when }) => !Array.isArray(when) || when.length === 0)
  return {
    _tag: "QuestionAsked",
    sessionId: form.sessionID,
    requestId: form.id,
    messageId: tool?.messageID,
    callId: tool?.id,
    title: form.title,
    fields: flat && fields.every(isField) ? fields : [],
  }
}
