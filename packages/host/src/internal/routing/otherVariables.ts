/** Tells an editor's user that a session which they have opened runs with other variables than the editor's. */
import type { Sessions } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import { kindOf } from "../launches/command.ts"
import type { Launch } from "../launches/launch.ts"
import { variablesThatMatter } from "../launches/variables.ts"

const namesShown = 5

/** Names the variables that differ, and none of their values. It gives `undefined` if none does. */
export function noteOnVariables(ofSession: Launch, ofEditor: Launch): string | undefined {
  const names = Object.keys(variablesThatMatter({ ...ofSession.env, ...ofEditor.env }))
    .filter((name) => ofSession.env[name] !== ofEditor.env[name])
    .toSorted()
  if (names.length === 0) return undefined
  const shown = names.slice(0, namesShown).map((name) => `\`${name}\``)
  const more = names.length > namesShown ? ` and ${names.length - namesShown} more` : ""
  const advice =
    kindOf(ofSession.agent) === kindOf(ofEditor.agent)
      ? " To use this editor's, close the session everywhere, and open it again when its work is over."
      : ""
  return `This session keeps the variables that it was started with. They differ from this editor's in ${shown.join(", ")}${more}.${advice}`
}

/** Each attachment gets the remark after its first replay. No other client sees it, and it is not stored. */
export const withRemarkOnAttach = (
  sessions: Sessions.Sessions["Service"],
  text: string,
): Sessions.Sessions["Service"] => ({
  ...sessions,
  attach: (sessionId, options) =>
    Effect.tap(sessions.attach(sessionId, options), () =>
      // An editor's connection holds an update back until it has answered the load, which waits for this attachment.
      Effect.forkScoped(options?.onUpdate?.({ _tag: "Remark", sessionId, text }) ?? Effect.void, {
        startImmediately: true,
      }),
    ),
})
