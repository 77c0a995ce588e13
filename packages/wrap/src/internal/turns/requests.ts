/** The agent's permission requests and questions as events, and the answers to those as the agent's responses. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import { at, type Fields, fieldsOf, listOf, stringAt } from "@acp-lifetime/shared/json"

type Ids = Pick<SessionEvent.Of<"PermissionAsked">, "sessionId" | "requestId" | "messageId">

/** One kind of request that waits for the user. */
export interface RequestKind {
  readonly eventOf: (ids: Ids, params: Fields) => SessionEvent.Of<"PermissionAsked" | "QuestionAsked">
  /** The response for an answer that has no `native` one. */
  readonly responseOf: (answer: Backend.Answer, params: Fields) => Fields
  /** The response to a request whose turn has been stopped. */
  readonly cancelled: Fields
}

/** Agents differ in the ids and the order of their options, so an option is chosen by its kind. */
const optionKinds = {
  once: ["allow_once"],
  // The agent does not say how far its own `allow_always` reaches, which may be beyond the session.
  session: ["allow_once"],
  always: ["allow_always", "allow_once"],
  reject: ["reject_once"],
}

const cancelledPermission = { outcome: { outcome: "cancelled" } }

const permission: RequestKind = {
  cancelled: cancelledPermission,
  eventOf: (ids, params) => ({
    _tag: "PermissionAsked",
    ...ids,
    callId: stringAt(params, "toolCall", "toolCallId"),
    action: stringAt(params, "toolCall", "kind") ?? "tool",
    resources: [stringAt(params, "toolCall", "title") ?? ""].filter(Boolean),
    native: params,
  }),
  responseOf: (answer, params) => {
    const options = listOf(params.options)
    const [option] = optionKinds[answer._tag === "Permission" ? answer.decision : "reject"].flatMap((kind) =>
      options.filter((each) => each.kind === kind),
    )
    return option ? { outcome: { outcome: "selected", optionId: option.optionId } } : cancelledPermission
  },
}

const fieldTypes: Readonly<Record<string, SessionEvent.Field["type"]>> = {
  number: "number",
  integer: "integer",
  boolean: "boolean",
  array: "multiselect",
}

const constraintNames = ["default", "minimum", "maximum", "minLength", "maxLength", "pattern", "format"]

const choicesOf = (schema: Fields): NonNullable<SessionEvent.Field["options"]> => {
  const plain = Array.isArray(schema.enum) ? schema.enum.map((value: unknown) => ({ const: value })) : []
  return listOf(schema.oneOf ?? schema.anyOf ?? plain).map((choice) => ({
    value: String(choice.const),
    label: stringAt(choice, "title") ?? String(choice.const),
    description: stringAt(choice, "description"),
  }))
}

const fieldsIn = (schema: unknown): ReadonlyArray<SessionEvent.Field> =>
  Object.entries(fieldsOf(at(schema, "properties"))).map(([key, property]) => {
    const options = choicesOf(fieldsOf(at(property, "items") ?? property))
    const constraints = Object.entries(fieldsOf(property)).filter(([name]) => constraintNames.includes(name))
    return {
      key,
      type: fieldTypes[stringAt(property, "type") ?? ""] ?? "string",
      title: stringAt(property, "title"),
      description: stringAt(property, "description"),
      required: [at(schema, "required")].flat().includes(key),
      ...(options.length > 0 && { options }),
      ...(constraints.length > 0 && { constraints: Object.fromEntries(constraints) }),
    }
  })

const question: RequestKind = {
  cancelled: { action: "cancel" },
  eventOf: (ids, params) => ({
    _tag: "QuestionAsked",
    ...ids,
    callId: stringAt(params, "toolCallId"),
    title: stringAt(params, "message") ?? "A question",
    fields: fieldsIn(params.requestedSchema),
    native: params,
  }),
  responseOf: (answer) =>
    answer._tag === "Reply" ? { action: "accept", content: answer.values } : { action: "decline" },
}

/** The requests that belong to a turn, by their methods. They wait for the user, whichever client is there. */
export const requestKinds: ReadonlyMap<string, RequestKind> = new Map([
  ["session/request_permission", permission],
  ["elicitation/create", question],
])

/** Whether the user has said no. */
export const isRefusal = (answer: Backend.Answer): boolean =>
  answer._tag === "Dismiss" || (answer._tag === "Permission" && answer.decision === "reject")
