/** `/agent:NAME` is the agent's own `/NAME`, which a user needs where the host has a command of that name. */
import { Content } from "@acp-lifetime/core"
import { listOf } from "@acp-lifetime/shared/json"
import type { WrappedSession } from "../sessions/wrappedSession.ts"

/** The agent's `/goal` has no alias, so that it keeps its name and takes the place of the library's. */
export const aliasOf = (name: string): string | undefined => (name === "goal" ? undefined : `agent:${name}`)

/**
 * A prompt as the agent is sent it. The alias is read here, and not where a listed command is run, so that it also works
 * before the agent has listed its commands.
 */
export const withoutAlias = (
  content: ReadonlyArray<Content.Content>,
  wrapped: WrappedSession,
): ReadonlyArray<Content.Content> => {
  const first = content.find(Content.isTyped)
  if (first?._tag !== "Text") return content
  const [typed, alias, name] = /^\s*\/(agent:(\S+))/i.exec(first.text) ?? []
  const isAgentsOwnName = listOf(wrapped.commands?.availableCommands).some((command) => command.name === alias)
  if (typed === undefined || isAgentsOwnName) return content
  return content.with(content.indexOf(first), { ...first, text: `/${name}${first.text.slice(typed.length)}` })
}
