/** Holds the sessions that are in use. It opens each in the agent, opens it again after a crash, and closes it. */
import { Backend } from "@acp-lifetime/core"
import { ClaimSessionId } from "@acp-lifetime/core/AgentChoice"
import { type CycleEngine } from "@acp-lifetime/model"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import { Access } from "../process/access.ts"
import { AgentRefused, type CallError, failure } from "../process/connection.ts"
import { type Fields, fieldsOf, stringAt } from "@acp-lifetime/shared/json"
import { WrappedSession, type Live } from "./wrappedSession.ts"
import { closeInAgent, mayStillBeLocked } from "./closedSessions.ts"
import { modeIn, whyNotHeld } from "./levels.ts"
import { decodeNote, movedTo, type Note, type Setting } from "./note.ts"
import { Origin } from "../process/origin.ts"
import { missingTurnsOf, turnsOf, unseenPast } from "./past.ts"
import type { Router } from "./router.ts"
import { describe, isWithdrawn } from "./settingRequests.ts"
import type { Agent, Launcher } from "../process/launcher.ts"

/** The sessions as the agent has them. `opening` is always the parameters of a request that opens a session. */
export interface Registry {
  readonly all: () => ReadonlyArray<WrappedSession>
  readonly find: (sessionId: string) => WrappedSession | undefined
  /** Gets a stored session without involving the agent. */
  readonly get: (sessionId: string) => Effect.Effect<WrappedSession, Backend.BackendError>
  /** With `hold`, the agent's notifications wait for `WrappedSession.release`. */
  readonly create: (
    opening: Fields,
    hold: boolean,
    chosen?: Pick<Backend.NewSession, "title" | "allow">,
  ) => Effect.Effect<WrappedSession, CallError>
  /** Takes over a session that only the agent has stored. `hold` means the same as for `create`. */
  readonly adopt: (sessionId: string, opening: Fields, hold: boolean) => Effect.Effect<WrappedSession, CallError>
  /** Makes sure that a running agent has the session open, with its history and whatever settings it accepts. */
  readonly open: (wrapped: WrappedSession) => Effect.Effect<Live, CallError>
  /** Opens the session for the model to work in. It fails with the cause unless all that clients have set is in force. */
  readonly openForWork: (wrapped: WrappedSession) => Effect.Effect<Live, CallError>
  /** Gives a session other MCP servers and directories, which an agent takes only when it opens a session. */
  readonly changeOpening: (wrapped: WrappedSession, opening: Fields) => Effect.Effect<void>
  /** Stores the note. If that fails, the user is told. */
  readonly store: (wrapped: WrappedSession) => Effect.Effect<void>
  /** Brings the note's gateways up to date, and stores any change. */
  readonly noteGateways: (wrapped: WrappedSession) => Effect.Effect<void>
  /** Closes the session in the agent. The next `open` goes by the note as it is then. */
  readonly close: (wrapped: WrappedSession) => Effect.Effect<void>
  /** Closes the session, and removes it from the registry. */
  readonly forget: (wrapped: WrappedSession) => Effect.Effect<void>
  /** Gives the agent's id for a new session, or `undefined` if a session of another agent has that id. */
  readonly ifFree: (agentSessionId: string | undefined) => Effect.Effect<string | undefined>
  /** The name under which the agent's sessions are stored. */
  readonly nameOf: (agent: Agent) => string
  readonly access: Access
}

/** What the registry works with. `fallbackName` is for an agent that gives no name. */
export interface Parts {
  readonly engine: CycleEngine.Engine
  readonly launcher: Launcher
  readonly router: Router
  readonly fallbackName: string
}

const loginRequired = -32000
const notFound = -32002
/** Codex gives this for a session that another process has open. */
const invalidRequest = -32600
const openingSeconds = 60

/** The history here is the same for all of a user's logins to an agent, and each login has sessions of its own. */
const otherLogin =
  "The agent could not open this session. If it was made under another login or home folder, such as another " +
  "CODEX_HOME, open it from an editor that has that one."

/** Whether the agent's refusal to open a session may mean that it has no such session. */
const mayBeUnknown = (error: CallError): error is AgentRefused =>
  error._tag === "AgentRefused" && error.code !== loginRequired && error.code !== invalidRequest

const workspaceOf = ({ mcpServers = [], additionalDirectories = [] }: Fields): unknown => [
  mcpServers,
  additionalDirectories,
]

/**
 * `session/load` is preferred, because its replay has the turns that were made elsewhere, and some agents report
 * cursors only after a load.
 */
const reopenMethodOf = (agent: Agent): string | undefined => {
  if (agent.can("loadSession")) return "session/load"
  return agent.can("sessionCapabilities", "resume") ? "session/resume" : undefined
}

/** Openings and closings go on until the scope closes, even if their callers have gone. */
export const make = Effect.fnUntraced(function* ({
  engine,
  launcher,
  router,
  fallbackName,
}: Parts): Effect.fn.Return<Registry, never, Scope.Scope> {
  const run = yield* FiberSet.makeRuntime()
  const inUse = new Map<string, WrappedSession>()
  const access = new Access()

  const claim = yield* ClaimSessionId
  const ifFree: Registry["ifFree"] = (id) =>
    id === undefined || !claim ? Effect.succeed(id) : Effect.map(claim(id), (isFree) => (isFree ? id : undefined))

  const nameOf = (agent: Agent): string => stringAt(agent.introduction, "agentInfo", "name") ?? fallbackName

  const wrappedFor = (session: CycleEngine.Session): WrappedSession => {
    const startCycle = (): void => void run(Effect.ignore(engine.wake(session.id)))
    const storeNote = (): void => void run(store(wrapped))
    const wrapped: WrappedSession =
      inUse.get(session.id) ?? new WrappedSession(session, { publish: engine.publish, startCycle, storeNote })
    inUse.set(session.id, wrapped)
    return wrapped
  }

  const store: Registry["store"] = (wrapped) =>
    Effect.catch(engine.store(wrapped.session.id), ({ message }) =>
      Effect.sync(() =>
        wrapped.remark(`This session's settings could not be stored, so a restart would lose them. ${message}`),
      ),
    )

  const noteGateways: Registry["noteGateways"] = (wrapped) =>
    Effect.suspend(() => {
      const gateways = access.gatewaysAfter(wrapped.note.gateways)
      if (Equal.equals(gateways, wrapped.note.gateways ?? [])) return Effect.void
      wrapped.amend({ gateways })
      return store(wrapped)
    })

  const runningAgent = Effect.tap(launcher.agent, (agent) => access.restore(agent))

  const requestInTime = (agent: Agent, method: string, params: Fields): Effect.Effect<Fields, CallError> =>
    agent
      .request(method, params)
      .pipe(
        Effect.map(fieldsOf),
        Effect.timeoutOrElse({ duration: `${openingSeconds} seconds`, orElse: () => giveUp(agent, method) }),
      )

  /** Ends an agent that hangs, unless another session is at work. The next request starts the agent again. */
  const giveUp = (agent: Agent, method: string): Effect.Effect<never, CallError> => {
    if (![...inUse.values()].some((wrapped) => wrapped.work)) agent.kill("was ended, as it had stopped answering")
    return Effect.fail(failure(`The agent has not answered ${method} in ${openingSeconds} s.`))
  }

  const newSession = Effect.fnUntraced(function* (agent: Agent, opening: Fields) {
    const { sessionId, ...answer } = yield* requestInTime(agent, "session/new", opening)
    if (typeof sessionId !== "string") return yield* failure("The agent's answer to session/new has no sessionId.")
    return { sessionId, answer }
  })

  const markOpen = (wrapped: WrappedSession, live: Live, answer: Fields): Live => {
    wrapped.opened(live, answer)
    router.add(live.sessionId, wrapped)
    return live
  }

  const noteFor = (agent: Agent, agentSessionId: string, progress: Note["progress"]): Note => ({
    version: 1,
    agent: nameOf(agent),
    agentSessionId,
    formerIds: [],
    progress,
    gateways: access.gatewaysAfter(),
  })

  const addMissingTurns = (wrapped: WrappedSession, turns: ReadonlyArray<CycleEngine.PastTurn>): Effect.Effect<void> =>
    turns.length === 0
      ? Effect.void
      : Effect.catch(engine.append(wrapped.session.id, turns), () =>
          Effect.sync(() =>
            wrapped.remark(
              "This session has turns that were made elsewhere. The model sees them, but they are not shown here.",
            ),
          ),
        )

  /**
   * Opens the agent's copy of the conversation, or gives `undefined` if it has none. The replay is not shown, but any turns at
   * its end that were made without this backend are added to the history.
   */
  const reopen = Effect.fnUntraced(function* (
    wrapped: WrappedSession,
    { agent, lacksAccess }: Omit<Live, "sessionId">,
  ): Effect.fn.Return<Live | undefined, CallError> {
    const { agentSessionId: sessionId, progress } = wrapped.note
    const method = reopenMethodOf(agent)
    if (sessionId === undefined || progress === "unprompted" || method === undefined) return undefined
    // An agent that numbers its sessions anew in each process may have given this id to another session.
    if (router.wrappedOf(sessionId)?.live?.agent === agent) return undefined
    return yield* wrapped.whileReplaying((replay) => {
      router.add(sessionId, wrapped)
      return requestInTime(agent, method, { ...wrapped.opening, sessionId }).pipe(
        Effect.map((answer) => markOpen(wrapped, { agent, sessionId, lacksAccess }, answer)),
        Effect.tap(() => addMissingTurns(wrapped, missingTurnsOf(wrapped.session, replay, agent.habits, sessionId))),
        Effect.catchIf(
          (error) => mayBeUnknown(error) && (error.code === notFound || progress === "prompted"),
          () => Effect.undefined,
        ),
        Effect.catchIf(mayBeUnknown, ({ code, message, data }) =>
          Effect.fail(new AgentRefused({ code, data, message: `${message}. ${otherLogin}` })),
        ),
      )
    })
  })

  /** Like `reopen`. If a process that has closed the session has yet to unlock it, the conversation goes on in a fork. */
  const reopenOrFork = Effect.fnUntraced(function* (wrapped: WrappedSession, target: Omit<Live, "sessionId">) {
    const { agent } = target
    const sessionId = wrapped.note.agentSessionId
    const mayFork = sessionId !== undefined && mayStillBeLocked(sessionId) && agent.can("sessionCapabilities", "fork")
    const inFork = Effect.gen(function* () {
      router.remove(wrapped)
      const answer = yield* requestInTime(agent, "session/fork", {
        sessionId,
        cwd: wrapped.opening.cwd,
        mcpServers: [],
      })
      const forkId = stringAt(answer, "sessionId")
      if (forkId === undefined) return yield* failure("The agent's answer to session/fork has no sessionId.")
      yield* closeInAgent(agent, forkId)
      wrapped.amend(movedTo(wrapped.note, forkId))
      yield* store(wrapped)
      return yield* reopen(wrapped, target)
    })
    return yield* Effect.catchIf(
      reopen(wrapped, target),
      (error) => mayFork && error._tag === "AgentRefused" && error.code === invalidRequest,
      () => inFork,
    )
  })

  /** Continues the conversation in a new session of the agent's. */
  const replace = Effect.fnUntraced(function* (
    wrapped: WrappedSession,
    { agent, lacksAccess }: Omit<Live, "sessionId">,
  ) {
    const { sessionId, answer } = yield* newSession(agent, wrapped.opening)
    const hasLostHistory = wrapped.note.progress !== "unprompted"
    wrapped.amend({ ...movedTo(wrapped.note, sessionId), progress: "unprompted" })
    router.remove(wrapped)
    const live = markOpen(wrapped, { agent, sessionId, lacksAccess }, answer)
    if (hasLostHistory) {
      wrapped.amend({ needsRetelling: true })
      wrapped.remark("The agent could not take this session up again, so the model is retold its messages as text.")
    }
    return live
  })

  const closeNow = Effect.fnUntraced(function* (wrapped: WrappedSession) {
    const { live } = wrapped
    wrapped.closed()
    router.remove(wrapped)
    if (live) yield* closeInAgent(live.agent, live.sessionId)
  })

  /** Sends the pending settings, and gives the agent's first refusal if there is one. */
  const sendSettings = Effect.fnUntraced(function* (wrapped: WrappedSession, { agent, sessionId }: Live) {
    const refusals: Array<{ readonly setting: Setting; readonly message: string }> = []
    for (const setting of wrapped.settings.pending) {
      yield* requestInTime(agent, setting.method, { ...setting.params, sessionId }).pipe(
        Effect.map((answer) => wrapped.settings.accepted(setting, answer)),
        Effect.catchTag("AgentRefused", ({ message }) => Effect.sync(() => refusals.push({ setting, message }))),
      )
    }
    return refusals.at(0)
  })

  const openNow = Effect.fnUntraced(function* (wrapped: WrappedSession): Effect.fn.Return<Live, CallError> {
    const agent = yield* runningAgent
    if (wrapped.live?.agent === agent) return wrapped.live
    yield* closeNow(wrapped)
    wrapped.settings.markAllPending()
    const target = { agent, lacksAccess: access.obstacle(agent, wrapped.note.gateways) !== undefined }
    const live = (yield* reopenOrFork(wrapped, target)) ?? (yield* router.expecting(replace(wrapped, target)))
    // A refusal does not keep the session from opening, because the user needs it open to choose another value.
    yield* sendSettings(wrapped, live)
    return live
  })

  const openForWorkNow = Effect.fnUntraced(function* (wrapped: WrappedSession): Effect.fn.Return<Live, CallError> {
    const agent = yield* launcher.agent
    yield* access.restore(agent, { retry: true })
    const obstacle = access.obstacle(agent, wrapped.note.gateways)
    if (obstacle !== undefined) return yield* failure(obstacle)
    if (wrapped.live?.lacksAccess) yield* closeNow(wrapped)
    const live = yield* openNow(wrapped)
    // The process has been replaced meanwhile, and the new one has refused the login or a provider.
    if (live.lacksAccess) return yield* openForWorkNow(wrapped)
    yield* noteGateways(wrapped)
    const refusal = yield* sendSettings(wrapped, live)
    if (!refusal) {
      const unheld = whyNotHeld(wrapped.session.info.allow, agent.habits, modeIn(wrapped.settings.reported))
      return unheld === undefined ? live : yield* failure(unheld)
    }
    const { setting, message } = refusal
    const cause = `The ${describe(setting, wrapped.settings.reported)} could not be set again, so nothing was sent to the model.`
    if (!isWithdrawn(setting, wrapped.settings.reported))
      return yield* failure(`${cause} Choose it again, or another. ${message}`)
    wrapped.settings.drop([setting])
    return yield* failure(`${cause} The agent no longer has that option. Send your message again to go on without it.`)
  })

  /** Runs an opening after any earlier one. It goes on even if its caller is interrupted. */
  const asOpening = (
    wrapped: WrappedSession,
    opening: Effect.Effect<Live, CallError>,
  ): Effect.Effect<Live, CallError> =>
    Origin.use(({ caller }) =>
      Fiber.join(
        run(Effect.provideService(wrapped.whileOpening(opening), Origin, { caller, opening: wrapped.session.id })),
      ),
    )

  const close: Registry["close"] = (wrapped) => wrapped.whileClosing(closeNow(wrapped))

  return {
    access,
    ifFree,
    nameOf,
    close,
    store,
    noteGateways,
    all: () => [...inUse.values()],
    find: (sessionId) => inUse.get(sessionId),
    get: Effect.fnUntraced(function* (sessionId) {
      const known = inUse.get(sessionId)
      if (known) return known
      const session = yield* engine.get(sessionId)
      yield* decodeNote(sessionId, session.note)
      return wrappedFor(session)
    }),
    create: Effect.fnUntraced(
      function* (opening, hold, chosen = {}) {
        const agent = yield* runningAgent
        const { sessionId, answer } = yield* newSession(agent, opening)
        const note = { ...noteFor(agent, sessionId, "unprompted"), ...(chosen.title && { hasOwnTitle: true }) }
        const wrapped = wrappedFor(
          yield* engine.add({ ...chosen, id: yield* ifFree(sessionId), directory: String(opening.cwd), note }),
        )
        wrapped.openWith(opening)
        if (hold) wrapped.hold()
        markOpen(wrapped, { agent, sessionId, lacksAccess: access.obstacle(agent) !== undefined }, answer)
        return wrapped
      },
      (effect) => router.expecting(effect),
    ),
    adopt: Effect.fnUntraced(
      function* (sessionId, opening, hold) {
        const unknown = (why: string) =>
          new AgentRefused({ code: notFound, message: `Session not found: ${why}`, data: { sessionId } })
        const agent = yield* runningAgent
        const method = reopenMethodOf(agent)
        if (method === undefined || router.wrappedOf(sessionId)) return yield* unknown(sessionId)
        const answer = yield* requestInTime(agent, method, { ...opening, sessionId }).pipe(
          Effect.catchIf(mayBeUnknown, ({ message }) => unknown(`${sessionId} (${message})`)),
        )
        const replay = router.straysOf(sessionId).filter((stray) => stray.method === "session/update")
        const updates = replay.map(({ params }) => params)
        const turns = method === "session/load" ? turnsOf(updates, agent.habits, sessionId) : [unseenPast(sessionId)]
        const note = noteFor(agent, sessionId, "answered")
        const session = yield* engine.add({ id: sessionId, directory: String(opening.cwd), note }, turns)
        if (session.id !== sessionId) {
          yield* engine.backend.remove(session.id)
          return yield* new Backend.BackendError({
            reason: "busy",
            message: "The session could not be stored under its id.",
          })
        }
        const wrapped = wrappedFor(session)
        wrapped.openWith(opening)
        if (hold) wrapped.hold()
        const live = { agent, sessionId, lacksAccess: access.obstacle(agent) !== undefined }
        // The router now hands over the replay, which is in the history already.
        yield* wrapped.whileReplaying(() => Effect.sync(() => markOpen(wrapped, live, answer)))
        return wrapped
      },
      (effect) => router.expecting(effect),
    ),
    open: (wrapped) =>
      Effect.suspend(() => (wrapped.ready ? Effect.succeed(wrapped.ready) : asOpening(wrapped, openNow(wrapped)))),
    changeOpening: (wrapped, opening) =>
      Effect.suspend(() => {
        const isSame = Equal.equals(workspaceOf(wrapped.opening), workspaceOf(opening))
        if (wrapped.live && (wrapped.session.isRunning || wrapped.note.goal === "set")) return Effect.void
        // An agent may know a session by the spelling of its directory.
        wrapped.openWith({ mcpServers: [], ...opening, cwd: wrapped.session.info.directory })
        return isSame ? Effect.void : close(wrapped)
      }),
    openForWork: (wrapped) => asOpening(wrapped, openForWorkNow(wrapped)),
    forget: (wrapped) =>
      Effect.suspend(() => {
        inUse.delete(wrapped.session.id)
        engine.release(wrapped.session.id)
        return Effect.asVoid(Fiber.await(run(close(wrapped))))
      }),
  }
})
