/** The links of the sessions that are in use, and how each is opened in the agent, opened again after a crash, and closed. */
import { Backend } from "@acp-lifetime/core"
import { type CycleEngine } from "@acp-lifetime/model"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import { AgentRefused } from "@acp-lifetime/acp/internal/connection/errors"
import { Access } from "./access.ts"
import { type CallError, failure } from "./connection.ts"
import { type Fields, fieldsOf, stringAt } from "@acp-lifetime/shared/json"
import { Link, type Live } from "./link.ts"
import { decodeNote, movedTo, type Note, type Setting } from "./note.ts"
import { Origin } from "./origin.ts"
import { missingTurnsOf, turnsOf, unseenPast } from "./past.ts"
import type { Router } from "./router.ts"
import { describe, isWithdrawn, stateAfter } from "./settings.ts"
import type { Agent, Supervisor } from "./supervisor.ts"

/** The sessions as the agent has them. `opening` is always the parameters of a request that opens a session. */
export interface Links {
  readonly all: () => ReadonlyArray<Link>
  readonly find: (sessionId: string) => Link | undefined
  /** The link of a stored session. It does not involve the agent. */
  readonly get: (sessionId: string) => Effect.Effect<Link, Backend.BackendError>
  /** With `hold`, the agent's notifications wait for `Link.release`. */
  readonly create: (opening: Fields, hold: boolean) => Effect.Effect<Link, CallError>
  /** Takes over a session that only the agent has stored. Its notifications wait as for `create`. */
  readonly adopt: (sessionId: string, opening: Fields, hold: boolean) => Effect.Effect<Link, CallError>
  /** Sees to it that a running agent has the session open, with its history and whatever settings it accepts. */
  readonly open: (link: Link) => Effect.Effect<Live, CallError>
  /** Opens the session for the model to work in. It fails with the cause unless all that clients have set is in force. */
  readonly openForWork: (link: Link) => Effect.Effect<Live, CallError>
  /** Stores the note. If that fails, the user is told. */
  readonly store: (link: Link) => Effect.Effect<void>
  /** Brings the note's gateways up to date, and stores any change. */
  readonly noteGateways: (link: Link) => Effect.Effect<void>
  /** Closes the session in the agent. The next `open` goes by the note as it is then. */
  readonly close: (link: Link) => Effect.Effect<void>
  /** Closes the session, and lets go of its link. */
  readonly forget: (link: Link) => Effect.Effect<void>
  /** The name under which the agent's sessions are stored. */
  readonly nameOf: (agent: Agent) => string
  readonly access: Access
}

/** What the links work with. `fallbackName` is for an agent that gives no name. */
export interface Parts {
  readonly engine: CycleEngine.Engine
  readonly supervisor: Supervisor
  readonly router: Router
  readonly fallbackName: string
}

const loginRequired = -32000
const notFound = -32002
/** Codex gives this for a session that another process has open. */
const invalidRequest = -32600
const closeDeadline = "2 seconds"
const openingSeconds = 60

/** Whether the agent's refusal to open a session may mean that it has no such session. */
const mayBeUnknown = (error: CallError): error is AgentRefused =>
  error._tag === "AgentRefused" && error.code !== loginRequired && error.code !== invalidRequest

/** A load is preferred. Its replay has the turns that were made elsewhere, and some agents announce cursors only after it. */
const reopenMethodOf = (agent: Agent): string | undefined => {
  if (agent.can("loadSession")) return "session/load"
  return agent.can("sessionCapabilities", "resume") ? "session/resume" : undefined
}

/** Openings and closings go on until the scope closes, even if their callers have gone. */
export const make = Effect.fnUntraced(function* ({
  engine,
  supervisor,
  router,
  fallbackName,
}: Parts): Effect.fn.Return<Links, never, Scope.Scope> {
  const run = yield* FiberSet.makeRuntime()
  const links = new Map<string, Link>()
  const access = new Access()

  const nameOf = (agent: Agent): string => stringAt(agent.introduction, "agentInfo", "name") ?? fallbackName

  const linkFor = (session: CycleEngine.Session): Link => {
    const wake = (): void => void run(Effect.ignore(engine.wake(session.id)))
    const storeNote = (): void => void run(store(link))
    const link: Link = links.get(session.id) ?? new Link(session, engine.publish, wake, storeNote)
    links.set(session.id, link)
    return link
  }

  const store: Links["store"] = (link) =>
    Effect.catch(engine.store(link.session.id), ({ message }) =>
      Effect.sync(() =>
        link.remark(`This session's settings could not be stored, so a restart would lose them. ${message}`),
      ),
    )

  const noteGateways: Links["noteGateways"] = (link) =>
    Effect.suspend(() => {
      const gateways = access.gatewaysAfter(link.note.gateways)
      if (Equal.equals(gateways, link.note.gateways ?? [])) return Effect.void
      link.amend({ gateways })
      return store(link)
    })

  const runningAgent = Effect.tap(supervisor.agent, (agent) => access.restore(agent))

  const requestInTime = (agent: Agent, method: string, params: Fields): Effect.Effect<Fields, CallError> =>
    agent
      .request(method, params)
      .pipe(
        Effect.map(fieldsOf),
        Effect.timeoutOrElse({ duration: `${openingSeconds} seconds`, orElse: () => giveUp(agent, method) }),
      )

  /** An agent that hangs is ended, unless that would cost another session its turn. The next request starts it again. */
  const giveUp = (agent: Agent, method: string): Effect.Effect<never, CallError> => {
    if (![...links.values()].some((link) => link.work)) agent.kill("was ended, as it had stopped answering")
    return Effect.fail(failure(`The agent has not answered ${method} in ${openingSeconds} s.`))
  }

  const newSession = Effect.fnUntraced(function* (agent: Agent, opening: Fields) {
    const { sessionId, ...answer } = yield* requestInTime(agent, "session/new", opening)
    if (typeof sessionId !== "string") return yield* failure("The agent's answer to session/new has no sessionId.")
    return { sessionId, answer }
  })

  const tie = (link: Link, live: Live, answer: Fields): void => {
    link.live = live
    link.answer = answer
    router.add(live.sessionId, link)
  }

  const noteFor = (agent: Agent, agentSessionId: string, progress: Note["progress"]): Note => ({
    version: 1,
    agent: nameOf(agent),
    agentSessionId,
    formerIds: [],
    progress,
    gateways: access.gatewaysAfter(),
  })

  const addMissingTurns = (link: Link, turns: ReadonlyArray<CycleEngine.PastTurn>): Effect.Effect<void> =>
    turns.length === 0
      ? Effect.void
      : Effect.catch(engine.append(link.session.id, turns), () =>
          Effect.sync(() =>
            link.remark(
              "This session has turns that were made elsewhere. The model sees them, but they are not shown here.",
            ),
          ),
        )

  /**
   * Opens the agent's copy of the conversation, or gives false if it has none. The replay is not shown, but any turns at
   * its end that were made without this backend are added to the history.
   */
  const reopen = Effect.fnUntraced(function* (agent: Agent, link: Link): Effect.fn.Return<boolean, CallError> {
    const { agentSessionId: sessionId, progress } = link.note
    const method = reopenMethodOf(agent)
    if (sessionId === undefined || progress === "unprompted" || method === undefined) return false
    // An agent that numbers its sessions anew in each process may have given this id to another session.
    if (router.linkOf(sessionId)?.live?.agent === agent) return false
    const replay: Array<Fields> = []
    link.replay = replay
    router.add(sessionId, link)
    return yield* requestInTime(agent, method, { ...link.opening, sessionId }).pipe(
      Effect.map((answer) => tie(link, { agent, sessionId }, answer)),
      Effect.tap(() => addMissingTurns(link, missingTurnsOf(link.session, replay, agent.habits, sessionId))),
      Effect.as(true),
      Effect.catchIf(
        (error) => mayBeUnknown(error) && (error.code === notFound || progress === "prompted"),
        () => Effect.succeed(false),
      ),
      Effect.ensuring(Effect.sync(() => (link.replay = undefined))),
    )
  })

  const replace = Effect.fnUntraced(function* (agent: Agent, link: Link) {
    const { sessionId, answer } = yield* newSession(agent, link.opening)
    const hasLostHistory = link.note.progress !== "unprompted"
    link.amend({ ...movedTo(link.note, sessionId), progress: "unprompted" })
    router.remove(link)
    tie(link, { agent, sessionId }, answer)
    if (!hasLostHistory) return
    link.amend({ needsRetelling: true })
    link.remark("The agent could not take this session up again, so the model is retold its messages as text.")
  })

  const closeNow = Effect.fnUntraced(function* (link: Link) {
    const { live } = link
    link.live = undefined
    router.remove(link)
    if (!live?.agent.isAlive() || !live.agent.can("sessionCapabilities", "close")) return
    yield* Effect.ignore(
      Effect.timeout(live.agent.request("session/close", { sessionId: live.sessionId }), closeDeadline),
    )
  })

  /** Sends the pending settings, and gives the agent's first refusal if there is one. */
  const sendSettings = Effect.fnUntraced(function* (link: Link, { agent, sessionId }: Live) {
    const refusals: Array<{ readonly setting: Setting; readonly message: string }> = []
    for (const setting of link.pendingSettings) {
      yield* requestInTime(agent, setting.method, { ...setting.params, sessionId }).pipe(
        Effect.map((answer) => {
          link.pendingSettings = link.pendingSettings.filter((each) => each !== setting)
          link.trackSettings({ ...stateAfter(setting), ...answer })
        }),
        Effect.catchTag("AgentRefused", ({ message }) => Effect.sync(() => refusals.push({ setting, message }))),
      )
    }
    return refusals.at(0)
  })

  const openNow = Effect.fnUntraced(function* (link: Link): Effect.fn.Return<Live, CallError> {
    const agent = yield* runningAgent
    if (link.live?.agent === agent) return link.live
    yield* closeNow(link)
    link.pendingSettings = link.note.settings ?? []
    link.lacksAccess = access.obstacle(agent, link.note.gateways) !== undefined
    if (!(yield* reopen(agent, link))) yield* router.expecting(replace(agent, link))
    const live = { agent, sessionId: link.note.agentSessionId ?? "" }
    // A refusal does not keep the session from opening, because the user needs it open to choose another value.
    yield* sendSettings(link, live)
    return live
  })

  const openForWorkNow = Effect.fnUntraced(function* (link: Link): Effect.fn.Return<Live, CallError> {
    const agent = yield* supervisor.agent
    yield* access.restore(agent, { retry: true })
    const obstacle = access.obstacle(agent, link.note.gateways)
    if (obstacle !== undefined) return yield* failure(obstacle)
    if (link.lacksAccess) yield* closeNow(link)
    const live = yield* openNow(link)
    // The process has been replaced meanwhile, and the new one has refused the login or a provider.
    if (link.lacksAccess) return yield* openForWorkNow(link)
    yield* noteGateways(link)
    const refusal = yield* sendSettings(link, live)
    if (!refusal) return live
    const { setting, message } = refusal
    const cause = `The ${describe(setting, link.answer)} could not be set again, so nothing was sent to the model.`
    if (!isWithdrawn(setting, link.answer)) return yield* failure(`${cause} Choose it again, or another. ${message}`)
    link.dropSettings([setting])
    return yield* failure(`${cause} The agent no longer has that option. Send your message again to go on without it.`)
  })

  /** Runs an opening in its turn. It goes on even if its caller is interrupted. */
  const asOpening = (link: Link, opening: Effect.Effect<Live, CallError>): Effect.Effect<Live, CallError> => {
    const marked = Effect.acquireUseRelease(
      Effect.sync(() => (link.isOpening = true)),
      () => opening,
      () => Effect.sync(() => (link.isOpening = false)),
    )
    return Origin.use(({ caller }) =>
      Fiber.join(
        run(Effect.provideService(link.lock.withPermit(marked), Origin, { caller, opening: link.session.id })),
      ),
    )
  }

  const close: Links["close"] = (link) => link.lock.withPermit(closeNow(link))

  return {
    access,
    nameOf,
    close,
    store,
    noteGateways,
    all: () => [...links.values()],
    find: (sessionId) => links.get(sessionId),
    get: Effect.fnUntraced(function* (sessionId) {
      const known = links.get(sessionId)
      if (known) return known
      const session = yield* engine.get(sessionId)
      yield* decodeNote(sessionId, session.note)
      return linkFor(session)
    }),
    create: Effect.fnUntraced(
      function* (opening, hold) {
        const agent = yield* runningAgent
        const { sessionId, answer } = yield* newSession(agent, opening)
        const note = noteFor(agent, sessionId, "unprompted")
        const link = linkFor(yield* engine.add({ id: sessionId, directory: String(opening.cwd), note }))
        link.opening = opening
        link.lacksAccess = access.obstacle(agent) !== undefined
        if (hold) link.hold()
        tie(link, { agent, sessionId }, answer)
        return link
      },
      (effect) => router.expecting(effect),
    ),
    adopt: Effect.fnUntraced(
      function* (sessionId, opening, hold) {
        const unknown = (why: string) =>
          new AgentRefused({ code: notFound, message: `Session not found: ${why}`, data: { sessionId } })
        const agent = yield* runningAgent
        const method = reopenMethodOf(agent)
        if (method === undefined || router.linkOf(sessionId)) return yield* unknown(sessionId)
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
        const link = linkFor(session)
        link.opening = opening
        link.lacksAccess = access.obstacle(agent) !== undefined
        if (hold) link.hold()
        link.replay = []
        tie(link, { agent, sessionId }, answer)
        link.replay = undefined
        return link
      },
      (effect) => router.expecting(effect),
    ),
    open: (link) =>
      Effect.suspend(() => {
        const isReady = link.live?.agent.isAlive() && !link.isOpening
        if (link.live && isReady) return Effect.succeed(link.live)
        return asOpening(link, openNow(link))
      }),
    openForWork: (link) => asOpening(link, openForWorkNow(link)),
    forget: (link) =>
      Effect.suspend(() => {
        links.delete(link.session.id)
        engine.release(link.session.id)
        return Effect.asVoid(Fiber.await(run(close(link))))
      }),
  }
})
