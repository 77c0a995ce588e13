/**
 * Prompts and steers. Nothing here suspends before the session's runtime has the message. A Cancel that is sent just after a
 * message therefore stops that message, and a Cancel that is sent just before it does not.
 */
import type { Content, Sessions, Turn } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schema from "effect/Schema"
import * as BuiltIns from "./builtInCommands.ts"
import { Block, nullable } from "../translation/content.ts"
import { type Delivery, deliveryOf, refuseRepeat } from "./resentPrompts.ts"
import { type Editor, editorOf } from "../editors/editors.ts"
import { type AgentError, InvalidParams, toRequestError } from "../connection/errors.ts"
import { settleRefusal } from "./refusal.ts"
import * as Replies from "../editors/replies.ts"
import { responseOf } from "../v1/result.ts"
import type { Peer, Services } from "../connection/services.ts"
import type { OpenSession } from "./openSession.ts"
import { isEmpty, withContextApart } from "../editors/typedText.ts"

/** The parameters of `_session/steering`. */
export const SteerParams = Schema.Struct({
  sessionId: Schema.String,
  prompt: Schema.NonEmptyArray(Block),
  _meta: nullable(
    Schema.Struct({ steering: nullable(Schema.Struct({ idleBehavior: nullable(Schema.Literal("promptRequired")) })) }),
  ),
})

/** The result of `_session/steering`. */
export type Steered =
  | { outcome: "injected" | "startedNewTurn" }
  | { outcome: "promptRequired"; reason: "noRunningTurn" }

/** Has the session look for a command in what the user typed. An ordinary prompt is left as the editor sent it. */
export const parse = (
  editor: Editor,
  session: OpenSession,
  sent: ReadonlyArray<Content.Content>,
): Effect.Effect<Sessions.Parsed> =>
  Effect.map(session.turns.commands.parse(withContextApart(editor, sent)), (parsed) =>
    parsed.request.command ? parsed : { request: { content: sent } },
  )

/** A prompt that has been taken on. */
export interface StartedPrompt {
  readonly answer: Effect.Effect<Acp.PromptResponse, AgentError>
  readonly cancel: Effect.Effect<void>
}

/**
 * Starts a command that is no turn, such as `/undo`. A stop does not interrupt it, since it could be left half done. If it
 * is still running at the stop's deadline, the prompt is answered `cancelled` and the command's reply comes later.
 */
const beginResponse = Effect.fnUntraced(function* (
  { limits }: Services,
  session: OpenSession,
  respond: Effect.Effect<string>,
): Effect.fn.Return<StartedPrompt> {
  const cancelled = Deferred.makeUnsafe<void>()
  const stopped = Effect.raceFirst(Deferred.await(session.nextStop()), Deferred.await(cancelled))
  const reply = Effect.flatMap(respond, (text) => BuiltIns.say(session, `${text}\n\n`))
  const fiber = yield* Effect.forkIn(reply, session.scope, { startImmediately: true })
  return {
    cancel: Effect.asVoid(Deferred.succeed(cancelled, undefined)),
    answer: Effect.raceFirst(
      Effect.as(Fiber.join(fiber), { stopReason: "end_turn" } as const),
      stopped.pipe(Effect.andThen(Effect.sleep(limits.stopDeadline)), Effect.as({ stopReason: "cancelled" } as const)),
    ),
  }
})

/** The answer to a turn's prompt. An editor that needs text is first told of a turn that has shown none. */
const answerTo = Effect.fnUntraced(function* (
  { source }: Services,
  editor: Editor,
  session: OpenSession,
  request: Turn.Request,
  result: Turn.Result,
): Effect.fn.Return<Acp.PromptResponse, AgentError> {
  const { presenter } = session
  const meta = presenter.takeMeta(result.turnId)
  const reply = editor.needsText && !presenter.hasShownText() && Replies.toSilentTurn(request, result.outcome)
  const response = source.answerTo(session.turns.info.id, result, responseOf(result, meta))
  if (!reply) return yield* response
  yield* BuiltIns.say(session, reply)
  return yield* Effect.orElseSucceed(response, () => ({ stopReason: "end_turn" }) as const)
})

/** Starts or queues the turn. What it returns waits for the answer. */
export const begin = Effect.fnUntraced(function* (
  services: Services,
  editor: Editor,
  session: OpenSession,
  content: ReadonlyArray<Content.Content>,
  { messageId, isRepeated }: Delivery = {},
): Effect.fn.Return<StartedPrompt, Turn.Refused | InvalidParams> {
  if (isEmpty(content)) {
    const reply = editor.needsText ? BuiltIns.say(session, Replies.toEmptyPrompt) : Effect.void
    return { cancel: Effect.void, answer: Effect.as(reply, { stopReason: "end_turn" } as const) }
  }
  const { request, respond } = yield* parse(editor, session, content)
  if (isRepeated && request.command && respond) return yield* refuseRepeat(request.command.name)
  if (respond) return yield* beginResponse(services, session, respond)
  return yield* session.turns.submit(messageId === undefined ? request : { ...request, messageId }).pipe(
    Effect.map(({ result, cancel }): StartedPrompt => ({
      cancel,
      answer: result.pipe(
        Effect.flatMap((each) => settleRefusal(services, session, request, each)),
        Effect.flatMap((each) => answerTo(services, editor, session, request, each)),
      ),
    })),
    // A budget that is used up is no fault, so the user reads of it in the thread rather than in an error.
    Effect.catchIf(
      ({ reason }) => reason === "blocked",
      ({ message }) => {
        const answer = Effect.as(BuiltIns.say(session, `${message}\n\n`), { stopReason: "cancelled" } as const)
        return Effect.succeed<StartedPrompt>({ cancel: Effect.void, answer })
      },
    ),
  )
})

/** Makes closing the session wait for the fiber that runs `effect`. */
export const delayingClose = <A, E>(session: OpenSession, effect: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.withFiber((fiber) => {
    session.prompts.add(fiber)
    fiber.addObserver(() => session.prompts.delete(fiber))
    return effect
  })

/** Handles `session/prompt`. */
export const prompt = Effect.fnUntraced(function* (
  services: Services,
  peer: Peer,
  session: OpenSession,
  params: Acp.PromptRequest,
  signal: AbortSignal,
): Effect.fn.Return<Acp.PromptResponse, AgentError> {
  const stop = session.nextStop()
  const sent = yield* services.source.contentOf(params.prompt, params)
  const content = session.withoutResent(sent, () => Deferred.isDoneUnsafe(stop))
  const { answer, cancel } = yield* begin(
    services,
    editorOf(peer.clientInfo()),
    session,
    content,
    deliveryOf(params._meta),
  )
  // The signal also fires when the connection is lost, which says nothing about what the user wants.
  const onAbort = (): void => {
    if (!peer.connection().signal.aborted) peer.runPastDisconnect(cancel)
  }
  signal.addEventListener("abort", onAbort, { once: true })
  const abandoned = Effect.as(Deferred.await(session.abandoned), { stopReason: "cancelled" } as const)
  const response = yield* delayingClose(session, Effect.raceFirst(answer, abandoned))
  // ACP wants `cancelled` for a prompt that was open at a Cancel, even if its work was done by then.
  return Deferred.isDoneUnsafe(stop) ? { ...response, stopReason: "cancelled" } : response
})

/** Handles `_session/steering`. */
export const steer = Effect.fnUntraced(function* (
  services: Services,
  peer: Peer,
  session: OpenSession,
  params: typeof SteerParams.Type,
  raw: unknown,
): Effect.fn.Return<Steered, AgentError> {
  const content = yield* services.source.contentOf(params.prompt, raw)
  if (isEmpty(content)) return yield* new InvalidParams({ message: "the message is empty", data: { field: "prompt" } })
  const stop = session.nextStop()
  const editor = editorOf(peer.clientInfo())
  // As a steer, a command such as `/stop` would be text for the model.
  if ((yield* parse(editor, session, content)).respond) {
    yield* (yield* begin(services, editor, session, content)).answer
    return { outcome: "injected" }
  }
  if ((yield* session.turns.steer({ content }))._tag === "Injected") return { outcome: "injected" }
  // A steer that a later stop overtook must not start the work again.
  if (params._meta?.steering?.idleBehavior || Deferred.isDoneUnsafe(stop)) {
    return { outcome: "promptRequired", reason: "noRunningTurn" }
  }
  const { answer } = yield* begin(services, editor, session, content)
  const report = Effect.catch(answer, (error) =>
    BuiltIns.say(session, `The turn failed. ${toRequestError(error).message}`),
  )
  yield* Effect.forkIn(delayingClose(session, report), session.scope, { startImmediately: true })
  return { outcome: "startedNewTurn" }
})
