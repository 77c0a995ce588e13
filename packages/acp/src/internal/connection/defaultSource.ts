/** The default `SessionSource`, which works on the backend's port. */
import * as Effect from "effect/Effect"
import { constTrue, constVoid, identity } from "effect/Function"
import type { SessionSource } from "../../SessionSource.ts"
import { fromBlocks } from "../translation/content.ts"
import type { Options } from "./agentOptions.ts"
import { InvalidParams, LoginRequired, Unsupported } from "./errors.ts"
import * as List from "./listSessions.ts"
import type { Peer, PortServices } from "./services.ts"
import { contentsOf } from "./workspace.ts"

/** Makes the default source of one connection. */
export const makeDefaultSource = (
  { backend, call, options, sessions, usage, workspace: backendWorkspace }: PortServices,
  peer: Peer,
  { authMethods: authMethodsFor, info }: Options,
): SessionSource => {
  const authMethods: SessionSource["authMethods"] = () => authMethodsFor?.(peer.capabilities()) ?? []
  /** A project may configure a provider of its own, and `authenticate` names no project. */
  let latestDirectory: string | undefined

  return {
    initialize: () => Effect.void,
    introduce: identity,
    info: () => info,
    supports: constTrue,
    abilities: () => ({ forks: true, cuts: true }),

    authMethods,
    logIn: Effect.fnUntraced(function* ({ methodId }) {
      if (!authMethods().some(({ id }) => id === methodId)) {
        return yield* new InvalidParams({ message: `unknown auth method: ${methodId}`, data: { methodId } })
      }
      // If the backend cannot be asked, the login is accepted, and the next request reports the backend's fault.
      const hasModel = options?.hasModel?.(latestDirectory ?? process.cwd()) ?? Effect.succeed(true)
      return (yield* Effect.orElseSucceed(call(hasModel), constTrue)) ? {} : yield* new LoginRequired()
    }),
    // The backend's credentials belong to the user, and other programs use them too.
    logOut: Effect.void,

    check: (workspace) => Effect.map(contentsOf(workspace), () => void (latestDirectory = workspace.directory)),
    create: ({ directory }) => call(backend.create({ directory })),
    find: () => Effect.void,
    join: Effect.fnUntraced(function* (session, workspace, { replaceServers }) {
      const contents = yield* contentsOf(workspace)
      if (backendWorkspace) yield* call(backendWorkspace.attach(session, { ...contents, replaceServers }))
      else if (contents.mcpServers.length > 0) {
        yield* Effect.logWarning("This backend takes no MCP servers, so the client's are ignored")
      }
      return {}
    }),
    list: (request) =>
      sessions
        ? List.list((page) => call(sessions.list(page)), request, peer.capabilities())
        : Effect.fail(new Unsupported({ method: "session/list" })),

    contentOf: (blocks) => fromBlocks(blocks),
    answerTo: (_sessionId, _result, own) => own,
    forgetsRefusedPrompts: false,
    nativeFrames: undefined,
    onRelayed: constVoid,

    options,
    usage,
    changeSetting: (_request, own) => own,
    controlGoal: (_params, own) => own,
    request: ({ method }) => Effect.fail(new Unsupported({ method })),
    notify: constVoid,
  }
}
