/** The sessions of one connection: opening, finding and releasing them. */
import { type Backend, Journal, Sessions as CoreSessions } from "@acp-lifetime/core"
import { Groups } from "@acp-lifetime/shared/groups"
import { makeKeyedLock } from "@acp-lifetime/shared/keyedLock"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { editorOf } from "../editors/editors.ts"
import { type AgentError, InvalidParams, sessionNotFound, type SessionNotFound } from "./errors.ts"
import { checkOwner } from "./movedSessions.ts"
import type { Options } from "./agentOptions.ts"
import type { Peer, Services } from "./services.ts"
import * as Session from "../session/openSession.ts"
import type { Workspace } from "./workspace.ts"

/** The answer to a request that opens a session, and what to do once it has been sent. */
export interface Opened {
  readonly response: { configOptions?: Array<Acp.SessionConfigOption> }
  readonly afterwards: () => void
}

/** The sessions that a client has open, by their ids. */
export interface Sessions {
  readonly find: (sessionId: string) => Session.OpenSession | undefined
  readonly get: (sessionId: string) => Effect.Effect<Session.OpenSession, SessionNotFound | InvalidParams>
  /** Fails for a subagent's session, if the client knows of subagents. ACP lets such a client only watch them. */
  readonly refuseChild: (sessionId: string) => Effect.Effect<void, InvalidParams>
  /** Opens a stored session, or brings an open one up to date. With `history` the client is sent all of it. */
  readonly open: (sessionId: string, workspace: Workspace, history: boolean) => Effect.Effect<Opened, AgentError>
  /** Opens a session that was just made, and deletes it if that fails, since the client never learns its id. */
  readonly adopt: (session: Backend.SessionInfo, workspace: Workspace) => Effect.Effect<Opened, AgentError>
  readonly close: (sessionId: string) => Effect.Effect<void, InvalidParams>
  readonly remove: (sessionId: string) => Effect.Effect<void, Backend.BackendError | InvalidParams>
  /** Records a prompt as unanswered, until its response has been written. */
  readonly notePrompt: (sessionId: string, requestId: Acp.RequestId) => void
  /**
   * Waits until the client has been sent the end of the work, and each prompt's response, in every session that has no
   * work left.
   */
  readonly awaitDueAnswers: Effect.Effect<void>
}

/** Closing the scope releases every session, as a disconnect. */
export const make = Effect.fnUntraced(function* (
  services: Services,
  peer: Peer,
  { onClose }: Options,
  openProtocol: Session.OpenProtocol,
): Effect.fn.Return<Sessions, never, Scope.Scope> {
  const { backend, call, source } = services
  const workGoesOn = (yield* CoreSessions.WhenUnattended) === "continue"
  const owners = Option.getOrUndefined(yield* Effect.serviceOption(Journal.Journal))?.files?.owners
  const parent = yield* Scope.fork(yield* Effect.scope, "parallel")
  const entries = new Map<string, { readonly session: Session.OpenSession; readonly scope: Scope.Closeable }>()
  /** Lets one request at a time open or close a session. */
  const locked = yield* makeKeyedLock
  /** For each session, one Effect for each unanswered prompt, which waits until the response has been written. */
  const unanswered = new Groups<string, Effect.Effect<void>>()

  yield* Stream.runForEach(services.executor.changes, () =>
    Effect.sync(() => entries.forEach(({ session }) => session.catalog.changed("host"))),
  ).pipe(Effect.forkScoped)

  /**
   * Closing the scope counts as a disconnect, so the session is stopped first. The session's open prompts are answered
   * before this function returns.
   */
  const release = Effect.fnUntraced(function* (sessionId: string, intent?: "close" | "delete") {
    const entry = entries.get(sessionId)
    if (!entry) return
    entries.delete(sessionId)
    entry.session.goLive()
    const onlyDetaches = onClose === "detach" || (workGoesOn && editorOf(peer.clientInfo()).closesDroppedViews)
    // Closing a session that other clients have open leaves its work to them.
    const leavesWork = intent === "close" && (onlyDetaches || entry.session.attachment.isShared?.())
    if (leavesWork) entry.session.abandonPrompts()
    else if (intent) yield* entry.session.stop(intent)
    const answered = Effect.andThen(Fiber.awaitAll([...entry.session.prompts]), entry.session.beforeClose)
    yield* Effect.timeoutOption(answered, services.limits.stopDeadline)
    yield* Scope.close(entry.scope, Exit.void)
  })

  const refuseIfChild = ({ id: sessionId, parentId }: Backend.SessionInfo): Effect.Effect<void, InvalidParams> => {
    if (parentId === undefined || !peer.capabilities().subagents) return Effect.void
    const message = `session ${sessionId} is a subagent's; send requests to its parent, ${parentId}`
    return Effect.fail(new InvalidParams({ message, data: { sessionId } }))
  }

  const refuseChild: Sessions["refuseChild"] = (sessionId) =>
    Effect.suspend(() =>
      entries.has(sessionId) || !peer.capabilities().subagents
        ? Effect.void
        : Effect.matchEffect(call(backend.snapshot(sessionId, { after: Infinity })), {
            onFailure: () => Effect.void,
            onSuccess: ({ session }) => refuseIfChild(session),
          }),
    )

  const prepare = Effect.fnUntraced(function* (
    session: Session.OpenSession,
    workspace: Workspace,
    replay: Effect.Effect<void, Backend.BackendError>,
  ): Effect.fn.Return<Opened, AgentError> {
    // A client that joins must not take servers away from other clients, or from work that is under way.
    const replaceServers = !session.attachment.isShared?.() && (yield* session.attachment.state)._tag === "Idle"
    const join = Effect.gen(function* () {
      const answer = yield* Scope.provide(
        source.join(session.attachment.info, workspace, { replaceServers }),
        session.scope,
      )
      return { ...answer, ...(yield* session.catalog.load) }
    })
    const [, response] = yield* Effect.all([replay, join], { concurrency: 2 })
    return { response, afterwards: session.goLive }
  })

  const openAnew = Effect.fnUntraced(function* (
    sessionId: string,
    workspace: Workspace,
    history: boolean,
    stored: boolean,
  ) {
    const scope = yield* Scope.fork(parent)
    const onDeleted = (): void => void peer.runPastDisconnect(locked(sessionId, release(sessionId)))
    return yield* Effect.gen(function* () {
      const session = yield* Session.open(services, peer, sessionId, {
        history,
        isNew: !stored,
        onDeleted,
        openProtocol,
      }).pipe(
        Scope.provide(scope),
        Effect.mapError((error) => (isUnknown(error) ? sessionNotFound(sessionId) : error)),
      )
      yield* refuseIfChild(session.attachment.info)
      if (stored) yield* checkOwner(services, session.attachment.info, workspace.directory)
      const opened = yield* prepare(session, workspace, session.showPast)
      entries.set(sessionId, { session, scope })
      return opened
    }).pipe(Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause))))
  })

  const open = Effect.fnUntraced(function* (sessionId: string, workspace: Workspace, history: boolean) {
    const session = entries.get(sessionId)?.session
    if (!session) yield* source.find(sessionId, workspace)
    if (!session) return yield* openAnew(sessionId, workspace, history, true)
    yield* checkOwner(services, session.attachment.info, workspace.directory)
    if (history) yield* session.presenter.muted(session.attachment.replay)
    return yield* prepare(session, workspace, Effect.void)
  })

  /** A session that another process is at work on is not deleted. Any other failure leaves the deletion to the backend. */
  const refuseIfOwned =
    (sessionId: string) =>
    <E extends { readonly reason: string; readonly message: string }, R>(
      call: Effect.Effect<void, E, R>,
    ): Effect.Effect<void, InvalidParams, R> =>
      Effect.catch(call, ({ reason, message }) =>
        reason === "owned" ? Effect.fail(new InvalidParams({ message, data: { sessionId } })) : Effect.void,
      )

  /** A session that this client has not opened may still be running, and the interruption hooks must be called in either case. */
  const stopUnopened = (sessionId: string): Effect.Effect<void, InvalidParams> =>
    services.attach(sessionId).pipe(
      Effect.flatMap((session) => session.stop("delete")),
      Effect.scoped,
      refuseIfOwned(sessionId),
    )

  const remove = Effect.fnUntraced(function* (sessionId: string) {
    yield* refuseChild(sessionId)
    // The claim keeps other processes from starting work until the session is gone.
    if (owners) yield* owners.claim(sessionId).pipe(refuseIfOwned(sessionId))
    yield* entries.has(sessionId) ? release(sessionId, "delete") : stopUnopened(sessionId)
    yield* Effect.catchIf(call(backend.remove(sessionId)), isUnknown, () => Effect.void)
  }, Effect.scoped)

  return {
    find: (sessionId) => entries.get(sessionId)?.session,
    get: (sessionId) =>
      Effect.suspend(() => {
        const entry = entries.get(sessionId)
        return entry
          ? Effect.succeed(entry.session)
          : Effect.andThen(refuseChild(sessionId), Effect.fail(sessionNotFound(sessionId)))
      }),
    refuseChild,
    open: (sessionId, workspace, history) => locked(sessionId, open(sessionId, workspace, history)),
    adopt: ({ id }, workspace) =>
      locked(id, openAnew(id, workspace, false, false)).pipe(
        Effect.tapError(() => Effect.ignore(call(backend.remove(id)))),
      ),
    close: (sessionId) => locked(sessionId, Effect.andThen(refuseChild(sessionId), release(sessionId, "close"))),
    remove: (sessionId) => locked(sessionId, remove(sessionId)),
    notePrompt: (sessionId, requestId) => {
      const written = peer.outbox.watchResponse(requestId)
      services.runFork(Effect.map(written, unanswered.add(sessionId, written)))
    },
    awaitDueAnswers: Effect.gen(function* () {
      for (const [sessionId, { session }] of entries) {
        const hasWork =
          (yield* session.attachment.state)._tag !== "Idle" || (yield* session.attachment.queue.list).length > 0
        if (!hasWork) yield* Effect.all([...unanswered.get(sessionId), session.beforeClose])
      }
    }),
  }
})

const isUnknown = (error: AgentError): boolean =>
  error._tag === "BackendError" && (error.reason === "not-found" || error.reason === "invalid")
