/** Every method that the agent serves. */
import type { Backend } from "@acp-lifetime/core"
import * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schema from "effect/Schema"
import type { Options } from "./options.ts"
import * as BuiltIns from "./builtins.ts"
import { type AgentError, InvalidParams, LoginRequired, orSessionNotFound, Unsupported } from "./errors.ts"
import { GoalParams, showCurrentGoal } from "./goals.ts"
import { initializeResponse } from "./initialize.ts"
import * as List from "./list.ts"
import * as Prompts from "./prompts.ts"
import type { Peer, Services } from "./services.ts"
import type { Opened, Sessions } from "./sessions.ts"
import * as Workspace from "./workspace.ts"

/** What the handlers of one connection work with. */
export interface AppOptions {
  readonly services: Services
  readonly peer: Peer
  readonly sessions: Sessions
  readonly options: Options
  readonly onInitialize: (request: Acp.InitializeRequest) => void
  /** Starts a handler at once. It rejects with a JSON-RPC error only. */
  readonly handle: <A>(effect: Effect.Effect<A, AgentError>) => Promise<A>
}

const RewindParams = Schema.Struct({ sessionId: Schema.String, cursorId: Schema.String })

/** JetBrains Air's way to name a cut. Ignoring it would hand the fork's model all that the user meant to drop. */
const isForkAtMessage = Schema.is(
  Schema.Struct({
    jetbrains: Schema.Struct({ air: Schema.Struct({ fork: Schema.Struct({ messageId: Schema.String }) }) }),
  }),
)

const decode = <A>(schema: Schema.Decoder<A>, params: unknown): Effect.Effect<A, InvalidParams> =>
  Effect.mapError(Schema.decodeUnknownEffect(schema)(params), ({ message }) => new InvalidParams({ message, data: {} }))

const unparsed = (params: unknown): unknown => params

const need = <S>(service: S | undefined, method: string): Effect.Effect<S, Unsupported> =>
  service ? Effect.succeed(service) : Effect.fail(new Unsupported({ method }))

/** The SDK app for one connection. */
export const app = ({ services, peer, sessions, options, onInitialize, handle }: AppOptions): Acp.AgentApp => {
  const { backend, call } = services
  /** A project may configure a provider of its own, and `authenticate` names no project. */
  let latestDirectory: string | undefined

  const workspaceOf: typeof Workspace.parse = (params) =>
    Effect.tap(Workspace.parse(params), ({ directory }) => Effect.sync(() => (latestDirectory = directory)))

  /**
   * Handles a request that opens a session, and lets its updates go out after the answer. The SDK queues the answer
   * within the microtasks that follow the handler, so the next task comes after it.
   */
  const opening = async <A>(effect: Effect.Effect<Opened & { response: A }, AgentError>): Promise<A> => {
    const { response, afterwards } = await handle(effect)
    peer.runPastDisconnect(Effect.map(Effect.yieldNow, afterwards))
    return response
  }

  const adopt = (session: Backend.SessionInfo, workspace: Workspace.Workspace) =>
    Effect.map(sessions.adopt(session, workspace), (opened) => ({
      ...opened,
      response: { sessionId: session.id, ...opened.response },
    }))

  const reopen = (params: Acp.ResumeSessionRequest, history: boolean): Promise<Opened["response"]> =>
    workspaceOf(params).pipe(
      Effect.flatMap((workspace) => sessions.open(params.sessionId, workspace, history)),
      Effect.tap(() => showCurrentGoal(services, peer.capabilities(), sessions.find(params.sessionId))),
      opening,
    )

  const handlePastDisconnect = (effect: Effect.Effect<void, AgentError>): Promise<object> =>
    handle(Effect.as(Fiber.join(peer.runPastDisconnect(effect)), {}))

  const create = Effect.fnUntraced(function* (params: Acp.NewSessionRequest) {
    const workspace = yield* workspaceOf(params)
    return yield* adopt(yield* call(backend.create({ directory: workspace.directory })), workspace)
  })

  const fork = Effect.fnUntraced(function* (params: Acp.ForkSessionRequest) {
    const history = yield* need(services.history, "session/fork")
    const workspace = yield* workspaceOf(params)
    const at = typeof params.cursorId === "string" ? { before: params.cursorId } : undefined
    if (!at && isForkAtMessage(params._meta)) {
      const message = "forking at a message is not supported; send the cursorId of a cursor_update"
      return yield* new InvalidParams({ message, data: { field: "_meta" } })
    }
    yield* sessions.refuseChild(params.sessionId)
    const forking = history.fork(params.sessionId, { at, directory: workspace.directory })
    return yield* adopt(yield* orSessionNotFound(params.sessionId, forking), workspace)
  })

  const list = (params: Acp.ListSessionsRequest) =>
    Effect.flatMap(need(services.sessions, "session/list"), (stored) =>
      List.list((page) => call(stored.list(page)), params, peer.capabilities()),
    )

  const authenticate = Effect.fnUntraced(function* ({ methodId }: Acp.AuthenticateRequest) {
    if (!options.authMethods?.(peer.capabilities()).some(({ id }) => id === methodId)) {
      return yield* new InvalidParams({ message: `unknown auth method: ${methodId}`, data: { methodId } })
    }
    // A backend that cannot be asked says nothing about the login, and the next request will name its fault.
    const check = services.options?.hasModel?.(latestDirectory ?? process.cwd()) ?? Effect.succeed(true)
    return (yield* Effect.orElseSucceed(call(check), () => true)) ? {} : yield* new LoginRequired()
  })

  const steer = Effect.fnUntraced(function* (raw: unknown) {
    const params = yield* decode(Prompts.SteerParams, raw)
    return yield* Prompts.steer(services, peer, yield* sessions.get(params.sessionId), params)
  })

  const rewind = Effect.fnUntraced(function* (raw: unknown) {
    const history = yield* need(services.history, "_session/rewind")
    const params = yield* decode(RewindParams, raw)
    yield* sessions.refuseChild(params.sessionId)
    return yield* orSessionNotFound(params.sessionId, BuiltIns.rewind(history, params, sessions.find(params.sessionId)))
  })

  const controlGoal = Effect.fnUntraced(function* (raw: unknown) {
    const goals = yield* need(services.goals, "_session/goal")
    const { sessionId, ...control } = yield* decode(GoalParams, raw)
    yield* sessions.get(sessionId)
    yield* goals.control(sessionId, control)
  })

  return Acp.agent()
    .onRequest("initialize", ({ params }) => {
      onInitialize(params)
      return handle(Effect.sync(() => initializeResponse(services, options, peer.capabilities())))
    })
    .onRequest("session/prompt", ({ params, signal }) =>
      handle(
        Effect.flatMap(sessions.get(params.sessionId), (session) =>
          session.presenter.duringPrompt(Prompts.prompt(services, peer, session, params, signal)),
        ),
      ),
    )
    .onNotification("session/cancel", ({ params }) => {
      const session = sessions.find(params.sessionId)
      if (session) peer.runPastDisconnect(session.stop("cancel"))
    })
    .onRequest("authenticate", ({ params }) => handle(authenticate(params)))
    .onRequest("session/new", ({ params }) => opening(create(params)))
    .onRequest("session/load", ({ params }) => reopen(params, true))
    .onRequest("session/resume", ({ params }) => reopen(params, false))
    .onRequest("session/fork", ({ params }) => opening(fork(params)))
    .onRequest("session/list", ({ params }) => handle(list(params)))
    .onRequest("session/close", ({ params }) => handlePastDisconnect(sessions.close(params.sessionId)))
    .onRequest("session/delete", ({ params }) => handlePastDisconnect(sessions.remove(params.sessionId)))
    .onRequest("session/set_config_option", ({ params }) =>
      sessions.get(params.sessionId).pipe(
        Effect.flatMap(({ catalog }) => catalog.set(params.configId, params.value)),
        Effect.map((configOptions) => ({ configOptions })),
        handle,
      ),
    )
    .onRequest("session/set_mode", ({ params }) =>
      sessions.get(params.sessionId).pipe(
        Effect.flatMap(({ catalog }) => catalog.setMode(params.modeId)),
        Effect.as({}),
        handle,
      ),
    )
    .onRequest("_session/steering", unparsed, ({ params }) => handle(steer(params)))
    .onRequest("_session/goal", unparsed, ({ params }) => handlePastDisconnect(controlGoal(params)))
    .onRequest("_session/rewind", unparsed, ({ params }) => handle(rewind(params)))
}
