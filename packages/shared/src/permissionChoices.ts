/** What a user can answer to a permission request, with each choice named for what it grants. */
import { at, listOf, stringAt } from "./json.ts"

/** The part of a permission request that decides its choices. */
export interface Asked {
  readonly action: string
  readonly always?: { readonly patterns: ReadonlyArray<string>; readonly reach: "project" | "session" } | undefined
  /** The request as a wrapped agent has made it. */
  readonly native?: unknown
}

/** `continue` rejects the request, and lets the model carry on without it. */
export type Word = "once" | "always" | "session" | "reject" | "continue"

export interface Choice {
  readonly word: Word
  readonly label: string
}

const carryOn =
  "The user rejected this action. Do not try it again, and do not reach the same result another way. Carry on without it."

/** Such as `shell "rm *"`, or `any edit` where the pattern matches everything. */
const subjectOf = (action: string, patterns: ReadonlyArray<string>): string =>
  patterns.includes("*") ? `any ${action}` : `${action} ${patterns.map((pattern) => `"${pattern}"`).join(", ")}`

/** What `always` allows and where, or `undefined` if the backend does not say. */
export const grantOf = ({ action, always }: Asked): string | undefined =>
  always && `${subjectOf(action, always.patterns)} in this ${always.reach}`

/** Only a wrapped agent's own name for its option tells how far that reaches, which may be as far as never asking again. */
function alwaysInAgentsWords({ native }: Asked): string {
  const option = listOf(at(native, "options")).find(({ kind }) => kind === "allow_always")
  const name = stringAt(option, "name")?.trim() || "Always allow"
  return /^always allow/i.test(name) ? name : `Always allow: ${name}`
}

/** The choices in the order in which they are offered. */
export function choicesOf(request: Asked): Array<Choice> {
  const { action, always } = request
  const choices: Array<Choice> = [{ word: "once", label: "Allow once" }]
  if (always === undefined) choices.push({ word: "always", label: alwaysInAgentsWords(request) })
  else if (always.patterns.length > 0) {
    choices.push({ word: "always", label: `Always allow ${grantOf(request)}` })
    if (always.reach === "project") {
      choices.push({ word: "session", label: `Allow ${subjectOf(action, always.patterns)} for this session` })
    }
  }
  return [...choices, { word: "reject", label: "Reject" }, { word: "continue", label: "Reject and carry on" }]
}

/** The `Backend.Answer` that a choice stands for. */
export const answerFor = (
  word: Word,
):
  | { readonly _tag: "Permission"; readonly decision: Exclude<Word, "continue"> }
  | { readonly _tag: "Dismiss"; readonly message: string } =>
  word === "continue" ? { _tag: "Dismiss", message: carryOn } : { _tag: "Permission", decision: word }
