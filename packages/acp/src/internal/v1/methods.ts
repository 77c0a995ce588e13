/** Every method that the agent serves in ACP v1. */
import type { Sessions } from "@acp-lifetime/core"
import * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { initializeResponse } from "./initialize.ts"
import * as Operations from "../connection/operations.ts"
import { type AppOptions, decode, unparsed } from "../connection/operations.ts"
import * as Prompts from "./prompts.ts"
import type { AnswerOrder } from "./answerOrder.ts"
import { forRequest } from "../connection/requestId.ts"

/** The SDK app for one connection. */
export const app = (parts: AppOptions, orderOf: (attachment: Sessions.Attachment) => AnswerOrder): Acp.AgentApp => {
  const { services, peer, sessions, options, onInitialize, handle } = parts
  const { source } = services
  const { opening, handlePastDisconnect, create, reopen, fork, rewind, controlGoal } = Operations.make(parts)

  const steer = Effect.fnUntraced(function* (raw: unknown) {
    const params = yield* decode(Prompts.SteerParams, raw)
    return yield* Prompts.steer(services, peer, yield* sessions.get(params.sessionId), params, raw)
  })

  return Acp.agent()
    .onRequest("initialize", ({ params }) => {
      onInitialize(params)
      return handle(
        Effect.map(source.initialize(params), () => initializeResponse(services, options, peer.capabilities())),
      )
    })
    .onRequest("session/prompt", ({ params, signal, requestId }) => {
      sessions.notePrompt(params.sessionId, requestId)
      return handle(
        Effect.flatMap(sessions.get(params.sessionId), (session) =>
          session.presenter.duringPrompt(
            Prompts.prompt(services, peer, session, orderOf(session.attachment), { params, signal, requestId }),
          ),
        ),
      )
    })
    .onNotification("session/cancel", ({ params }) => {
      const session = sessions.find(params.sessionId)
      if (session) peer.runPastDisconnect(session.stop("cancel"))
    })
    .onRequest("authenticate", ({ params, requestId }) => handle(forRequest(requestId, source.logIn(params))))
    .onRequest("session/new", ({ params, requestId }) => opening(requestId, create(params)))
    .onRequest("session/load", ({ params, requestId }) => opening(requestId, reopen(params, true)))
    .onRequest("session/resume", ({ params, requestId }) => opening(requestId, reopen(params, false)))
    .onRequest("session/fork", ({ params, requestId }) => opening(requestId, fork(params)))
    .onRequest("session/list", ({ params, requestId }) => handle(forRequest(requestId, source.list(params))))
    .onRequest("session/close", ({ params }) => handlePastDisconnect(sessions.close(params.sessionId)))
    .onRequest("session/delete", ({ params }) => handlePastDisconnect(sessions.remove(params.sessionId)))
    .onRequest("_acp-lifetime/ping", unparsed, () => ({}))
    .onRequest("_session/steering", unparsed, ({ params }) => handle(steer(params)))
    .onRequest("_session/goal", unparsed, ({ params }) => controlGoal(params))
    .onRequest("_session/rewind", unparsed, ({ params }) => handle(rewind(params)))
    .onRequest("session/set_config_option", ({ params, signal, requestId }) => {
      const own = sessions.get(params.sessionId).pipe(
        Effect.flatMap(({ catalog }) => catalog.set(params.configId, params.value)),
        Effect.map((configOptions) => ({ configOptions })),
      )
      return handle(
        forRequest(requestId, source.changeSetting({ method: "session/set_config_option", params, signal }, own)),
      )
    })
    .onRequest("session/set_mode", ({ params, signal, requestId }) => {
      const own = sessions.get(params.sessionId).pipe(
        Effect.flatMap(({ catalog }) => catalog.setMode(params.modeId)),
        Effect.as({}),
      )
      return handle(forRequest(requestId, source.changeSetting({ method: "session/set_mode", params, signal }, own)))
    })
    .onRequest("*", ({ method, params, signal, requestId }) =>
      handle(forRequest(requestId, source.request({ method, params, signal }))),
    )
    .onNotification("*", ({ method, params }) => source.notify(method, params))
}
