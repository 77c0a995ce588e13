/** Answers the calls of `SessionRpc.group` with the services of a host. */
import { Backend, CommandExecutor, History, Presence, Sessions, type Turns } from "@acp-lifetime/core"
import { batchesOf } from "@acp-lifetime/shared/updateBatches"
import { Budgets, Jobs } from "@acp-lifetime/unattended"
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as RcMap from "effect/RcMap"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type CallError, type CallId, type Creation, group, type HistoryChange, type Info } from "../../SessionRpc.ts"
import * as Inbox from "../../Inbox.ts"
import { Launches } from "../../Launches.ts"
import { CurrentPlace, resolveAt } from "../launches/launch.ts"
import { makeAccess, type Stored } from "./access.ts"
import { resultOfStored, startJob, withJobs } from "./jobs.ts"
import { type Link, linkLost, makeLink } from "./link.ts"

export type Requirements = Sessions.Sessions | History.History

type Work<A> = Effect.Effect<A, CallError, Requirements | Scope.Scope>

/** A local socket is cut only when its process ends, and that client must not go on counting as one that has sessions open. */
const localLinkLifetime = "1 second"
const localPrefix = "local-"

/** A session can be opened while its agent hangs, so the wait for its title is short. */
const titleDeadline = "1250 millis"

/** The changes during this pause become one list. */
const pauseAfterList = Stream.fromEffectDrain(Effect.sleep("100 millis"))

const invalid = (message: string): Backend.BackendError => new Backend.BackendError({ reason: "invalid", message })

const infoOf = ({ info: { id, directory, title }, agent }: Pick<Sessions.Status, "info" | "agent">): Info => ({
  id,
  directory,
  ...(title !== undefined && { title }),
  ...(agent !== undefined && { agent }),
})

/** An attachment has the title and the directory from when its runtime started. */
const presentInfoOf = (session: Sessions.Attachment): Effect.Effect<Info> =>
  Context.get(session.services, Backend.Backend)
    .snapshot(session.info.id, { after: Infinity })
    .pipe(
      Effect.timeout(titleDeadline),
      Effect.match({ onSuccess: (snapshot) => snapshot.session, onFailure: () => session.info }),
      Effect.map((info) => infoOf({ info, agent: session.agent })),
    )

const changeOf = (turns: ReadonlyArray<History.Entry> = [], files?: Backend.FileChanges): HistoryChange => ({
  turnIds: turns.map(({ turnId }) => turnId),
  changedFiles: files?.changed.map(({ path }) => path) ?? [],
  notRestored: files?.notRestored ?? [],
})

const parseCreation = Effect.fnUntraced(function* ({ directory, agent, title, options, caps, allow }: Creation) {
  const parseCap = (cap: string) => Effect.mapError(Effect.fromResult(Budgets.parse(cap)), invalid)
  const amounts = caps && (yield* Effect.forEach(caps, parseCap))
  const place = (yield* CurrentPlace) ?? { cwd: process.cwd(), env: {} }
  return {
    directory: resolveAt(place, directory),
    agent,
    title,
    options,
    caps: amounts,
    allow,
  } satisfies Sessions.CreateOptions
})

const keyOf = (sessionId: string, turnId: string): string => JSON.stringify([sessionId, turnId])

/** Keeps a turn's handle for the calls `result` and `cancelTurn`. */
function keepTurn(link: Link, sessionId: string, handle: Turns.Handle) {
  const key = keyOf(sessionId, handle.turnId)
  link.turns.set(key, [...(link.turns.get(key) ?? []), handle])
  return { _tag: "Submitted", turnId: handle.turnId } as const
}

const awaitTurn = Effect.fnUntraced(function* (link: Link, sessionId: string, turnId: string) {
  const key = keyOf(sessionId, turnId)
  const handle = link.turns.get(key)?.at(-1)
  if (!handle) return yield* linkLost()
  const result = yield* handle.result
  link.turns.get(key)?.shift()
  if (link.turns.get(key)?.length === 0) link.turns.delete(key)
  return result
})

/** A link whose client is away is kept for `linkLifetime`. */
export const makeHandlers = Effect.fnUntraced(function* (linkLifetime: Duration.Input) {
  const context = Context.omit(Scope.Scope)(yield* Effect.context<Requirements>())
  const sessions = yield* Sessions.Sessions
  const history = yield* History.History
  const jobs = Context.getOrUndefined(context, Jobs.Jobs)
  const executor = Context.getOrUndefined(context, CommandExecutor.CommandExecutor)
  const launches = Context.getOrUndefined(context, Launches)
  const inbox = yield* Inbox.findOrMake
  const access = yield* Effect.provideService(makeAccess, Inbox.Inbox, inbox)
  const links = new Map<string, Link>()
  const linksInUse = yield* RcMap.make({
    idleTimeToLive: (linkId: string) => (linkId.startsWith(localPrefix) ? localLinkLifetime : linkLifetime),
    lookup: Effect.fnUntraced(function* (linkId: string) {
      links.set(linkId, yield* makeLink(access))
      yield* Effect.addFinalizer(() => Effect.sync(() => links.delete(linkId)))
    }),
  })

  const onLink = <A>({ call }: { readonly call: CallId }, work: (link: Link) => Work<A>): Effect.Effect<A, CallError> =>
    Effect.suspend(() => {
      const link = links.get(call.linkId)
      if (!link) return Effect.fail(linkLost())
      return link.once(
        call,
        Effect.provideContext(
          Effect.suspend(() => work(link)),
          context,
        ),
      )
    })

  const onSession = <A>(
    payload: { readonly call: CallId; readonly sessionId: string },
    work: (session: Sessions.Attachment, link: Link) => Work<A>,
  ): Effect.Effect<A, CallError> =>
    onLink(payload, (link) => Effect.flatMap(link.attach(payload.sessionId), (session) => work(session, link)))

  /** A call that only reads, and that a session whose launch is lost answers from what is stored. */
  const onRead = <A>(
    payload: { readonly call: CallId; readonly sessionId: string },
    ofStored: (stored: Stored) => Work<A>,
    ofSession: (session: Sessions.Attachment) => Work<A>,
  ): Effect.Effect<A, CallError> =>
    onLink(payload, (link) =>
      Effect.flatMap(access.stored(payload.sessionId), (stored) =>
        stored ? ofStored(stored) : Effect.flatMap(link.attach(payload.sessionId), ofSession),
      ),
    )

  /** A call that asks for work, and so may give a session whose launch is lost the client's variables. */
  const onInput: typeof onSession = (payload, work) =>
    onLink(payload, (link) =>
      access.revive(payload.sessionId).pipe(
        Effect.andThen(link.attach(payload.sessionId)),
        Effect.flatMap((session) => work(session, link)),
      ),
    )

  const create = (link: Link, creation: Creation): Work<Sessions.Attachment> =>
    parseCreation(creation).pipe(
      Effect.flatMap(sessions.create),
      Effect.flatMap(({ id }) => link.attach(id)),
    )

  return group.of({
    link: ({ resume, isFollowing = true }) =>
      Effect.gen(function* () {
        const prefix = (yield* CurrentPlace) ? localPrefix : ""
        const linkId = resume !== undefined && links.has(resume) ? resume : prefix + crypto.randomUUID()
        yield* RcMap.get(linksInUse, linkId)
        if (isFollowing) yield* links.get(linkId)?.follow ?? Effect.void
        return Stream.concat(Stream.make(linkId), Stream.never)
      }).pipe(Stream.unwrap),
    unlink: ({ call }) => RcMap.invalidate(linksInUse, call.linkId),
    create: (call) => onLink(call, (link) => Effect.map(create(link, call), infoOf)),
    open: (call) => onRead(call, ({ info }) => info, presentInfoOf),
    projects: (call) => onLink(call, () => launches?.projects ?? Effect.succeed([])),
    list: (call) => onLink(call, () => inbox.list),
    lists: () => Stream.flatMap(inbox.changes, (list) => Stream.concat(Stream.make(list), pauseAfterList)),

    updates: ({ sessionId, lastTurns, isFollowing = true }) =>
      access.updates(sessionId, lastTurns).pipe(
        Stream.chunks,
        Stream.flatMap((updates) => Stream.fromIteratorSucceed(batchesOf(updates), 1)),
        Stream.provideService(Presence.Current, Presence.make(isFollowing)),
      ),
    detach: (call) => onLink(call, (link) => link.detach(call.sessionId)),
    state: (call) =>
      onRead<Sessions.Status["state"]>(
        call,
        ({ state }) => state,
        (session) => session.state,
      ),
    submit: (call) =>
      onInput(call, (session, link) =>
        Effect.map(session.submit(call.request), (handle) => keepTurn(link, call.sessionId, handle)),
      ),
    send: (call) =>
      onInput(call, (session, link) =>
        Effect.map(session.send(call.message), (sent) =>
          sent._tag === "Submitted" ? keepTurn(link, call.sessionId, sent) : sent,
        ),
      ),
    steer: (call) => onSession(call, (session) => session.steer(call.message)),
    steerOrSubmit: (call) =>
      onInput(
        call,
        Effect.fnUntraced(function* (session, link) {
          const placed = yield* session.steerOrSubmit(call.request)
          if (placed._tag === "Submitted") return keepTurn(link, call.sessionId, placed)
          yield* placed.accepted
          return { _tag: "Steered", turnId: placed.turnId } as const
        }),
      ),
    result: (call) => onSession(call, (_, link) => awaitTurn(link, call.sessionId, call.turnId)),
    cancelTurn: (call) =>
      onLink(call, ({ turns }) => turns.get(keyOf(call.sessionId, call.turnId))?.at(-1)?.cancel ?? Effect.void),
    stop: (call) =>
      onLink(call, (link) =>
        access.stop(
          call.sessionId,
          Effect.flatMap(link.attach(call.sessionId), (session) => session.stop(call.intent)),
        ),
      ),
    resume: (call) =>
      onInput(call, (session, link) =>
        Effect.zipWith(
          session.resume,
          link.foundStored,
          (wasPaused, stored) => stored.delete(call.sessionId) || wasPaused,
        ),
      ),
    answer: (call) =>
      onSession(
        call,
        (session) =>
          jobs?.answer(call.sessionId, call.requestId, call.answer) ?? session.answer(call.requestId, call.answer),
      ),
    remark: (call) => onSession(call, (session) => session.remark(call.text)),
    commands: (call) =>
      onRead<ReadonlyArray<Backend.CommandInfo>>(
        call,
        // Only a running agent can list its own commands, and some of the host's depend on the agent.
        () => Effect.map(executor?.list ?? Effect.succeed([]), (all) => all.filter(({ isOffered }) => !isOffered)),
        ({ commands }) => commands.list,
      ).pipe(Effect.map((all) => all.map(({ name, description, hint }) => ({ name, description, hint })))),
    queueList: (call) =>
      onRead(
        call,
        ({ queue }) => queue,
        ({ queue }) => queue.list,
      ),
    queueCancel: (call) => onSession(call, ({ queue }) => queue.cancel(call.turnId)),
    queueEdit: (call) => onSession(call, ({ queue }) => queue.edit(call.turnId, call.request)),
    queueMove: (call) => onSession(call, ({ queue }) => queue.move(call.turnId, call.index)),
    fork: (call) =>
      onLink(call, (link) =>
        history.fork(call.sessionId, { at: call.at }).pipe(
          Effect.flatMap(({ id }) => link.attach(id)),
          Effect.map(infoOf),
        ),
      ),
    rollback: (call) =>
      onLink(call, () =>
        Effect.map(history.rollback(call.sessionId, call.at, { ...call, withKept: false }), ({ removed, files }) =>
          changeOf(removed, files),
        ),
      ),
    undo: (call) =>
      onLink(call, () =>
        Effect.map(history.undo(call.sessionId, call.at, { ...call, withKept: false }), ({ removed, files }) =>
          changeOf(removed, files),
        ),
      ),
    redo: (call) =>
      onLink(call, () => Effect.map(history.redo(call.sessionId), (done) => changeOf(done?.restored, done?.files))),

    startJob: (call) => onSession(call, (_, link) => startJob(link, call.sessionId, call)),
    nextRound: (call) => onLink(call, ({ checks }) => checks.get(call.sessionId)?.nextRound ?? Effect.succeed(null)),
    judgeRound: (call) => onLink(call, ({ checks }) => checks.get(call.sessionId)?.judge(call.finding) ?? Effect.void),
    wait: (call) =>
      onRead(
        call,
        (stored) => resultOfStored(call.sessionId, stored, call.withTotals),
        () => withJobs(({ wait }) => wait(call.sessionId, call)),
      ),
  })
})
