/** What the agent does for the requests that both protocol versions have. Parameters and results have v1's forms. */
import type { Backend } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schema from "effect/Schema"
import type { Options } from "./agentOptions.ts"
import * as BuiltIns from "../session/builtInCommands.ts"
import { type AgentError, InvalidParams, orSessionNotFound, Unsupported } from "./errors.ts"
import { GoalParams, showCurrentGoal } from "./goalControl.ts"
import { forRequest } from "./requestId.ts"
import { directoryForFork } from "./movedSessions.ts"
import { canCut, type Peer, type Services } from "./services.ts"
import type { Opened, Sessions } from "./openSessions.ts"
import * as Workspace from "./workspace.ts"

/** What the handlers of one connection work with. */
export interface AppOptions {
  readonly services: Services
  readonly peer: Peer
  readonly sessions: Sessions
  readonly options: Options
  readonly onInitialize: (client: Pick<Acp.InitializeRequest, "clientCapabilities" | "clientInfo">) => void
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

/** Reads the parameters of an extension method. */
export const decode = <A>(schema: Schema.Decoder<A>, params: unknown): Effect.Effect<A, InvalidParams> =>
  Effect.mapError(Schema.decodeUnknownEffect(schema)(params), ({ message }) => new InvalidParams({ message, data: {} }))

/** The SDK's parser for a method whose parameters `decode` reads. */
export const unparsed = (params: unknown): unknown => params

const need = <S>(service: S | undefined, method: string): Effect.Effect<S, Unsupported> =>
  service ? Effect.succeed(service) : Effect.fail(new Unsupported({ method }))

type Result<A> = Effect.Effect<A, AgentError>
type Adopted = Opened & { readonly response: { readonly sessionId: string } }

/** The operations of one connection. */
export interface Operations {
  /** Handles a request that opens a session, and lets its updates go out after the answer. */
  readonly opening: <A>(
    requestId: Acp.RequestId,
    effect: Result<Pick<Opened, "afterwards"> & { readonly response: A }>,
  ) => Promise<A>
  /** Handles a request whose work must be done even if the client then goes away. */
  readonly handlePastDisconnect: (effect: Result<void>) => Promise<Record<string, never>>
  readonly create: (params: Workspace.Params) => Result<Adopted>
  readonly reopen: (params: Workspace.Params & { readonly sessionId: string }, history: boolean) => Result<Opened>
  readonly fork: (params: Acp.ForkSessionRequest) => Result<Adopted>
  readonly rewind: (params: unknown) => Result<BuiltIns.Rewound>
  readonly controlGoal: (params: unknown) => Promise<unknown>
}

/** Makes the operations of one connection. */
export const make = ({ services, peer, sessions, handle }: AppOptions): Operations => {
  const { source } = services

  const workspaceOf = (params: Workspace.Params): Result<Workspace.Workspace> =>
    Effect.tap(Workspace.parse(params), source.check)

  const opening: Operations["opening"] = async (requestId, effect) => {
    const written = peer.outbox.watchResponse(requestId)
    const { response, afterwards } = await handle(forRequest(requestId, effect))
    services.runFork(Effect.map(written, afterwards))
    return response
  }

  const adopt = (session: Backend.SessionInfo, workspace: Workspace.Workspace) =>
    Effect.map(sessions.adopt(session, workspace), (opened) => ({
      ...opened,
      response: { sessionId: session.id, ...opened.response },
    }))

  const reopen: Operations["reopen"] = (params, history) =>
    workspaceOf(params).pipe(
      Effect.flatMap((workspace) => sessions.open(params.sessionId, workspace, history)),
      Effect.tap(() => showCurrentGoal(services, peer.capabilities(), sessions.find(params.sessionId))),
    )

  const handlePastDisconnect: Operations["handlePastDisconnect"] = (effect) =>
    handle(Effect.as(Fiber.join(peer.runPastDisconnect(effect)), {}))

  const create = Effect.fnUntraced(function* (params: Workspace.Params) {
    const workspace = yield* workspaceOf(params)
    const session = yield* source.create(workspace)
    return yield* adopt(session, workspace)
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
    yield* source.find(params.sessionId, workspace)
    const forking = Effect.flatMap(
      directoryForFork(services, params.sessionId, workspace.directory, at?.before),
      (directory) => history.fork(params.sessionId, { at, directory }),
    )
    return yield* adopt(yield* orSessionNotFound(params.sessionId, forking), workspace)
  })

  const rewind = Effect.fnUntraced(function* (raw: unknown) {
    const history = yield* need(canCut(services) ? services.history : undefined, "_session/rewind")
    const params = yield* decode(RewindParams, raw)
    yield* sessions.refuseChild(params.sessionId)
    return yield* orSessionNotFound(params.sessionId, BuiltIns.rewind(history, params, sessions.find(params.sessionId)))
  })

  const controlGoal = Effect.fnUntraced(function* (raw: unknown) {
    const goals = yield* need(services.goals, "_session/goal")
    const { sessionId, ...control } = yield* decode(GoalParams, raw)
    yield* sessions.get(sessionId)
    yield* goals.control(sessionId, control)
    return {}
  })

  return {
    opening,
    handlePastDisconnect,
    create,
    reopen,
    fork,
    rewind,
    controlGoal: (params) =>
      handle(Fiber.join(peer.runPastDisconnect(source.controlGoal(params, controlGoal(params))))),
  }
}
