/** A question as permission requests, one for each choice that the user has to make, for an editor without forms. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Size from "../transport/frameSize.ts"
import type { Exchange } from "./types.ts"

type Field = SessionEvent.Field
type Values = Readonly<Record<string, unknown>>
type ChoiceExchange = Exchange<Acp.RequestPermissionRequest, Acp.RequestPermissionResponse>

interface Choice {
  readonly value: unknown
  readonly label: string
  readonly description?: string | undefined
}

/** The fields of a question, of which there is at least one. */
export type Fields = readonly [Field, ...ReadonlyArray<Field>]

/** Where the requests are shown. */
export interface Place {
  readonly sessionId: string
  readonly toolCallId: string
  /** The title for a field, given the field's own words if it has any. */
  readonly title: (words: string | undefined) => string
}

const yesOrNo: ReadonlyArray<Choice> = [
  { value: true, label: "Yes" },
  { value: false, label: "No" },
]

const choicesOf = ({ type, options = [] }: Field): ReadonlyArray<Choice> => (type === "boolean" ? yesOrNo : options)

/** Whether every field can be answered by picking. */
export const canAsk = (fields: ReadonlyArray<Field>): fields is Fields =>
  fields.length > 0 && fields.every((field) => choicesOf(field).length > 0)

const decodeSelected = Schema.decodeUnknownOption(
  Schema.Struct({ outcome: Schema.Struct({ outcome: Schema.Literal("selected"), optionId: Schema.String }) }),
)

const done: Acp.PermissionOption = { optionId: "done", kind: "allow_once", name: "Done" }
const dismiss: Acp.PermissionOption = { optionId: "dismiss", kind: "reject_once", name: "Answer in a message instead" }

const requestOf = (place: Place, field: Field, picked: ReadonlyArray<Choice>): Acp.RequestPermissionRequest => {
  const choices = choicesOf(field)
  const lines = [
    ...choices.flatMap(({ label, description }) => (description ? `- **${label}**: ${description}` : [])),
    ...(field.type === "multiselect"
      ? [`\nPick one at a time. So far: ${picked.map(({ label }) => label).join(", ") || "none"}.`]
      : []),
  ]
  const text = Size.label(lines.join("\n"))
  const options = choices.flatMap((choice, index): Array<Acp.PermissionOption> =>
    picked.includes(choice)
      ? []
      : [{ optionId: `choice-${index}`, kind: "allow_once", name: Size.label(choice.label) }],
  )
  return {
    sessionId: place.sessionId,
    toolCall: {
      toolCallId: place.toolCallId,
      kind: "other",
      status: "pending",
      title: place.title(field.description ?? field.title),
      content: text === "" ? [] : [{ type: "content", content: { type: "text", text } }],
    },
    options: [...options, ...(picked.length > 0 ? [done] : []), dismiss],
  }
}

/** The request for the first of `fields`. `values` answer the earlier ones, and `picked` is what a multiselect has so far. */
export const ask = (
  place: Place,
  [field, ...later]: Fields,
  values: Values = {},
  picked: ReadonlyArray<Choice> = [],
): ChoiceExchange => {
  const choices = choicesOf(field)

  const outcomeOf = (response: unknown): ChoiceExchange | Backend.Answer => {
    const optionId = Option.getOrUndefined(decodeSelected(response))?.outcome.optionId
    const choice = choices.find((each, index) => optionId === `choice-${index}` && !picked.includes(each))
    if (!choice && (optionId !== done.optionId || picked.length === 0)) return { _tag: "Dismiss" }
    const all = choice ? [...picked, choice] : picked
    const isMultiple = field.type === "multiselect"
    if (isMultiple && choice && all.length < choices.length) return ask(place, [field, ...later], values, all)
    const answered = { ...values, [field.key]: isMultiple ? all.map(({ value }) => value) : choice?.value }
    const [next, ...rest] = later
    return next ? ask(place, [next, ...rest], answered) : { _tag: "Reply", values: answered }
  }

  return {
    request: Effect.succeed(requestOf(place, field, picked)),
    answer: (response) => {
      const outcome = outcomeOf(response)
      return "_tag" in outcome ? outcome : { _tag: "AskNext", ...outcome }
    },
  }
}
