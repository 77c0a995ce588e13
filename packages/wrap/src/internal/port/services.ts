/** The backend as the services of the port. */
import { Backend, Content } from "@acp-lifetime/core"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { commandLine } from "@acp-lifetime/acp/Frames"
import { asBackendError } from "../process/connection.ts"
import { knownCommands, stopOwnWork } from "../turns/goal.ts"
import * as History from "./agentHistory.ts"
import { at, type Fields, listOf, numberAt, stringAt } from "@acp-lifetime/shared/json"
import { needsAsking, noAskingMode } from "../sessions/levels.ts"
import { listSessions, timeOf } from "../sessions/list.ts"
import { decodeNote } from "../sessions/note.ts"
import * as Options from "./options.ts"
import type { Parts } from "../parts.ts"
import { whyUncounted } from "../turns/spending.ts"

/** The services that the backend's layers provide. */
export type Services =
  | Backend.Backend
  | Backend.BackendCommands
  | Backend.BackendHistory
  | Backend.BackendOptions
  | Backend.BackendSessions
  | Backend.BackendUsage
  | Backend.BackendWorkspace

/** An agent lists its commands some time after it has opened a session, or never. */
const commandsDeadline = "3 seconds"

const isNotFound = ({ reason }: Backend.BackendError): boolean => reason === "not-found"

const pairsOf = (record: Readonly<Record<string, string>>): ReadonlyArray<Fields> =>
  Object.entries(record).map(([name, value]) => ({ name, value }))

const serverOf = (server: Backend.McpServer): Fields =>
  server._tag === "Stdio"
    ? { name: server.name, command: server.command, args: server.args, env: pairsOf(server.env) }
    : { type: "http", name: server.name, url: server.url, headers: pairsOf(server.headers) }

/** `outlivesClients` says that a session's work goes on when its last client has left. */
export const make = (parts: Parts, outlivesClients: boolean): Context.Context<Services> => {
  const { engine, launcher, registry, scope } = parts
  const inner = engine.backend
  const running = Effect.mapError(launcher.agent, asBackendError)
  const { history, commitStaged } = History.make(engine, registry, Effect.map(running, parts.abilities))
  /**
   * The directories of the sessions that have been listed. A session that only the agent has stored is adopted at its
   * first use.
   */
  const listedDirectories = new Map<string, string>()

  const adoptIfListed = (sessionId: string, error: Backend.BackendError) => {
    const cwd = listedDirectories.get(sessionId)
    if (cwd === undefined) return Effect.fail(error)
    return Effect.mapError(registry.adopt(sessionId, { cwd, mcpServers: [] }, false), asBackendError)
  }

  const settings = Options.make(parts)

  /** The mode is set even if the agent starts in it, because only a stored setting is made again after a restart. */
  const makeAsk = Effect.fnUntraced(function* (session: Backend.SessionInfo) {
    const { habits } = yield* running
    const [mode] = habits.askingModes ?? []
    const option = (yield* settings.get(session)).find(({ category }) => category === "mode")
    if (mode !== undefined && option) return yield* Effect.asVoid(settings.set(session, option.id, mode))
    const message = noAskingMode(session.allow)
    return yield* new Backend.BackendError({ reason: "invalid", message })
  })

  const backend: Backend.Backend["Service"] = {
    ...inner,
    create: Effect.fnUntraced(function* ({ directory, title, allow }) {
      const opening = { cwd: directory, mcpServers: [] }
      const { info } = (yield* Effect.mapError(registry.create(opening, false, { title, allow }), asBackendError))
        .session
      if (needsAsking(allow)) yield* Effect.onError(makeAsk(info), () => Effect.ignore(backend.remove(info.id)))
      return info
    }),
    snapshot: Effect.fnUntraced(function* (sessionId, options) {
      yield* Effect.catchIf(engine.outline(sessionId), isNotFound, (error) => adoptIfListed(sessionId, error))
      const snapshot = yield* inner.snapshot(sessionId, options)
      const additional = registry.find(sessionId)?.opening.additionalDirectories
      if (!Array.isArray(additional)) return snapshot
      return { ...snapshot, session: { ...snapshot.session, additionalDirectories: additional.map(String) } }
    }),
    admit: Effect.fnUntraced(function* (admission) {
      const wrapped = yield* registry.get(admission.sessionId)
      yield* commitStaged(wrapped)
      wrapped.expectInput(admission)
      yield* inner.admit(admission)
      wrapped.work?.onInput()
    }),
    interrupt: (sessionId, options) =>
      Effect.suspend(() => {
        const wrapped = registry.find(sessionId)
        // The cycle that this output waits for is being called off.
        if (wrapped?.hasUnpromptedOutput) {
          wrapped.cancel()
          wrapped.handOver(undefined)
        }
        return inner.interrupt(sessionId, options)
      }),
    remove: Effect.fnUntraced(function* (sessionId) {
      const stored = yield* Effect.catchIf(engine.outline(sessionId), isNotFound, () => Effect.undefined)
      const storedNote = stored && (yield* decodeNote(sessionId, stored.note))
      yield* inner.remove(sessionId)
      listedDirectories.delete(sessionId)
      const wrapped = registry.find(sessionId)
      if (wrapped) yield* registry.forget(wrapped)
      const agent = yield* running
      if (!agent.can("sessionCapabilities", "delete")) return
      const note = wrapped?.note ?? storedNote
      const ids = note ? [note.agentSessionId ?? [], note.formerIds].flat() : [sessionId]
      // Agents have no common error for a session that they never stored.
      for (const id of new Set(ids))
        yield* Effect.ignore(agent.request("session/delete", { sessionId: id }), { log: "Debug" })
    }),
  }

  const commands: Backend.BackendCommands["Service"] = {
    list: Effect.fnUntraced(function* ({ id }) {
      const wrapped = yield* registry.get(id)
      yield* Effect.mapError(registry.open(wrapped), asBackendError)
      yield* wrapped.awaitCommands(commandsDeadline)
      return knownCommands(launcher.latest(), wrapped)
    }),
    announced: ({ id }) => knownCommands(launcher.latest(), registry.find(id)),
    run: Effect.fnUntraced(function* (session, { name, text, attachments, turnId }) {
      if (!(yield* commands.list(session)).some((command) => command.name === name || command.alias === name)) {
        return yield* new Backend.BackendError({ reason: "not-found", message: `The agent has no command /${name}.` })
      }
      const command = { name, text }
      const content = [...Content.from(commandLine(command)), ...attachments]
      yield* backend.admit({
        sessionId: session.id,
        inputId: inner.inputId(session.id, turnId),
        turnId,
        content,
        command,
      })
    }),
    announce: Effect.fnUntraced(function* ({ id }) {
      const wrapped = registry.find(id)
      if (wrapped) yield* stopOwnWork(wrapped, scope)
      return { heard: true }
    }),
  }

  const sessions: Backend.BackendSessions["Service"] = {
    list: Effect.fnUntraced(function* ({ directory, cursor }) {
      const page = yield* Effect.mapError(listSessions(parts, { cwd: directory, cursor }), asBackendError)
      const found = listOf(page.sessions).map((each) => ({
        id: String(each.sessionId),
        directory: String(each.cwd),
        title: stringAt(each, "title"),
        updatedAt: timeOf(each),
      }))
      for (const each of found) listedDirectories.set(each.id, each.directory)
      return { sessions: found, cursor: stringAt(page, "nextCursor") }
    }),
  }

  const usage: Backend.BackendUsage["Service"] = {
    read: ({ id }) =>
      Effect.map(engine.outline(id), ({ note }) => ({
        contextSize: registry.find(id)?.contextSize,
        cost: numberAt(note, "cost", "total"),
        priced: !!at(note, "cost"),
      })),
    whyUncounted: (_, unit) => Effect.sync(() => whyUncounted(launcher.latest()?.habits, unit)),
  }

  const workspace: Backend.BackendWorkspace["Service"] = {
    attach: Effect.fnUntraced(function* ({ id }, { mcpServers, additionalDirectories, replaceServers }) {
      const wrapped = yield* registry.get(id)
      const isReplaced = ({ name }: Fields): boolean =>
        !!replaceServers || mcpServers.some((each) => each.name === name)
      const servers = [
        ...listOf(wrapped.opening.mcpServers).filter((each) => !isReplaced(each)),
        ...mcpServers.map(serverOf),
      ]
      yield* registry.changeOpening(wrapped, {
        mcpServers: servers,
        ...(additionalDirectories.length > 0 && { additionalDirectories }),
      })
    }),
    detach: (sessionId) =>
      Effect.suspend(() => {
        const wrapped = registry.find(sessionId)
        // Closing a session between two cycles of a goal would leave that goal to run unseen.
        const isAtWork = wrapped?.session.isRunning || (outlivesClients && wrapped?.note.goal === "set")
        if (!wrapped) return Effect.sync(() => parts.engine.release(sessionId))
        if (isAtWork) return Effect.void
        return Effect.asVoid(Effect.forkIn(registry.forget(wrapped), scope, { startImmediately: true }))
      }),
  }

  return Context.make(Backend.Backend, backend).pipe(
    Context.add(Backend.BackendCommands, commands),
    Context.add(Backend.BackendHistory, { ...history, abilities: parts.abilities }),
    Context.add(Backend.BackendOptions, settings),
    Context.add(Backend.BackendSessions, sessions),
    Context.add(Backend.BackendUsage, usage),
    Context.add(Backend.BackendWorkspace, workspace),
  )
}
