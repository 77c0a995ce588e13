/** A question as an elicitation form. A form cannot mix choices with free text, so that gets a field of its own. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"

type Fields = ReadonlyArray<SessionEvent.Field>

const decodeAccepted = Schema.decodeUnknownOption(
  Schema.Struct({
    action: Schema.Literal("accept"),
    content: Schema.optional(Schema.NullOr(Schema.Record(Schema.String, Schema.Unknown))),
  }),
)

const hasOther = (field: SessionEvent.Field): boolean =>
  field.custom === true && (field.type === "multiselect" || (field.type === "string" && !!field.options?.length))

const otherKey = (fields: Fields, key: string): string => {
  const other = `${key}_custom`
  return fields.some((field) => field.key === other) ? otherKey(fields, `${other}_`) : other
}

const propertyOf = (field: SessionEvent.Field): Acp.ElicitationPropertySchema => {
  const { type, title, description, options = [] } = field
  const common = { ...field.constraints, ...(title && { title }), ...(description && { description }) }
  const choices = options.map(({ value, label, description }) => ({
    const: value,
    title: label,
    ...(description && { description }),
  }))
  if (type === "multiselect") return { ...common, type: "array", items: { anyOf: choices } }
  return { ...common, type, ...(type === "string" && choices.length > 0 && { oneOf: choices }) }
}

const otherOf = (field: SessionEvent.Field): Acp.ElicitationPropertySchema => ({
  type: "string",
  title: `${field.title ?? field.key} (other)`,
  description: field.type === "multiselect" ? "Add your own answer" : "Type your own answer",
})

/** The form for these fields. */
export const schemaOf = (fields: Fields): Acp.ElicitationSchema => ({
  type: "object",
  properties: Object.fromEntries(
    fields.flatMap((field) => [
      [field.key, propertyOf(field)] as const,
      ...(hasOther(field) ? [[otherKey(fields, field.key), otherOf(field)] as const] : []),
    ]),
  ),
  required: fields.filter((field) => field.required && !hasOther(field)).map((field) => field.key),
})

/** The client's response as an answer. Anything but an accepted form dismisses the question. */
export const answerOf = (fields: Fields, response: unknown): Backend.Answer => {
  const accepted = Option.getOrUndefined(decodeAccepted(response))
  if (!accepted) return { _tag: "Dismiss" }
  const given = new Map(Object.entries(accepted.content ?? {}))
  const valueOf = (field: SessionEvent.Field): unknown => {
    const chosen = given.get(field.key)
    const typed = hasOther(field) ? given.get(otherKey(fields, field.key)) : undefined
    const other = Predicate.isString(typed) ? typed.trim() : ""
    if (!other) return chosen
    return field.type === "multiselect" ? [...(Array.isArray(chosen) ? chosen : []), other] : other
  }
  const values = fields.map((field) => [field.key, valueOf(field)] as const)
  return { _tag: "Reply", values: Object.fromEntries(values.filter(([, value]) => Predicate.isNotNullish(value))) }
}
