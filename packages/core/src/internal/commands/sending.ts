/** The calls by which one consumer lists a session's commands, and sends what its user has typed. */
import * as Effect from "effect/Effect"
import type { BackendError, SessionInfo } from "../../Backend.ts"
import type * as Content from "../../Content.ts"
import type { Message, Refused } from "../../Turn.ts"
import type { Commands, Parsed, Sent, Session, StopIntent } from "../sessionApi.ts"
import type { CommandList } from "./commandList.ts"
import { mayNameCommand, parseLine } from "./typedLine.ts"

/** What these calls need to know of a consumer. */
export interface Sender {
  readonly runtime: { readonly commands: CommandList; readonly info: SessionInfo }
  readonly mailbox: { readonly caughtUp: Effect.Effect<void> }
  /** The consumer's latest call of `stop`. Each call puts a new object here. */
  latestStop?: { readonly intent: StopIntent }
}

const parse = ({ runtime, mailbox }: Sender, content: Content.Input): Effect.Effect<Parsed> =>
  Effect.map(runtime.commands.known, (commands) =>
    parseLine(content, commands, { session: runtime.info, caughtUp: Effect.suspend(() => mailbox.caughtUp) }),
  )

/** Makes `Attachment.commands`. */
export const commandsOf = (sender: Sender): Commands => {
  const { commands } = sender.runtime
  return {
    list: Effect.suspend(() => Effect.andThen(commands.refresh, commands.known)),
    known: Effect.suspend(() => commands.known),
    parse: (content) => parse(sender, content),
  }
}

/** Implements `Attachment.send`. */
export const send = Effect.fnUntraced(function* (
  sender: Sender,
  message: Message,
  submit: Session["submit"],
): Effect.fn.Return<Sent, Refused | BackendError> {
  const { commands } = sender.runtime
  if (!commands.isLoaded && mayNameCommand(message.content)) {
    const earlierStop = sender.latestStop
    yield* commands.refresh
    // A stop that came during that wait was meant for this line too, which the runtime did not have yet.
    if (sender.latestStop && sender.latestStop !== earlierStop) {
      const turnId = message.messageId ?? crypto.randomUUID()
      const result = Effect.succeed({ turnId, outcome: { _tag: "Stopped", intent: sender.latestStop.intent } } as const)
      return { _tag: "Submitted", turnId, result, cancel: Effect.void }
    }
  }
  const { request, respond } = yield* parse(sender, message.content)
  if (respond) return { _tag: "Answered", text: yield* respond }
  return { _tag: "Submitted", ...(yield* submit({ ...message, ...request })) }
})
