/** The links of the sessions that are in use, and how each is opened in the agent, opened again after a crash, and closed. */
import { Backend, type CycleEngine } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import { AgentRefused } from "../errors.ts"
import { type CallError, failure } from "./connection.ts"
import { type Fields, fieldsOf, stringAt } from "../relay/json.ts"
import { Link, type Live } from "./link.ts"
import { decodeNote, movedTo, type Note } from "./note.ts"
import { turnsOf } from "./past.ts"
import type { Router } from "./router.ts"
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
  /** Sees to it that a running agent has the session open, with its history. */
  readonly open: (link: Link) => Effect.Effect<Live, CallError>
  /** Closes the session in the agent. The next `open` goes by the note as it is then. */
  readonly close: (link: Link) => Effect.Effect<void>
  /** Closes the session, and lets go of its link. */
  readonly forget: (link: Link) => Effect.Effect<void>
  /** The name under which the agent's sessions are stored. */
  readonly nameOf: (agent: Agent) => string
  /** Keeps the latest `authenticate` that has worked, since a new process may have to be sent it again. */
  readonly rememberLogin: (params: unknown) => void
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

/** Loading gives an agent what it needs to announce cursors. Otherwise a replay would only take time. */
const reopenMethodOf = (agent: Agent, wantsReplay: boolean): string | undefined => {
  const methods = [
    ...(agent.can("sessionCapabilities", "resume") ? ["session/resume"] : []),
    ...(agent.can("loadSession") ? ["session/load"] : []),
  ]
  return wantsReplay || agent.habits.forksAtCursors ? methods.at(-1) : methods[0]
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
  let login: unknown

  const nameOf = (agent: Agent): string => stringAt(agent.introduction, "agentInfo", "name") ?? fallbackName

  const linkFor = (session: CycleEngine.Session): Link => {
    const wake = (): void => void run(Effect.ignore(engine.wake(session.id)))
    const link = links.get(session.id) ?? new Link(session, engine.publish, wake)
    links.set(session.id, link)
    return link
  }

  const requestLoggedIn = (agent: Agent, method: string, params: Fields): Effect.Effect<Fields, CallError> =>
    agent.request(method, params).pipe(
      Effect.catchIf(
        (error) => error._tag === "AgentRefused" && error.code === loginRequired && login !== undefined,
        () => Effect.andThen(agent.request("authenticate", login), agent.request(method, params)),
      ),
      Effect.map(fieldsOf),
      Effect.timeoutOrElse({ duration: `${openingSeconds} seconds`, orElse: () => giveUp(agent, method) }),
    )

  /** An agent that hangs is ended, unless that would cost another session its turn. The next request starts it again. */
  const giveUp = (agent: Agent, method: string): Effect.Effect<never, CallError> => {
    if (![...links.values()].some((link) => link.work)) agent.kill("was ended, as it had stopped answering")
    return Effect.fail(failure(`The agent has not answered ${method} in ${openingSeconds} s.`))
  }

  const newSession = Effect.fnUntraced(function* (agent: Agent, opening: Fields) {
    const { sessionId, ...answer } = yield* requestLoggedIn(agent, "session/new", opening)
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
  })

  /** Opens the agent's copy of the conversation, and hides its replay. Gives false if the agent has no such copy. */
  const reopen = Effect.fnUntraced(function* (agent: Agent, link: Link): Effect.fn.Return<boolean, CallError> {
    const { agentSessionId: sessionId, progress } = link.note
    const method = reopenMethodOf(agent, false)
    if (sessionId === undefined || progress === "unprompted" || method === undefined) return false
    // An agent that numbers its sessions anew in each process may have given this id to another session.
    if (router.linkOf(sessionId)?.live?.agent === agent) return false
    link.replay = []
    router.add(sessionId, link)
    return yield* requestLoggedIn(agent, method, { ...link.opening, sessionId }).pipe(
      Effect.map((answer) => tie(link, { agent, sessionId }, answer)),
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

  const openNow = Effect.fnUntraced(function* (link: Link): Effect.fn.Return<Live, CallError> {
    const agent = yield* supervisor.agent
    if (link.live?.agent === agent) return link.live
    yield* closeNow(link)
    if (!(yield* reopen(agent, link))) yield* router.expecting(replace(agent, link))
    const live = { agent, sessionId: link.note.agentSessionId ?? "" }
    for (const { method, params } of link.settings.values()) {
      yield* agent.request(method, { ...params, sessionId: live.sessionId }).pipe(
        Effect.map((answer) => link.trackSettings({ ...settingOf(params), ...fieldsOf(answer) })),
        Effect.catchTag("AgentRefused", ({ message }) =>
          Effect.sync(() => link.remark(`A setting was lost. ${message}`)),
        ),
      )
    }
    return live
  })

  const close: Links["close"] = (link) => link.lock.withPermit(closeNow(link))

  return {
    nameOf,
    close,
    all: () => [...links.values()],
    find: (sessionId) => links.get(sessionId),
    rememberLogin: (params) => void (login = params),
    get: Effect.fnUntraced(function* (sessionId) {
      const known = links.get(sessionId)
      if (known) return known
      const session = yield* engine.get(sessionId)
      yield* decodeNote(sessionId, session.note)
      return linkFor(session)
    }),
    create: Effect.fnUntraced(
      function* (opening, hold) {
        const agent = yield* supervisor.agent
        const { sessionId, answer } = yield* newSession(agent, opening)
        const note = noteFor(agent, sessionId, "unprompted")
        const link = linkFor(yield* engine.add({ id: sessionId, directory: String(opening.cwd), note }))
        link.opening = opening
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
        const agent = yield* supervisor.agent
        const method = reopenMethodOf(agent, true)
        if (method === undefined || router.linkOf(sessionId)) return yield* unknown(sessionId)
        const answer = yield* requestLoggedIn(agent, method, { ...opening, sessionId }).pipe(
          Effect.catchIf(mayBeUnknown, ({ message }) => unknown(`${sessionId} (${message})`)),
        )
        const replay = router.straysOf(sessionId).filter((stray) => stray.method === "session/update")
        const turns = turnsOf(
          replay.map(({ params }) => params),
          agent.habits,
        )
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
        const opening = Effect.acquireUseRelease(
          Effect.sync(() => (link.isOpening = true)),
          () => openNow(link),
          () => Effect.sync(() => (link.isOpening = false)),
        )
        return Fiber.join(run(link.lock.withPermit(opening)))
      }),
    forget: (link) =>
      Effect.suspend(() => {
        links.delete(link.session.id)
        engine.release(link.session.id)
        return Effect.asVoid(Fiber.await(run(close(link))))
      }),
  }
})

/** What a request that changes a setting says of the session afterwards, in the form of an update. */
export const settingOf = ({ modeId, modelId }: Fields): Fields => ({ currentModeId: modeId, currentModelId: modelId })
