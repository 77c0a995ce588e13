/**
 * What a user who has walked away wants to know: which sessions wait, work or are paused, and how finished work ended. It
 * also sends a notice when a session needs the user. It follows the sessions as an observer, so a list calls no backend.
 *
 * @example
 * ```ts
 * import { Inbox } from "acp-lifetime/host"
 * import { Effect, Stream } from "effect"
 *
 * // This needs `Inbox.layer()`, which needs `Lifetime.layer` and a backend.
 * const logNotices = Inbox.Inbox.use(({ notices }) =>
 *   Stream.runForEach(notices, ({ event, title, text }) => Effect.log(`${title} (${event}): ${text}`)),
 * )
 * ```
 */
import { Journal, Sessions, StoredTurns, type Turn, type Work } from "@acp-lifetime/core"
import { StoredWork } from "@acp-lifetime/unattended"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as PubSub from "effect/PubSub"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { Entry, Notice } from "./InboxEntry.ts"
import { followedUpdates, Follower } from "./internal/inbox/follower.ts"
import { makeRows } from "./internal/inbox/rows.ts"
import { byJournal, noticeOfInterrupted } from "./internal/inbox/withoutRuntime.ts"

export { Entry, Notice }

/** The settings of `layer`. */
export interface Options {
  /** Where finished work is remembered across restarts. One process at a time may write it, and `InboxFile` reads it. */
  readonly file?: string | undefined
}

/** The sessions of a host, for their user. */
export class Inbox extends Context.Service<
  Inbox,
  {
    /**
     * Every session that is open, at work, scheduled or paused, and the latest 50 whose work has ended within a week. Those
     * that wait come first. Delegated children are left out.
     */
    readonly list: Effect.Effect<ReadonlyArray<Entry>>
    /** The list now, and again after each change. A slow reader skips to the latest list. */
    readonly changes: Stream.Stream<ReadonlyArray<Entry>>
    /** The notices from now on, each once. A reader that falls 1,024 behind loses the oldest. */
    readonly notices: Stream.Stream<Notice>
    /** The ids of the sessions that have work in the journal, and no runtime to run it. They are listed as `paused`. */
    readonly storedWork: Effect.Effect<ReadonlyArray<string>>
    /** Reads a session's journal again. Call it after you have ended stored work without a runtime. */
    readonly reread: (sessionId: string) => Effect.Effect<void>
  }
>()("acp-lifetime/Inbox") {}

const noticesHeld = 1024
const journalsAtOnce = 8
/** A list waits no longer than this for the journals to be read at the start. What is found later is one more change. */
const startDeadline = "500 millis"
/** Clients that come back to a new host take this long at most. Work that they make go on needs no notice. */
const reconnectTime = "5 seconds"

const logDefect = (defect: unknown): Effect.Effect<void> =>
  Effect.logError("The inbox could not follow a session", defect)

/** Most stored sessions have no work, and nothing more is read of those. */
const readStored = Effect.fnUntraced(function* (sessionId: string) {
  const work = yield* StoredWork.read(sessionId)
  return work.prompt ? { ...work, ...(yield* StoredTurns.readCircumstances(sessionId)) } : work
})

const make = Effect.fnUntraced(function* ({
  file,
}: Options): Effect.fn.Return<Inbox["Service"], never, Sessions.Sessions | Scope.Scope> {
  const sessions = yield* Sessions.Sessions
  const journal = Option.getOrUndefined(yield* Effect.serviceOption(Journal.Journal))
  const clock = yield* Clock.clockWith(Effect.succeed)
  const rows = yield* makeRows(file)
  const notices = yield* PubSub.sliding<Notice>(noticesHeld)
  const run = yield* FiberSet.makeRuntime()
  const followers = new Map<string, Follower>()
  let isEnding = false

  const notify = (notice: Notice): void => void run(PubSub.publish(notices, notice))

  const readJournal = Effect.fnUntraced(
    function* (sessionId: string, ifGone?: Work.Conclusion) {
      const remembered = rows.get(sessionId)
      if (!journal || followers.has(sessionId)) return
      const stored = yield* Effect.provideService(readStored(sessionId), Journal.Journal, journal)
      // A runtime that has run meanwhile knows better.
      if (followers.has(sessionId) || rows.get(sessionId) !== remembered) return
      const entry = byJournal(sessionId, remembered, stored, ifGone)
      const hasJustEnded = ifGone !== undefined && entry?.state !== remembered?.entry.state
      rows.set(
        sessionId,
        entry && { entry: hasJustEnded ? { ...entry, updatedAt: clock.currentTimeMillisUnsafe() } : entry },
      )
    },
    Effect.catch(({ message }) => Effect.logWarning(message)),
  )

  const follow: Sessions.Observer = Effect.fnUntraced(function* (session) {
    const { id, parentId } = session.info
    // A backend's own subagent also has a `parentId`, and is listed if a consumer has attached to it.
    if (parentId !== undefined && (yield* Effect.orElseSucceed(sessions.parentOf(id), () => undefined)))
      return undefined
    yield* Effect.addFinalizer(
      Effect.fnUntraced(function* () {
        followers.delete(id)
        if (isEnding) return
        follower.end()
        // Only a disconnect ends a runtime that has work. The journal says what is left, once it has the last turn's end.
        if (!(yield* session.activity).isDisconnected) return rows.prune()
        yield* session.allCaughtUp
        run(Effect.map(readJournal(id), rows.prune))
      }),
    )
    const runInRuntime = yield* FiberSet.makeRuntime<never, void>()
    const fork = (effect: Effect.Effect<void>): Fiber.Fiber<void> => runInRuntime(Effect.catchDefect(effect, logDefect))
    const follower = new Follower(session, { rows, clock, notify, fork })
    followers.set(id, follower)
    yield* session.supervise(follower.supervisor)
    follower.begin()
    return (update: Turn.Update) => Effect.sync(() => follower.onUpdate(update))
  })

  yield* sessions.observe(follow, { only: followedUpdates })
  // This runs before the observers end. The file already says what becomes of each session when its host ends.
  yield* Effect.addFinalizer(() => Effect.sync(() => (isEnding = true)))

  const start = yield* Effect.gen(function* () {
    const stored = yield* Effect.catch(journal?.sessions ?? Effect.succeed([]), ({ message }) =>
      Effect.as(Effect.logWarning(message), []),
    )
    // A journal that has never heard of a session, such as one in memory, cannot say that its turn has ended.
    const inJournal = new Set(stored)
    for (const { sessionId } of rows.list()) {
      const entry = rows.get(sessionId)?.entry
      if (entry && !inJournal.has(sessionId) && !followers.has(sessionId)) rows.set(sessionId, { entry })
    }
    const sessionIds = new Set([...rows.list().map(({ sessionId }) => sessionId), ...stored])
    yield* Effect.forEach(sessionIds, (id) => readJournal(id), { concurrency: journalsAtOnce, discard: true })
    rows.prune()
  }).pipe(Effect.forkScoped({ startImmediately: true }))

  yield* Effect.gen(function* () {
    if (rows.interrupted.length === 0) return
    yield* Effect.andThen(Effect.sleep(reconnectTime), Fiber.await(start))
    for (const sessionId of rows.interrupted) {
      const entry = followers.has(sessionId) ? undefined : rows.get(sessionId)?.entry
      const notice = entry && noticeOfInterrupted(entry)
      if (notice) notify(notice)
    }
  }).pipe(Effect.forkScoped)

  const list = Effect.suspend(() =>
    Effect.map(start.pollUnsafe() ? Effect.void : Effect.timeoutOption(Fiber.await(start), startDeadline), rows.list),
  )

  return Inbox.of({
    list,
    changes: PubSub.subscribe(rows.changed).pipe(
      Effect.map((signals) => Stream.concat(Stream.make(undefined), Stream.fromSubscription(signals))),
      Stream.unwrap,
      Stream.mapEffect(() => list),
    ),
    notices: Stream.fromPubSub(notices),
    storedWork: Effect.map(Fiber.await(start), () =>
      rows.list().flatMap(({ sessionId, state }) => (state === "paused" && !followers.has(sessionId) ? sessionId : [])),
    ),
    reread: (sessionId) => readJournal(sessionId, { outcome: "cancelled" }),
  })
})

/**
 * Provide it above `Lifetime.layer` and `Unattended.layer`, and beneath `Host.layer`. It reads the journal of every stored
 * session at its start, in the background, and runs none of their work.
 */
export const layer = (options: Options = {}): Layer.Layer<Inbox, never, Sessions.Sessions | Journal.Journal> =>
  Layer.effect(Inbox, make(options))

/** The inbox in the context. If there is none, this makes one that lasts until the scope closes, with no file. */
export const findOrMake: Effect.Effect<Inbox["Service"], never, Sessions.Sessions | Scope.Scope> = Effect.flatMap(
  Effect.serviceOption(Inbox),
  Option.match({ onSome: Effect.succeed, onNone: () => make({}) }),
)
