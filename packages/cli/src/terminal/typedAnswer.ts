/** Reads an answer to a request as a person types it. What cannot be read throws a `UsageError`. */
import type { Answer, Request } from "@acp-lifetime/client"
import type { Field } from "@acp-lifetime/core/SessionEvent"
import { answerFor, choicesOf, type Word } from "@acp-lifetime/shared/permissionChoices"
import { UsageError } from "./parse.ts"

export type Permission = Extract<Request, { _tag: "PermissionAsked" }>

/** An answer, and what it does in words. */
export interface Decision {
  readonly answer: Answer
  readonly label: string
}

const plain = (text: string): string => text.normalize("NFKC").trim().toLowerCase()

const synonyms: ReadonlyMap<string, Word> = new Map([
  ...["y", "yes", "allow"].map((word) => [word, "once"] as const),
  ...["n", "no", "deny"].map((word) => [word, "reject"] as const),
])

export function decidePermission(request: Permission, typed: string): Decision {
  const choices = choicesOf(request)
  const named = synonyms.get(plain(typed)) ?? plain(typed)
  // A request with nothing to remember does not offer `always`, which then means `once`.
  const meant = named === "always" && request.always?.patterns.length === 0 ? "once" : named
  const choice = choices.find(({ word }) => word === meant)
  if (choice) return { answer: answerFor(choice.word), label: choice.label }
  throw new UsageError(`"${typed}" is no answer here. Type one of: ${choices.map(({ word }) => word).join(", ")}.`)
}

export const dismissal: Decision = { answer: { _tag: "Dismiss" }, label: "Dismissed" }

function optionFor({ options = [] }: Field, typed: string): string | undefined {
  const named =
    options.find(({ value }) => value === typed.trim()) ??
    options.find(({ value, label }) => [plain(value), plain(label)].includes(plain(typed)))
  return (named ?? (/^\d+$/.test(plain(typed)) ? options[Number(plain(typed)) - 1] : undefined))?.value
}

/** Whether a word turns a question down. An option of that name is chosen instead. */
export const dismisses = (field: Field | undefined, typed: string): boolean =>
  ["reject", "dismiss"].includes(plain(typed)) && !(field && optionFor(field, typed))

export const nameOf = (field: Field): string => field.title ?? field.key

function choose(field: Field, typed: string): string {
  const { options = [], custom } = field
  const chosen = optionFor(field, typed)
  if (chosen !== undefined) return chosen
  if (options.length === 0 || custom) return typed.trim()
  throw new UsageError(`${nameOf(field)} takes one of: ${options.map(({ label }) => label).join(", ")}.`)
}

function numberFor(field: Field, typed: string): number {
  const value = Number(plain(typed))
  const { minimum, maximum } = field.constraints ?? {}
  const refuse = (what: string): UsageError => new UsageError(`${nameOf(field)} takes ${what}.`)
  if (!Number.isFinite(value)) throw refuse("a number, such as 2 or 1.5")
  if (field.type === "integer" && !Number.isInteger(value)) throw refuse("a whole number")
  if (typeof minimum === "number" && value < minimum) throw refuse(`at least ${minimum}`)
  if (typeof maximum === "number" && value > maximum) throw refuse(`at most ${maximum}`)
  return value
}

/** Gives `undefined` for a field that is left empty and has no default. */
export function valueFor(field: Field, typed: string): unknown {
  if (typed.trim() === "") {
    const fallback = field.constraints?.default
    if (fallback === undefined && field.required) throw new UsageError(`${nameOf(field)} needs a value.`)
    return fallback
  }
  switch (field.type) {
    case "string":
      return choose(field, typed)
    case "multiselect": {
      // An option's own label may have a comma in it.
      const parts = optionFor(field, typed) === undefined ? typed.split(",") : [typed]
      return [...new Set(parts.filter((part) => part.trim() !== "").map((part) => choose(field, part)))]
    }
    case "boolean":
      if (/^(y|yes|true|n|no|false)$/.test(plain(typed))) return /^[yt]/.test(plain(typed))
      throw new UsageError(`${nameOf(field)} takes yes or no.`)
    default:
      return numberFor(field, typed)
  }
}

/** The reply that gives each field the value at its index. */
export function replyWith(fields: ReadonlyArray<Field>, values: ReadonlyArray<unknown>): Decision {
  const given = fields.flatMap((field, index) => (values[index] === undefined ? [] : { field, value: values[index] }))
  return {
    answer: { _tag: "Reply", values: Object.fromEntries(given.map(({ field, value }) => [field.key, value])) },
    label:
      given.map(({ field, value }) => `${nameOf(field)} = ${[value].flat().map(String).join(", ")}`).join("; ") ||
      "No values",
  }
}

/** Reads the words of `answer`. A question takes `KEY=VALUE`, or the values of its fields in order. */
export function decide(request: Request, words: ReadonlyArray<string>): Decision {
  const line = words.join(" ")
  if (request._tag === "PermissionAsked") return decidePermission(request, line)
  const { fields } = request
  if (dismisses(fields[0], line)) return dismissal
  if (fields.length === 0) throw new UsageError("This question cannot be answered from a terminal. Type reject.")
  const named = new Map<Field, string>()
  const unnamed = words.filter((word) => {
    const [, key = "", value = ""] = /^([^=]+)=(.*)$/s.exec(word) ?? []
    const field = fields.find((each) => [plain(each.key), plain(nameOf(each))].includes(plain(key)))
    if (field) named.set(field, value)
    return !field
  })
  const left = fields.filter((field) => !named.has(field))
  const isOneValue = fields.length === 1 && left.length === 1
  if (unnamed.length > left.length && !isOneValue) {
    const form = fields.map(({ key }) => `${key}=VALUE`).join(" ")
    throw new UsageError(`There are more values than fields. Put each in quotes, or name them: ${form}`)
  }
  const typed = isOneValue ? [unnamed.join(left[0]?.type === "multiselect" ? "," : " ")] : unnamed
  return replyWith(
    fields,
    fields.map((field) => valueFor(field, named.get(field) ?? typed[left.indexOf(field)] ?? "")),
  )
}
