/** The arguments with which a command is called. `CommandExecutor` exports these types. */
import type * as Effect from "effect/Effect"
import type { SessionInfo } from "../../Backend.ts"
import type { Content } from "../../Content.ts"

/** What the user asked a command to do. */
export interface Invocation {
  readonly sessionId: string
  /** What follows the command's name. */
  readonly text: string
  /** What was sent along with the command line, such as images. */
  readonly attachments?: ReadonlyArray<Content> | undefined
}

/** What `Command.respond` is told beside its invocation. */
export interface RespondOptions {
  /** Every command that the user can type in this session. One that `respondsAtOnce` is not meant to be a turn. */
  readonly commands: ReadonlyArray<{ readonly name: string; readonly respondsAtOnce: boolean }>
  readonly session: SessionInfo
  /** Waits until the consumer that sent the command has handled the updates so far, so that the answer follows them. */
  readonly caughtUp: Effect.Effect<void>
}

/** Gives the answer of a command that needs no turn, as Markdown. */
export type Respond = (invocation: Invocation, options: RespondOptions) => Effect.Effect<string>
