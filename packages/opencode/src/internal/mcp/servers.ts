/**
 * The client's MCP servers. OpenCode runs a server for a whole directory, and forgets it when it restarts or unloads the
 * directory. So this module keeps which sessions own each server, hides it from the others, adds it again when it is
 * lost, and ends it with its last owner. Sessions that ask for the very same server share one.
 */
import type { Backend } from "@acp-lifetime/core"
import { makeKeyedLock } from "@acp-lifetime/shared/keyedLock"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Tracker } from "../events/tracker.ts"
import type { Records } from "../sessions/records.ts"
import { recordOf } from "../sessions/stored.ts"
import { type Api, data } from "../transport/api.ts"
import { type Call, ignoreNotFound } from "../transport/http.ts"
import * as Wire from "../transport/wire.ts"
import { hideServers } from "./hiding.ts"
import { nameFor, namespaceOf } from "./names.ts"
import { type Revival, toolDebounce } from "./revival.ts"

/** The MCP servers that clients have given their sessions. */
export interface McpServers {
  /** Gives a session these servers. It keeps its others, unless `replace` is set. */
  readonly attach: (
    session: Wire.SessionData,
    servers: ReadonlyArray<Backend.McpServer>,
    options: { readonly replace: boolean },
  ) => Effect.Effect<void>
  /** Takes a session's servers away, once it has stopped running. */
  readonly detach: (sessionId: string) => Effect.Effect<void>
  /** Brings a session's servers and rules up to date, and restarts the servers that have died. Run it before anything that calls the model. */
  readonly restore: (sessionId: string) => Effect.Effect<void>
  /** The sessions that own the server which OpenCode knows by this name. */
  readonly ownersOf: (directory: string, name: string) => ReadonlyArray<string>
  /** Whether this command is a prompt of a server that the session does not own. */
  readonly isHiddenCommand: (session: Backend.SessionInfo, command: string) => boolean
}

/** A server that this process has added to a directory. */
interface Added {
  readonly directory: string
  /** OpenCode's name for it, which is not always the client's. */
  readonly name: string
  readonly server: Backend.McpServer
  /** Set if OpenCode has refused the server, which is then not tried again before each prompt. */
  refused?: boolean
}

/** A session whose servers and rules this process looks after. It may own no server. */
interface Member {
  readonly id: string
  directory: string
  servers: ReadonlyArray<Added>
  /** The servers that its rules hide, if that is known. */
  hidden: ReadonlyArray<string> | undefined
  detached: boolean
}

/** A detach may be part of the agent's exit, which must not hang on a server that is gone. */
const detachDeadline = "3 seconds"

const Listed = data(Schema.Array(Schema.Struct({ name: Schema.String })))
const Configured = Schema.Array(
  Schema.Struct({
    info: Schema.optional(
      Schema.Struct({ mcp: Schema.optional(Schema.Struct({ servers: Schema.optional(Wire.Fields) })) }),
    ),
  }),
)

const configOf = (server: Backend.McpServer): unknown =>
  server._tag === "Stdio"
    ? { type: "local", command: [server.command, ...server.args], environment: server.env }
    : { type: "remote", url: server.url, headers: server.headers, oauth: false }

const route = ({ directory, name }: Added) => ({ path: ["experimental", "mcp", name], directory })

const forAll = <A>(items: Iterable<A>, action: (item: A) => Effect.Effect<void>): Effect.Effect<void> =>
  Effect.forEach(items, action, { concurrency: "unbounded", discard: true })

/** Builds the table of servers, which lasts as long as the scope. */
export const makeMcpServers = Effect.fnUntraced(function* (
  api: Api,
  records: Records,
  tracker: Tracker,
  revival: Revival,
): Effect.fn.Return<McpServers, never, Scope.Scope> {
  const scope = yield* Effect.scope
  const [serverLock, memberLock] = [yield* makeKeyedLock, yield* makeKeyedLock]
  const members = new Map<string, Member>()
  /**
   * The members that have asked for a server. They are kept apart because they may be few among thousands of open
   * sessions.
   */
  const askers = new Set<Member>()

  const membersIn = (directory: string): ReadonlyArray<Member> =>
    [...members.values()].filter((member) => member.directory === directory)
  const addedTo = (directory: string): ReadonlyArray<Added> => {
    const present = [...askers].filter((member) => member.directory === directory && members.get(member.id) === member)
    return [...new Set(present.flatMap(({ servers }) => servers))]
  }
  const hiddenFrom = (sessionId: string, directory: string): ReadonlyArray<string> =>
    addedTo(directory).flatMap((added) => (members.get(sessionId)?.servers.includes(added) ? [] : added.name))
  const locked =
    (added: Added) =>
    <A, E>(effect: Effect.Effect<A, E>) =>
      serverLock(JSON.stringify([added.directory, added.name]), effect)

  const listed = (directory: string): Call<ReadonlyArray<string>> =>
    Effect.map(api.json({ method: "GET", path: ["mcp"], directory }, Listed), ({ data }) =>
      data.map(({ name }) => name),
    )

  /** Until a directory has loaded, its list of servers is partial, and nothing listens for new tools. */
  const loaded = (directory: string): Effect.Effect<void> => Effect.ignore(api.rpc("hello", directory, {}))

  const configured = (directory: string): Effect.Effect<ReadonlyArray<string>> =>
    api.json({ method: "GET", path: ["config"], directory }, Configured).pipe(
      Effect.map((entries) => entries.flatMap(({ info }) => Object.keys(info?.mcp?.servers ?? {}))),
      Effect.orElseSucceed(() => []),
    )

  // The server's own message is not logged, since it may quote a header or an environment variable.
  const connect = (added: Added): Effect.Effect<void> =>
    api.send({ method: "PUT", ...route(added), body: { config: configOf(added.server) } }).pipe(
      Effect.timeout("30 seconds"),
      Effect.tap(() => Effect.sync(() => (added.refused = false))),
      Effect.andThen(Effect.sleep(toolDebounce)),
      Effect.catch((error) => {
        added.refused = error._tag !== "BackendError" || error.reason !== "unavailable"
        return Effect.logWarning(`OpenCode could not add the MCP server ${JSON.stringify(added.server.name)}`)
      }),
    )

  /** A server is listed before its tools are offered, so the lock makes a second owner wait for the first one's call. */
  const connectIfLost = (added: Added): Effect.Effect<void> =>
    Effect.gen(function* () {
      if (added.refused || (yield* listed(added.directory)).includes(added.name)) return
      yield* loaded(added.directory)
      yield* connect(added)
    }).pipe(locked(added), Effect.ignore)

  const endIfUnowned = (added: Added): Effect.Effect<void> =>
    Effect.suspend(() =>
      addedTo(added.directory).some(({ name }) => name === added.name)
        ? Effect.void
        : ignoreNotFound(api.send({ method: "DELETE", ...route(added) })),
    ).pipe(locked(added), Effect.ignore({ log: "Debug" }))

  const updateRules = (member: Member): Effect.Effect<void> =>
    Effect.gen(function* () {
      const names = members.get(member.id) === member ? hiddenFrom(member.id, member.directory) : []
      if (Equal.equals(names, member.hidden)) return
      member.hidden = undefined
      yield* ignoreNotFound(hideServers(api, records, member.id, names))
      member.hidden = names
    }).pipe(
      (effect) => memberLock(member.id, effect),
      Effect.catch(({ message }) =>
        Effect.logWarning(`A session's rules for MCP servers could not be set. ${message}`),
      ),
    )

  const memberFor = (session: Wire.SessionData): Member => {
    const hidden = recordOf(session).hiddenServers ? undefined : []
    const made = { id: session.id, directory: session.location.directory, servers: [], hidden, detached: false }
    const member = members.get(session.id) ?? made
    members.set(session.id, member)
    member.detached = false
    return member
  }

  /** Makes these the member's servers. The other sessions' rules are written before a new server starts. */
  const assign = Effect.fnUntraced(function* (
    member: Member,
    directory: string,
    servers: ReadonlyArray<Backend.McpServer>,
  ) {
    const ofConfig = servers.length === 0 ? [] : yield* Effect.andThen(loaded(directory), configured(directory))
    const before = { directory: member.directory, servers: member.servers }
    if (servers.length > 0) askers.add(member)
    member.directory = directory
    member.servers = before.servers.filter(
      (added) => added.directory === directory && servers.some((server) => Equal.equals(server, added.server)),
    )
    for (const server of servers) {
      const present = addedTo(directory)
      const added = present.find((each) => Equal.equals(each.server, server)) ?? {
        directory,
        server,
        name: nameFor(server, [...ofConfig, ...present.map(({ name }) => name)]),
      }
      if (!member.servers.includes(added)) member.servers = [...member.servers, added]
    }
    yield* forAll(before.servers, endIfUnowned)
    const concernsOthers = before.servers.length + servers.length > 0
    yield* forAll(
      concernsOthers ? new Set([...membersIn(before.directory), ...membersIn(directory)]) : [member],
      updateRules,
    )
    yield* forAll(member.servers, (added) => locked(added)(connect(added)))
  })

  const release = Effect.fnUntraced(function* (member: Member) {
    if (!member.detached || members.get(member.id) !== member) return
    members.delete(member.id)
    askers.delete(member)
    yield* forAll(member.servers, endIfUnowned)
    yield* forAll([member, ...(member.servers.length > 0 ? membersIn(member.directory) : [])], updateRules)
  })

  const isRunning = (sessionId: string): Effect.Effect<boolean> =>
    api.active.pipe(
      Effect.map((active) => active.has(sessionId)),
      Effect.timeout("1 second"),
      Effect.orElseSucceed(() => false),
    )

  const detach = Effect.fnUntraced(function* (sessionId: string) {
    const member = members.get(sessionId)
    if (member === undefined) return
    member.detached = true
    const released = Effect.asVoid(Effect.timeoutOption(release(member), detachDeadline))
    // A disconnect interrupts nothing, so a cycle that goes on keeps its tools.
    if (addedTo(member.directory).length === 0 || !(yield* isRunning(sessionId))) return yield* released
    yield* api.wait(sessionId).pipe(Effect.ignore, Effect.andThen(released), Effect.forkIn(scope))
  })

  const restore = Effect.fnUntraced(function* (sessionId: string) {
    const hasWork = [...members.values()].some(({ servers, hidden }) => servers.length > 0 || hidden === undefined)
    if (!hasWork && tracker.directoriesWithMcp.size === 0) return
    const session = yield* api.session(sessionId)
    // A subagent has the rules of its parent.
    if (session.parentID !== undefined) return
    const { directory } = session.location
    if (hasWork) {
      const member = memberFor(session)
      if (member.directory !== directory) yield* assign(member, directory, serversOf(member))
      else yield* Effect.andThen(updateRules(member), forAll(member.servers, connectIfLost))
    }
    const added = addedTo(directory)
    if (added.length === 0 && !tracker.directoriesWithMcp.has(directory)) return
    const hidden = hiddenFrom(sessionId, directory)
    yield* revival.revive(sessionId, directory, (name) =>
      hidden.includes(name) ? undefined : (added.find((each) => each.name === name)?.server.name ?? name),
    )
  })

  return {
    attach: (session, servers, { replace }) =>
      Effect.suspend(() => {
        const member = memberFor(session)
        const kept = replace ? [] : serversOf(member).filter(({ name }) => !servers.some((it) => it.name === name))
        return assign(member, session.location.directory, [...kept, ...servers])
      }),
    detach,
    // If OpenCode cannot be reached, the next call reports that error.
    restore: (sessionId) => Effect.ignore(restore(sessionId)),
    ownersOf: (directory, name) =>
      membersIn(directory).flatMap(({ id, servers }) => (servers.some((added) => added.name === name) ? id : [])),
    isHiddenCommand: ({ id, directory }, command) =>
      hiddenFrom(id, directory).some((name) => command.startsWith(`${namespaceOf(name)}:`)),
  }
})

const serversOf = (member: Member): ReadonlyArray<Backend.McpServer> => member.servers.map(({ server }) => server)
