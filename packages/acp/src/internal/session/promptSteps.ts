/**
 * The parts of handling a prompt that both protocol versions share. None of these functions suspends before its work
 * has begun.
 */
import type { Content, Sessions } from "@acp-lifetime/core"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Peer, Services } from "../connection/services.ts"
import type { Editor } from "../editors/editors.ts"
import { withContextApart } from "../editors/typedText.ts"
import * as BuiltIns from "./builtInCommands.ts"
import type { OpenSession } from "./openSession.ts"

/** Has the session look for a command in what the user typed. An ordinary prompt is left as the editor sent it. */
export const parse = (
  editor: Editor,
  session: OpenSession,
  sent: ReadonlyArray<Content.Content>,
): Effect.Effect<Sessions.Parsed> =>
  Effect.map(session.attachment.commands.parse(withContextApart(editor, sent)), (parsed) =>
    parsed.request.command ? parsed : { request: { content: sent } },
  )

/** A running command that starts no turn, such as `/undo`. */
export interface Responding {
  /** Waits until the reply has been shown, or until the deadline of a stop. In the second case the reply comes later. */
  readonly ended: Effect.Effect<"replied" | "stopped">
  /** Starts the deadline, as a stop of the session does. */
  readonly cancel: Effect.Effect<void>
}

/** Starts a command that is no turn, and shows its reply. A stop does not interrupt the command, which could be left half done. */
export const startResponding = Effect.fnUntraced(function* (
  { limits }: Services,
  session: OpenSession,
  respond: Effect.Effect<string>,
): Effect.fn.Return<Responding> {
  const cancelled = Deferred.makeUnsafe<void>()
  const stopped = Effect.raceFirst(Deferred.await(session.nextStop()), Deferred.await(cancelled))
  const reply = Effect.flatMap(respond, (text) => BuiltIns.say(session, `${text}\n\n`))
  const fiber = yield* Effect.forkIn(reply, session.scope, { startImmediately: true })
  return {
    cancel: Effect.asVoid(Deferred.succeed(cancelled, undefined)),
    ended: Effect.raceFirst(
      Effect.as(Fiber.join(fiber), "replied" as const),
      stopped.pipe(Effect.andThen(Effect.sleep(limits.stopDeadline)), Effect.as("stopped" as const)),
    ),
  }
})

/** Makes closing the session wait for the fiber that runs `effect`. */
export const delayingClose = <A, E>(session: OpenSession, effect: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.withFiber((fiber) => {
    session.prompts.add(fiber)
    fiber.addObserver(() => session.prompts.delete(fiber))
    return effect
  })

/**
 * Calls `withdraw` unless the connection has been lost. A lost connection also aborts a request's signal, but does not
 * mean that the user has withdrawn the request.
 */
export const unlessDisconnected = (peer: Peer, withdraw: () => unknown): void => {
  if (!peer.connection().signal.aborted) withdraw()
}
