/** Reads what a user has typed as a prompt or a command. Editors and hosts without ACP all go through here. */
import * as Effect from "effect/Effect"
import type { SessionInfo } from "../../Backend.ts"
import { findIn, type ListedCommand, type RespondOptions } from "../../CommandExecutor.ts"
import * as Content from "../../Content.ts"
import type { Parsed } from "../sessionApi.ts"

/** The consumer that a command answers. */
export interface Asker {
  readonly session: SessionInfo
  readonly caughtUp: Effect.Effect<void>
}

const lineIn = (content: Content.Input): string => Content.textOf(Content.from(content).filter(Content.isTyped))

/** Whether the content begins with a slash, and so may name a command. */
export const mayNameCommand = (content: Content.Input): boolean => lineIn(content).trimStart().startsWith("/")

/** The second argument of `Command.respond`. */
export const respondOptions = (commands: ReadonlyArray<ListedCommand>, asker: Asker): RespondOptions => ({
  ...asker,
  commands: commands.map(({ name, respond }) => ({ name, respondsAtOnce: respond !== undefined })),
})

/** Finds the command that the content names. Text that starts with a slash but names no command is an ordinary prompt. */
export function parseLine(content: Content.Input, commands: ReadonlyArray<ListedCommand>, asker: Asker): Parsed {
  const found = findIn(lineIn(content), commands)
  if (!found) return { request: { content } }
  const { text } = found
  const { name, respond } = found.command
  const attachments = Content.from(content).filter((block) => !Content.isTyped(block))
  const request = { content: attachments, command: { name, text } }
  if (!respond) return { request }
  const invocation = { sessionId: asker.session.id, text, attachments }
  return { request, respond: Effect.suspend(() => respond(invocation, respondOptions(commands, asker))) }
}
