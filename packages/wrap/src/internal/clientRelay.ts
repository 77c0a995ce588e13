/** The backend as the `Relay` of its ACP clients. */
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import type { Client, ClientRelay, Relay } from "@acp-lifetime/acp/internal/relay/port"
import { agentIdOf, forward } from "./forward.ts"
import { hasOwnGoal, knownCommands } from "./goal.ts"
import { type Fields, fieldsOf, listOf, stringAt } from "@acp-lifetime/shared/json"
import type { Link } from "./link.ts"
import { listSessions } from "./list.ts"
import { onBehalfOf } from "./origin.ts"
import type { Parts } from "./parts.ts"

const workspaceOf = ({ mcpServers = [], additionalDirectories = [] }: Fields): unknown => [
  mcpServers,
  additionalDirectories,
]

/** Gives a session other MCP servers and directories, which an agent takes only when it opens a session. */
export const changeOpening = ({ links }: Parts, link: Link, opening: Fields): Effect.Effect<void> =>
  Effect.suspend(() => {
    const isSame = Equal.equals(workspaceOf(link.opening), workspaceOf(opening))
    if (link.live && (link.session.isRunning || link.note.goal === "set")) return Effect.void
    // An agent may know a session by the spelling of its directory.
    link.opening = { mcpServers: [], ...opening, cwd: link.session.info.directory }
    return isSame ? Effect.void : links.close(link)
  })

/** How the relay is set up. */
export interface Settings {
  /** True if a session's work goes on when its last client has left. */
  readonly outlivesClients: boolean
  readonly loginFlag: string | undefined
}

const withLoginFlag = (introduction: Fields, loginFlag: string | undefined): Fields => {
  if (loginFlag === undefined || !introduction.authMethods) return introduction
  const authMethods = listOf(introduction.authMethods).map((method) =>
    method.type === "terminal" ? { ...method, args: [loginFlag, method.args ?? []].flat() } : method,
  )
  return { ...introduction, authMethods }
}

const relayFor = (parts: Parts, client: Client, { outlivesClients, loginFlag }: Settings): ClientRelay => {
  const { supervisor, links, clients } = parts
  const linkOf = (params: unknown): Link | undefined => {
    const sessionId = stringAt(params, "sessionId")
    return sessionId === undefined ? undefined : links.find(sessionId)
  }
  const forClient = onBehalfOf(client)
  const withServers = (opening: Fields, link?: Link): Fields =>
    clients.mcpServers.declare(client, opening, link?.opening)
  return {
    abilities: parts.abilities,
    initialize: (params) =>
      Effect.suspend(() => {
        const capabilities = fieldsOf(params.clientCapabilities)
        // A terminal dies with its editor, so an agent whose work is to go on has to run its commands by itself.
        const kept = outlivesClients && capabilities.terminal ? { ...capabilities, terminal: false } : capabilities
        parts.introduce({ ...params, clientCapabilities: kept })
        return Effect.asVoid(supervisor.agent)
      }),
    introduction: () => withLoginFlag(supervisor.latest()?.introduction ?? {}, loginFlag),
    create: (opening) => Effect.map(forClient(links.create(withServers(opening), true)), ({ session }) => session.info),
    find: Effect.fnUntraced(function* (sessionId, opening) {
      if (links.find(sessionId)) return
      const link = yield* Effect.catchIf(
        links.get(sessionId),
        ({ reason }) => reason === "not-found",
        () => forClient(links.adopt(sessionId, { mcpServers: [], ...withServers(opening) }, true)),
      )
      if (link.live) return
      // The agent opens the session before the client attaches, so that the history has the turns that were made elsewhere.
      link.hold()
      yield* changeOpening(parts, link, withServers(opening, link))
      yield* forClient(links.open(link))
    }),
    join: Effect.fnUntraced(function* (sessionId, opening, { replace }) {
      const link = yield* links.get(sessionId)
      const { live, usage } = link
      const declared = withServers(opening, link)
      if (replace || !live) yield* changeOpening(parts, link, declared)
      yield* forClient(links.open(link))
      yield* clients.join(client, sessionId)
      link.release()
      // The agent, which has not been asked to open the session again, would have sent this.
      if (usage && link.live === live) link.pass("session/update", usage)
      return link.answer
    }),
    commands: (sessionId) => knownCommands(supervisor.latest(), links.find(sessionId)),
    hasOwnGoal: (sessionId) => hasOwnGoal(supervisor.latest(), linkOf({ sessionId })),
    list: (params) => forClient(listSessions(parts, params)),
    request: Effect.fnUntraced(function* (method, params) {
      const answer = yield* forClient(forward(parts, method, params, client))
      yield* clients.caughtUp(client, linkOf(params))
      return answer
    }),
    notify: (method, params) => {
      // The SDK has dealt with this, and the id that it names means nothing to the agent.
      if (method === "$/cancel_request") return
      if (method === "mcp/message") {
        const agentIds = clients.mcpServers.agentIdsOf(client, fieldsOf(params).serverId)
        return agentIds.forEach((serverId) => supervisor.latest()?.notify(method, { ...fieldsOf(params), serverId }))
      }
      const sessionId = stringAt(params, "sessionId")
      if (sessionId === undefined) return supervisor.latest()?.notify(method, params)
      const send = (id: string): void => supervisor.latest()?.notify(method, { ...fieldsOf(params), sessionId: id })
      const live = links.find(sessionId)?.live
      if (live) send(live.sessionId)
      else Effect.runFork(Effect.forkIn(Effect.ignore(Effect.map(agentIdOf(parts, sessionId), send)), parts.scope))
    },
    reached: (marker) => clients.reached(client, marker),
  }
}

/** Makes the relay. */
export function make(parts: Parts, settings: Settings): Relay["Service"] {
  parts.clients.outlivesClients = settings.outlivesClients
  return {
    connect: (client) =>
      Effect.suspend(() => Effect.as(parts.clients.connect(client), relayFor(parts, client, settings))),
  }
}
