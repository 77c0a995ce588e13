/** Answers the calls of `SessionRpc.group` with the services of a host. */
import { resolve } from "node:path"
import { Backend, History, Sessions, type Turn, type Turns } from "@acp-lifetime/core"
import { Budgets, Jobs } from "@acp-lifetime/unattended"
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as RcMap from "effect/RcMap"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type CallError, type CallId, type Creation, group, type HistoryChange, type Info } from "../../SessionRpc.ts"
import { startJob, withJobs } from "./jobs.ts"
import { withLastTurns } from "./lastTurns.ts"
import { type Link, linkLost, makeLink } from "./link.ts"

export type Requirements = Sessions.Sessions | History.History

type Work<A> = Effect.Effect<A, CallError, Requirements | Scope.Scope>

/** How many updates wait for a slow client here. Any more wait in the attachment's own bounded buffer. */
const bufferedUpdates = 256

const invalid = (message: string): Backend.BackendError => new Backend.BackendError({ reason: "invalid", message })

const infoOf = ({ info: { id, directory, title }, agent }: Pick<Sessions.Status, "info" | "agent">): Info => ({
  id,
  directory,
  ...(title !== undefined && { title }),
  ...(agent !== undefined && { agent }),
})

const changeOf = (turns: ReadonlyArray<History.Entry> = [], files?: Backend.FileChanges): HistoryChange => ({
  turnIds: turns.map(({ turnId }) => turnId),
  changedFiles: files?.changed.map(({ path }) => path) ?? [],
  notRestored: files?.notRestored ?? [],
})

const parseCreation = Effect.fnUntraced(function* ({ directory, agent, title, options, caps, allow }: Creation) {
  const parseCap = (cap: string) => Effect.mapError(Effect.fromResult(Budgets.parse(cap)), invalid)
  const amounts = caps && (yield* Effect.forEach(caps, parseCap))
  return { directory: resolve(directory), agent, title, options, caps: amounts, allow } satisfies Sessions.CreateOptions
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
  const links = new Map<string, Link>()
  const linksInUse = yield* RcMap.make({
    idleTimeToLive: linkLifetime,
    lookup: Effect.fnUntraced(function* (linkId: string) {
      links.set(linkId, yield* makeLink)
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

  const create = (link: Link, creation: Creation): Work<Sessions.Attachment> =>
    parseCreation(creation).pipe(
      Effect.flatMap(sessions.create),
      Effect.flatMap(({ id }) => link.attach(id)),
    )

  return group.of({
    link: ({ resume }) => {
      const linkId = resume !== undefined && links.has(resume) ? resume : crypto.randomUUID()
      return Stream.unwrap(Effect.as(RcMap.get(linksInUse, linkId), Stream.concat(Stream.make(linkId), Stream.never)))
    },
    unlink: ({ call }) => RcMap.invalidate(linksInUse, call.linkId),
    create: (call) => onLink(call, (link) => Effect.map(create(link, call), infoOf)),
    open: (call) => onSession(call, (session) => Effect.succeed(infoOf(session))),
    list: (call) =>
      onLink(call, () =>
        Effect.map(sessions.list, (all) =>
          all.map((status) => {
            const { state, queue, requests, working } = status
            return { ...infoOf(status), state, queue, requests, working }
          }),
        ),
      ),

    updates: ({ sessionId, lastTurns }) =>
      Stream.callback<Turn.Update, CallError>(
        (queue) =>
          sessions
            .attach(sessionId, {
              history: true,
              onUpdate: (update) => Effect.asVoid(Queue.offer(queue, withLastTurns(update, lastTurns))),
            })
            .pipe(Effect.catchCause((cause) => Queue.failCause(queue, cause))),
        { bufferSize: bufferedUpdates },
      ),
    detach: (call) => onLink(call, (link) => link.detach(call.sessionId)),
    state: (call) => onSession(call, (session) => session.state),
    submit: (call) =>
      onSession(call, (session, link) =>
        Effect.map(session.submit(call.request), (handle) => keepTurn(link, call.sessionId, handle)),
      ),
    send: (call) =>
      onSession(call, (session, link) =>
        Effect.map(session.send(call.message), (sent) =>
          sent._tag === "Submitted" ? keepTurn(link, call.sessionId, sent) : sent,
        ),
      ),
    steer: (call) => onSession(call, (session) => session.steer(call.message)),
    steerOrSubmit: (call) =>
      onSession(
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
    stop: (call) => onSession(call, (session) => session.stop(call.intent)),
    resume: (call) => onSession(call, (session) => session.resume),
    answer: (call) =>
      onSession(
        call,
        (session) =>
          jobs?.answer(call.sessionId, call.requestId, call.answer) ?? session.answer(call.requestId, call.answer),
      ),
    remark: (call) => onSession(call, (session) => session.remark(call.text)),
    commands: (call) =>
      onSession(call, ({ commands }) =>
        Effect.map(commands.list, (all) => all.map(({ name, description, hint }) => ({ name, description, hint }))),
      ),
    queueList: (call) => onSession(call, ({ queue }) => queue.list),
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
        Effect.map(history.rollback(call.sessionId, call.at, call), ({ removed, files }) => changeOf(removed, files)),
      ),
    undo: (call) =>
      onLink(call, () =>
        Effect.map(history.undo(call.sessionId, call.at, call), ({ removed, files }) => changeOf(removed, files)),
      ),
    redo: (call) =>
      onLink(call, () => Effect.map(history.redo(call.sessionId), (done) => changeOf(done?.restored, done?.files))),

    startJob: (call) => onLink(call, (link) => Effect.map(startJob(link, call, create(link, call)), infoOf)),
    nextRound: (call) => onLink(call, ({ checks }) => checks.get(call.sessionId)?.nextRound ?? Effect.succeed(null)),
    judgeRound: (call) => onLink(call, ({ checks }) => checks.get(call.sessionId)?.judge(call.finding) ?? Effect.void),
    wait: (call) => onSession(call, () => withJobs(({ wait }) => wait(call.sessionId, call))),
  })
})
