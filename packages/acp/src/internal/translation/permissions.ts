/** The options of a permission request, each named for what it grants, and the answer that each stands for. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import { answerFor, choicesOf, grantOf, type Word } from "@acp-lifetime/shared/permissionChoices"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Editor } from "../editors/editors.ts"
import * as Size from "../transport/frameSize.ts"

type Request = SessionEvent.Of<"PermissionAsked">

/** The key in a request's `_meta` that holds the reason for asking, for a client that shows reasons. */
export const reasonKey = "acp-lifetime/reason"

const kinds: Readonly<Record<Word, Acp.PermissionOptionKind>> = {
  once: "allow_once",
  always: "allow_always",
  session: "allow_always",
  reject: "reject_once",
  continue: "reject_once",
}

/**
 * Most clients that choose by kind take the first option of that kind, so `once`, `always` and `reject` each come first
 * among the options of their kind.
 */
export const optionsOf = (request: Request, editor: Editor): Array<Acp.PermissionOption> =>
  choicesOf(request)
    .map(({ word, label }) => ({ optionId: word, kind: kinds[word], name: Size.label(label) }))
    .filter(
      ({ kind }, index, all) => !editor.bindsOptionsByKind || all.findIndex((each) => each.kind === kind) === index,
    )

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
  return answerFor(choice !== undefined && Object.hasOwn(kinds, choice) ? (choice as Word) : "reject")
}
