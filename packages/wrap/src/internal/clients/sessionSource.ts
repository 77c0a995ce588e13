/** The `SessionSource` of each ACP connection. It lets the agent answer for itself wherever the agent can. */
import { realDirectory } from "@acp-lifetime/acp/Frames"
import {
  type Call,
  type Client,
  ProtocolError,
  type Provider,
  type Request,
  type SessionSource,
} from "@acp-lifetime/acp/SessionSource"
import type { Backend } from "@acp-lifetime/core"
import { at, type Fields, fieldsOf, listOf, stringAt } from "@acp-lifetime/shared/json"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { onAbort } from "@acp-lifetime/shared/onAbort"
import * as Effect from "effect/Effect"
import { contentOfPrompt } from "../turns/blocks.ts"
import type { CallError } from "../process/connection.ts"
import { forward, forwardNotification } from "./forwardToAgent.ts"
import { goalMethod, hasOwnGoal } from "../turns/goal.ts"
import type { WrappedSession } from "../sessions/wrappedSession.ts"
import { listSessions } from "../sessions/list.ts"
import { onBehalfOf } from "../process/origin.ts"
import type { Parts } from "../parts.ts"
import { mergeIntroductions, withLoginFlag } from "./introduction.ts"
import { nativeFramesFor } from "./nativeFrames.ts"

/** How the sources are set up. */
export interface Settings {
  /** True if a session's work goes on when its last client has left. */
  readonly outlivesClients: boolean
  readonly loginFlag: string | undefined
}

/** The client gets an error of the agent's unchanged. */
const asClientsError = (error: CallError): ProtocolError | Backend.BackendError =>
  error._tag === "AgentRefused"
    ? new ProtocolError({ code: error.code, message: error.message, data: error.data })
    : error

/** Fails when the client withdraws its request. */
const withdrawal = (signal: AbortSignal): Call<never> =>
  Effect.callback((resume) =>
    onAbort(signal, () =>
      resume(Effect.fail(new ProtocolError({ code: -32800, message: "Request cancelled", data: undefined }))),
    ),
  )

const sourceFor = (
  parts: Parts,
  client: Client,
  defaultSource: SessionSource,
  { outlivesClients, loginFlag }: Settings,
): SessionSource => {
  const { launcher, registry, clients } = parts
  const introduction = (): Fields => withLoginFlag(launcher.latest()?.introduction ?? {}, loginFlag)
  const supports: SessionSource["supports"] = (...path) => !!launcher.latest()?.can(...path)

  const wrappedOf = (params: unknown): WrappedSession | undefined => {
    const sessionId = stringAt(params, "sessionId")
    return sessionId === undefined ? undefined : registry.find(sessionId)
  }

  const forClient = <A, R>(work: Effect.Effect<A, CallError, R>): Call<A, R> =>
    Effect.mapError(onBehalfOf(client, work), asClientsError)

  const withServers = (opening: Fields, wrapped?: WrappedSession): Fields =>
    clients.mcpServers.declare(client, opening, wrapped?.opening)

  /** Passes a request on to the agent. The answer follows the updates that the agent has sent before it. */
  const ask = <A>(method: string, params: unknown): Call<A> =>
    Effect.tap(forClient(forward(parts, method, params, client)), (answer) =>
      clients.awaitTurnOf({ method, params: answer }, client, wrappedOf(params)),
    ) as Call<A>

  const request = <A>({ method, params, signal }: Request): Call<A> =>
    Effect.raceFirst(ask<A>(method, params), withdrawal(signal))

  return {
    initialize: (params) =>
      Effect.suspend(() => {
        const capabilities = fieldsOf(params.clientCapabilities)
        // A terminal ends with its editor, so an agent whose work outlives the editor has to run its commands itself.
        const kept = outlivesClients && capabilities.terminal ? { ...capabilities, terminal: false } : capabilities
        parts.introduce({ ...params, clientCapabilities: kept })
        return Effect.asVoid(launcher.agent)
      }).pipe(Effect.mapError(asClientsError)),
    introduce: (own) => {
      const goal = hasOwnGoal(launcher.latest(), undefined)
      return mergeIntroductions({ introduction: introduction(), forks: parts.abilities().forks, hasOwnGoal: goal }, own)
    },
    info: () => (introduction().agentInfo as Acp.Implementation | null | undefined) ?? defaultSource.info(),
    supports,
    abilities: parts.abilities,

    authMethods: () => listOf(introduction().authMethods) as Array<Acp.AuthMethod>,
    logIn: (params) => ask("authenticate", params),
    logOut: Effect.suspend(() => (supports("auth", "logout") ? Effect.asVoid(ask("logout", {})) : Effect.void)),

    // The agent checks the directories and the MCP servers by itself.
    check: () => Effect.void,
    create: ({ params }) =>
      Effect.map(forClient(registry.create(withServers(params), true)), ({ session }) => session.info),
    find: Effect.fnUntraced(function* (sessionId, { directory, params }) {
      if (registry.find(sessionId)) return
      const wrapped = yield* Effect.catchIf(
        registry.get(sessionId),
        ({ reason }) => reason === "not-found",
        () => registry.adopt(sessionId, { mcpServers: [], ...withServers(params) }, true),
      )
      // The connection refuses a load from another directory, so the agent must not open the session for one.
      if (wrapped.live || realDirectory(wrapped.session.info.directory) !== realDirectory(directory)) return
      // The agent opens the session before the client attaches, so that the history has the turns that were made elsewhere.
      wrapped.hold()
      yield* registry.changeOpening(wrapped, withServers(params, wrapped))
      yield* registry.open(wrapped)
    }, forClient),
    join: Effect.fnUntraced(function* ({ id }, { params }, { replaceServers }) {
      const wrapped = yield* registry.get(id)
      const { live } = wrapped
      const declared = withServers(params, wrapped)
      if (replaceServers || !live) yield* registry.changeOpening(wrapped, declared)
      yield* registry.open(wrapped)
      yield* clients.join(client, id)
      // The agent would have sent its usage if it had been asked to open the session again.
      if (wrapped.live === live) wrapped.repeatUsage()
      wrapped.release()
      return wrapped.settings.reported
    }, forClient),
    list: (params) => forClient(listSessions(parts, params)) as Call<Acp.ListSessionsResponse>,

    // The agent judges the blocks by itself, and gets the `_meta` too.
    contentOf: (_, params) => Effect.succeed(contentOfPrompt(at(params, "prompt"), at(params, "_meta"))),
    answerTo: (sessionId, result, own) => registry.find(sessionId)?.answers.answerTo(result, own) ?? own,
    forgetsRefusedPrompts: true,
    nativeFrames: nativeFramesFor(client),
    onRelayed: (event) => clients.onRelayed(client, event),

    // The agent's own updates show its usage, and in v1 also its options.
    options: client.version === 1 ? undefined : defaultSource.options,
    usage: undefined,
    changeSetting: request,
    controlGoal: (params, own) => (hasOwnGoal(launcher.latest(), wrappedOf(params)) ? ask(goalMethod, params) : own),
    request,
    notify: (method, params) => forwardNotification(parts, method, params, client),
  }
}

/** Makes the provider of the sources. */
export function makeProvider(parts: Parts, settings: Settings): Provider["Service"] {
  parts.clients.outlivesClients = settings.outlivesClients
  return {
    connect: (client, defaultSource) =>
      Effect.suspend(() => Effect.as(parts.clients.connect(client), sourceFor(parts, client, defaultSource, settings))),
  }
}
