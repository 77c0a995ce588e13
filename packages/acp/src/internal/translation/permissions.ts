/** The options of a permission request, each named for what it grants, and the answer that each stands for. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Editor } from "../editors/editors.ts"
import * as Size from "../transport/frameSize.ts"

type Request = SessionEvent.Of<"PermissionAsked">

/** The key in a request's `_meta` that holds the reason for asking, for a client that shows reasons. */
export const reasonKey = "acp-lifetime/reason"

const carryOn =
  "The user rejected this action. Do not try it again, and do not reach the same result another way. Carry on without it."

/** Such as `shell "rm *"`, or `any edit` where the pattern matches everything. */
const subjectOf = (action: string, patterns: ReadonlyArray<string>): string =>
  patterns.includes("*") ? `any ${action}` : `${action} ${patterns.map((pattern) => `"${pattern}"`).join(", ")}`

/** What `always` allows and where, or `undefined` if the backend does not say. */
const grantOf = ({ action, always }: Request): string | undefined =>
  always && `${subjectOf(action, always.patterns)} in this ${always.reach}`

/**
 * Most clients that choose by kind take the first option of that kind, so `once`, `always` and `reject` each come first
 * among the options of their kind.
 */
export const optionsOf = (request: Request, editor: Editor): Array<Acp.PermissionOption> => {
  const { action, always } = request
  const options: Array<Acp.PermissionOption> = [{ optionId: "once", kind: "allow_once", name: "Allow once" }]
  const add = (optionId: string, kind: Acp.PermissionOptionKind, name: string): void => {
    if (editor.bindsOptionsByKind && options.some((option) => option.kind === kind)) return
    options.push({ optionId, kind, name: Size.label(name) })
  }
  if (always === undefined) add("always", "allow_always", "Always allow")
  else if (always.patterns.length > 0) {
    add("always", "allow_always", `Always allow ${grantOf(request)}`)
    if (always.reach === "project") {
      add("session", "allow_always", `Allow ${subjectOf(action, always.patterns)} for this session`)
    }
  }
  add("reject", "reject_once", "Reject")
  add("continue", "reject_once", "Reject and carry on")
  return options
}

/** An editor that shows no option's name is told in the title what `always` grants. */
export const withGrant = (title: string, request: Request, editor: Editor): string =>
  editor.bindsOptionsByKind && request.always?.patterns.length
    ? Size.label(`${title} ("Always" allows ${grantOf(request)})`)
    : title

const decodeChoice = Schema.decodeUnknownOption(
  Schema.Struct({ outcome: Schema.Struct({ outcome: Schema.Literal("selected"), optionId: Schema.String }) }),
)

/** The answer that a response stands for. A response that names none of the options is a rejection. */
export const answerOf = (response: unknown): Backend.Answer => {
  const choice = Option.getOrUndefined(decodeChoice(response))?.outcome.optionId
  switch (choice) {
    case "once":
    case "session":
    case "always":
      return { _tag: "Permission", decision: choice }
    case "continue":
      return { _tag: "Dismiss", message: carryOn }
    default:
      return { _tag: "Permission", decision: "reject" }
  }
}
