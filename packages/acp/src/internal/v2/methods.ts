/** Every method that the agent serves in ACP v2. */
import * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { toCommand } from "../session/catalog.ts"
import { type AgentError, InvalidParams, LoginRequired, sessionNotFound, Unsupported } from "../connection/errors.ts"
import * as List from "../connection/listSessions.ts"
import * as Operations from "../connection/operations.ts"
import { forRequest } from "../connection/requestId.ts"
import type { Opened } from "../connection/openSessions.ts"
import type * as Workspace from "../connection/workspace.ts"
import { commandsOf, optionOf } from "./frames.ts"
import { authMethodsOf, capabilitiesOf, initializeResponse, mcpOf, takesAdditionalDirectories } from "./initialize.ts"
import * as Inserted from "./inserted.ts"
import type * as Session from "./session.ts"

type Result<A> = Effect.Effect<A, AgentError>

const serverOf = (server: V2.McpServer): V1.McpServer => {
  if (V2.McpServer.isHttp(server)) return { headers: [], ...server }
  const { name, command, args = [], env = [] } = server as V2.McpServerStdio
  return { name, command, args, env }
}

/** v2 asks for an error's message in one line. */
const inOneLine = (error: unknown): never => {
  if (error instanceof Error)
    error.message = error.message
      .split("\n")
      .map((line) => line.trim())
      .join(" ")
  throw error
}

/** The SDK app for one connection. `open` holds the sessions that the client has open. */
export const app = (
  parts: Operations.AppOptions,
  { journal }: Session.Abilities,
  open: ReadonlyMap<string, Session.SessionV2>,
): V2.AgentApp => {
  const { services, peer, sessions, onInitialize } = parts
  const handle: typeof parts.handle = (effect) => parts.handle(effect).catch(inOneLine)
  const operations = Operations.make({ ...parts, handle })
  const { opening, handlePastDisconnect } = operations
  /** A source may keep its credentials at a logout, so the connection itself refuses further work. */
  let isLoggedOut = false

  const ifLoggedIn = <A>(effect: Result<A>): Result<A> => (isLoggedOut ? Effect.fail(new LoginRequired()) : effect)

  const get = (sessionId: string): Result<Session.SessionV2> =>
    Effect.flatMap(sessions.get(sessionId), () =>
      Effect.fromNullishOr(open.get(sessionId)).pipe(Effect.mapError(() => sessionNotFound(sessionId))),
    )

  const rootOf = (subagentId: string): Session.SessionV2 | undefined =>
    [...open.values()].find((session) => session.hasSubagent(subagentId))

  /** As `get`, but a subagent's id gives its root. */
  const ownerOf = (sessionId: string): Result<Session.SessionV2> => {
    const root = rootOf(sessionId)
    return root ? Effect.succeed(root) : get(sessionId)
  }

  /** It throws the SDK's own error for servers and directories that the agent has not advertised, and for a system prompt. */
  const workspaceOf = ({
    cwd,
    additionalDirectories = [],
    mcpServers = [],
    systemPrompt,
  }: V2.NewSessionRequest): Workspace.Params => {
    if (systemPrompt)
      throw V2.RequestError.invalidParams({ field: "systemPrompt" }, "this agent takes no system prompt")
    V2.assertSupportedMcpServers(mcpServers, mcpOf(services))
    const workspace = { cwd, mcpServers: mcpServers.map(serverOf) }
    if (additionalDirectories.length === 0) return workspace
    if (takesAdditionalDirectories(services)) return { ...workspace, additionalDirectories }
    throw V2.RequestError.invalidParams(
      { field: "additionalDirectories" },
      "this agent takes no additional directories",
    )
  }

  /** The answer to a request that opens a session has its options and its commands. */
  const withCatalog = Effect.fnUntraced(function* (sessionId: string, { response, afterwards }: Opened) {
    const commands = yield* (yield* sessions.get(sessionId)).catalog.commands
    const availableCommands = commandsOf(commands.map((command) => toCommand(undefined, command)))
    const configOptions = response.configOptions?.map(optionOf) ?? []
    return { afterwards, response: { configOptions, availableCommands } }
  })

  const adopting = (
    requestId: V1.RequestId,
    made: ReturnType<Operations.Operations["create"]>,
  ): Promise<V2.NewSessionResponse> =>
    Effect.gen(function* () {
      const opened = yield* made
      const { sessionId } = opened.response
      const { response, afterwards } = yield* withCatalog(sessionId, opened)
      return { afterwards, response: { sessionId, ...response } }
    }).pipe(ifLoggedIn, (effect) => opening(requestId, effect))

  const resume = Effect.fnUntraced(function* (
    { sessionId, replayFrom }: V2.ResumeSessionRequest,
    workspace: Workspace.Params,
  ) {
    if (replayFrom && replayFrom.type !== "start") {
      const message = `a replay can only be from "start", not from "${replayFrom.type}"`
      return yield* new InvalidParams({ message, data: { field: "replayFrom" } })
    }
    const before = open.get(sessionId)
    const opened = yield* operations.reopen({ sessionId, ...workspace }, !!replayFrom)
    if (!replayFrom && before && before === open.get(sessionId)) yield* before.showPresent
    return yield* withCatalog(sessionId, opened)
  })

  /**
   * v2 requires `session/list` of every agent that has sessions. If the backend cannot list sessions, the open sessions
   * are listed.
   */
  const list = (params: V2.ListSessionsRequest): Result<V2.ListSessionsResponse> => {
    if (params.archived && params.archived !== "exclude")
      return Effect.fail(new InvalidParams({ message: "this agent archives no sessions", data: { field: "archived" } }))
    if (services.sessions) return services.source.list(params)
    const page = { sessions: Array.from(open.values(), ({ info }) => info).toReversed() }
    return List.list(() => Effect.succeed(page), params, peer.capabilities())
  }

  const needLogin = (method: string): Result<Array<V2.AuthMethod>> => {
    const methods = authMethodsOf(services, peer.capabilities())
    return methods.length > 0 ? Effect.succeed(methods) : Effect.fail(new Unsupported({ method }))
  }

  const logIn = Effect.fnUntraced(function* ({ methodId, _meta }: V2.LoginAuthRequest) {
    if ((yield* needLogin("auth/login")).some((each) => each.methodId === methodId && each.type === "terminal")) {
      return yield* new InvalidParams({
        message: `${methodId} is run in a terminal, and not through auth/login`,
        data: { methodId },
      })
    }
    yield* services.source.logIn({ methodId, ...(_meta && { _meta }) })
    isLoggedOut = false
    return {}
  })

  const logOut = Effect.gen(function* () {
    yield* needLogin("auth/logout")
    yield* services.source.logOut
    isLoggedOut = true
    return {}
  })

  const setOption = Effect.fnUntraced(function* ({
    sessionId,
    configId,
    type,
    value,
  }: V2.SetSessionConfigOptionRequest) {
    const { catalog, presenter } = yield* sessions.get(sessionId)
    if (type !== "id")
      return yield* new InvalidParams({
        message: `${configId} takes no value of the type "${type}"`,
        data: { configId },
      })
    const configOptions = yield* catalog.set(configId, String(value))
    yield* presenter.sendUpdate({ sessionUpdate: "config_option_update", configOptions })
    return { configOptions: configOptions.map(optionOf) }
  })

  const cancel = ({ sessionId }: V2.CancelSessionNotification): void => {
    const stop = sessions.find(sessionId)?.stop("cancel") ?? rootOf(sessionId)?.stopSubagent(sessionId)
    if (stop) peer.runPastDisconnect(stop)
  }

  const cancelTerminal = ({ sessionId, terminalId }: V2.CancelTerminalRequest): Result<void> =>
    Effect.flatMap(ownerOf(sessionId), (root) => root.stopShell(sessionId, terminalId))

  /** No call advertises `cancel`. Work in the background is a terminal or a subagent, and each has its own way to stop. */
  const cancelToolCall = ({ sessionId, toolCallId }: V2.CancelToolCallRequest): Result<never> =>
    Effect.andThen(
      ownerOf(sessionId),
      Effect.fail(
        new InvalidParams({ message: `tool call ${toolCallId} cannot be cancelled by itself`, data: { toolCallId } }),
      ),
    )

  const remove = (sessionId: string): Result<void> =>
    Effect.andThen(sessions.remove(sessionId), Inserted.erase(journal, sessionId))

  return V2.agent()
    .onRequest("initialize", ({ params }) => {
      // The workarounds for editors are based on their behavior in v1, so a v2 client's name is not passed on.
      onInitialize({ clientCapabilities: capabilitiesOf(params.capabilities) })
      const { subagents: _, ...clientCapabilities } = peer.capabilities()
      const started = services.source.initialize({ clientCapabilities, clientInfo: params.info })
      return handle(Effect.map(started, () => initializeResponse(services, peer.capabilities())))
    })
    .onRequest("session/prompt", ({ params, signal, requestId }) => {
      sessions.notePrompt(params.sessionId, requestId)
      return handle(ifLoggedIn(Effect.flatMap(get(params.sessionId), (session) => session.prompt(params, signal))))
    })
    .onNotification("session/cancel", ({ params }) => cancel(params))
    .onRequest("auth/login", ({ params, requestId }) => handle(forRequest(requestId, logIn(params))))
    .onRequest("auth/logout", ({ requestId }) => handle(forRequest(requestId, logOut)))
    .onRequest("session/new", ({ params, requestId }) => adopting(requestId, operations.create(workspaceOf(params))))
    .onRequest("session/resume", ({ params, requestId }) =>
      opening(requestId, ifLoggedIn(resume(params, workspaceOf(params)))),
    )
    .onRequest("session/fork", ({ params, requestId }) => {
      const { sessionId, cursorId = null, _meta = null } = params
      return adopting(requestId, operations.fork({ sessionId, cursorId, _meta, ...workspaceOf(params) }))
    })
    .onRequest("session/list", ({ params, requestId }) => handle(forRequest(requestId, list(params))))
    .onRequest("session/close", ({ params }) => handlePastDisconnect(sessions.close(params.sessionId)))
    .onRequest("session/delete", ({ params }) => handlePastDisconnect(remove(params.sessionId)))
    .onRequest("session/set_config_option", ({ params }) => handle(setOption(params)))
    .onRequest("terminal/cancel", ({ params }) => handlePastDisconnect(cancelTerminal(params)))
    .onRequest("tool_call/cancel", ({ params }) => handle(cancelToolCall(params)))
    .onRequest("_acp-lifetime/ping", Operations.unparsed, () => ({}))
    .onRequest("_session/goal", Operations.unparsed, ({ params }) => operations.controlGoal(params))
    .onRequest("_session/rewind", Operations.unparsed, ({ params }) => handle(operations.rewind(params)))
}
