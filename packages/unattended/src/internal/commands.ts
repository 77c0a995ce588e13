/** What the library's own commands have in common. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import type { CommandInfo } from "@acp-lifetime/core/Backend"
import {
  type Command,
  CommandExecutor,
  findIn,
  type Invocation,
  type RespondOptions,
} from "@acp-lifetime/core/CommandExecutor"
import * as Content from "@acp-lifetime/core/Content"
import type { Observed } from "@acp-lifetime/core/Sessions"
import type { Request } from "@acp-lifetime/core/Turn"
import type { Parsed } from "@acp-lifetime/shared/quantities"
import { excerpt } from "@acp-lifetime/shared/excerpt"

/** A command that answers at once. The message of an error is an answer too. */
export interface RespondingCommand extends CommandInfo {
  /** Whether it gives way to another command of its name. The default is true. */
  readonly fallback?: boolean
  readonly isOffered?: Command["isOffered"]
  readonly respond: (
    invocation: Invocation,
    options: RespondOptions,
  ) => Effect.Effect<string, { readonly message: string }>
}

/** Registers the command until the scope closes. */
export const registerResponding = (
  command: RespondingCommand,
): Effect.Effect<void, never, CommandExecutor | Scope.Scope> =>
  CommandExecutor.use((executor) =>
    executor.register({
      fallback: true,
      ...command,
      respond: (invocation, options) =>
        Effect.catch(command.respond(invocation, options), ({ message }) => Effect.succeed(message)),
    }),
  )

/** The turn that a user would start by sending `text`. Text that begins with a slash but names no command is a prompt. */
export const requestFor = (
  text: string,
  { attachments = [] }: Invocation,
  { commands }: RespondOptions,
): Parsed<Request> => {
  const found = findIn(text, commands)
  if (!found) return Result.succeed({ content: [...Content.from(text), ...attachments] })
  const { name, respondsAtOnce } = found.command
  if (respondsAtOnce) return Result.fail(`\`/${name}\` answers at once, so send it by itself.`)
  return Result.succeed({ content: attachments, command: { name, text: found.text } })
}

/** Adds to a reply that `what` ends with the editor, unless the session's work goes on without one. */
export const withLifespan = ({ whenUnattended }: Observed, what: string, reply: string): string =>
  whenUnattended === "disconnect" ? `${reply} ${what} ends with the editor.` : reply

/** The start of a prompt or command, in quotes. */
export const quote = ({ content, command }: Pick<Request, "content" | "command">): string => {
  const forUser = Content.from(content).filter((block) => block._tag !== "Text" || block.audience !== "assistant")
  return `"${excerpt(command ? `/${command.name} ${command.text}` : Content.textOf(forUser))}"`
}
