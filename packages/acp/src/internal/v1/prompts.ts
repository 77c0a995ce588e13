/**
 * Prompts and steers in v1. Nothing here suspends before the session's runtime has the message. A Cancel that is sent just after a
 * message therefore stops that message, and a Cancel that is sent just before it does not.
 */
import type { Content, Turn } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Deferred from "effect/Deferred"
import { onAbort } from "@acp-lifetime/shared/onAbort"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as BuiltIns from "../session/builtInCommands.ts"
import { Block, nullable } from "../translation/content.ts"
import { type Delivery, deliveryOf, refuseRepeat } from "../session/resentPrompts.ts"
import { type Editor, editorOf } from "../editors/editors.ts"
import { type AgentError, InvalidParams, toRequestError } from "../connection/errors.ts"
import { delayingClose, parse, startResponding, unlessDisconnected } from "../session/promptSteps.ts"
import type { AnswerOrder } from "./answerOrder.ts"
import { settleRefusal } from "./refusal.ts"
import * as Replies from "../editors/replies.ts"
import { responseOf } from "./result.ts"
import type { Peer, Services } from "../connection/services.ts"
import type { OpenSession } from "../session/openSession.ts"
import { isEmpty } from "../editors/typedText.ts"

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

/** A `session/prompt` request. */
export interface PromptCall {
  readonly params: Acp.PromptRequest
  readonly signal: AbortSignal
  readonly requestId: Acp.RequestId
}

/** A prompt that has been accepted. */
interface StartedPrompt {
  /** Set if the prompt is a turn. */
  readonly turnId?: string
  readonly answer: Effect.Effect<Acp.PromptResponse, AgentError>
  readonly cancel: Effect.Effect<void>
}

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
  const response = source.answerTo(session.attachment.info.id, result, responseOf(result, meta))
  if (!reply) return yield* response
  yield* BuiltIns.say(session, reply)
  return yield* Effect.orElseSucceed(response, () => ({ stopReason: "end_turn" }) as const)
})

/** Starts or queues the turn, and returns an Effect that waits for the answer. */
const begin = Effect.fnUntraced(function* (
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
  if (respond) {
    const { ended, cancel } = yield* startResponding(services, session, respond)
    return {
      cancel,
      answer: Effect.map(ended, (how) => ({ stopReason: how === "replied" ? "end_turn" : "cancelled" })),
    }
  }
  return yield* session.attachment.submit(messageId === undefined ? request : { ...request, messageId }).pipe(
    Effect.map(({ turnId, result, cancel }): StartedPrompt => ({
      turnId,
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

/** Handles `session/prompt`. */
export const prompt = Effect.fnUntraced(function* (
  services: Services,
  peer: Peer,
  session: OpenSession,
  order: AnswerOrder,
  { params, signal, requestId }: PromptCall,
): Effect.fn.Return<Acp.PromptResponse, AgentError> {
  const stop = session.nextStop()
  const sent = yield* services.source.contentOf(params.prompt, params)
  const content = session.withoutResent(sent, () => Deferred.isDoneUnsafe(stop))
  const { turnId, answer, cancel } = yield* begin(
    services,
    editorOf(peer.clientInfo()),
    session,
    content,
    deliveryOf(params._meta),
  )
  // The client may have withdrawn the request while the prompt was being stored.
  onAbort(signal, () => unlessDisconnected(peer, () => peer.runPastDisconnect(cancel)))
  const abandoned = Effect.as(Deferred.await(session.abandoned), { stopReason: "cancelled" } as const)
  const answered = delayingClose(session, Effect.raceFirst(answer, abandoned))
  const response = yield* turnId === undefined
    ? answered
    : order.answering(turnId, peer.outbox.watchResponse(requestId), answered)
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
  if ((yield* session.attachment.steer({ content }))._tag === "Injected") return { outcome: "injected" }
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
