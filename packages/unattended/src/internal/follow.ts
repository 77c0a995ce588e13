/** Keeps a follower, such as a budget, for each session that has a runtime, and tells it of updates and stops. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import type { SessionInfo } from "@acp-lifetime/core/Backend"
import type { History } from "@acp-lifetime/core/History"
import { InterruptionIntent, type UserIntent } from "@acp-lifetime/core/InterruptionIntent"
import type { Journal } from "@acp-lifetime/core/Journal"
import { type Observed, type ObserveOptions, Sessions } from "@acp-lifetime/core/Sessions"
import { Refused, type Update } from "@acp-lifetime/core/Turn"
import { type JournalRecord, journalRecords } from "./record.ts"

/** What follows one session's updates. */
export interface Follower {
  readonly session: Observed
  readonly onUpdate: (update: Update) => Effect.Effect<void>
}

/** Finds the follower of a session by the session's id. If the session has no follower yet, one is set up first. */
export type Find<A extends Follower> = (sessionId: string) => Effect.Effect<A, Refused>

/** What the set-up of a loop, a budget or a goal uses. The scope ends with the session's runtime. */
export type SetUpServices = Sessions | History | InterruptionIntent | Scope.Scope

/** Runs `hook` for every stop of the whole session, before the runtime acts on that stop, until the scope closes. */
export const onEveryStop = (
  { info: { id } }: Observed,
  hook: (intent: UserIntent) => Effect.Effect<unknown>,
): Effect.Effect<void, never, InterruptionIntent | Scope.Scope> =>
  InterruptionIntent.use((intents) =>
    // The id is checked here as well, because a host's decorator of `onInterrupt` may not pass the options on.
    intents.onInterrupt(({ sessionId, intent }) => (sessionId === id ? hook(intent) : Effect.void), {
      sessionId: id,
      immediate: true,
    }),
  )

/**
 * Runs `setUp` for the runtimes that the options choose, and passes each follower its updates. A session for which
 * `setUp` gives `undefined` has no follower.
 */
export const followSessions = Effect.fnUntraced(function* <A extends Follower, R>(
  options: ObserveOptions,
  setUp: (session: Observed) => Effect.Effect<A | undefined, never, R>,
): Effect.fn.Return<Find<A>, never, R | Sessions | Scope.Scope> {
  const context = yield* Effect.context<R>()
  const followers = new Map<string, A>()
  const observer = Effect.fnUntraced(function* (session: Observed) {
    const { id } = session.info
    const scope = yield* Effect.scope
    const follower = yield* Effect.provideContext(setUp(session), Context.add(context, Scope.Scope, scope))
    if (!follower) return undefined
    followers.set(id, follower)
    yield* Scope.addFinalizerExit(scope, () =>
      Effect.sync(() => followers.get(id) === follower && followers.delete(id)),
    )
    return follower.onUpdate
  })
  const { include } = yield* (yield* Sessions).observe(observer, options)
  return Effect.fnUntraced(function* (sessionId) {
    if (!followers.has(sessionId)) yield* include(sessionId)
    const follower = followers.get(sessionId)
    if (follower) return follower
    return yield* new Refused({ reason: "closed", message: `Session ${sessionId} is not open. Attach to it first.` })
  })
})

/** Which record of the journal a follower keeps, and which updates it reads. */
export interface StoredOptions<Stored> {
  readonly name: string
  readonly schema: Schema.Decoder<Stored>
  readonly only: ObserveOptions["only"]
  /** True if the follower has something to do even in a session that has no record. */
  readonly isAlwaysNeeded?: boolean
}

/**
 * Follows the sessions whose journal has the record, and any other session from the first `Find` for it. So a session pays
 * nothing for loops, a budget or a goal until they are used. A follower that `Find` sets up does not read the journal again,
 * because a Cancel could overtake the user's command during that read.
 */
export const followStored = Effect.fnUntraced(function* <Stored, A extends Follower>(
  { name, schema, only, isAlwaysNeeded = false }: StoredOptions<Stored>,
  setUp: (session: Observed, record: JournalRecord<Stored>) => Effect.Effect<A | undefined, never, SetUpServices>,
): Effect.fn.Return<Find<A>, never, Journal | SetUpServices> {
  const recordOf = yield* journalRecords(name, schema)
  /** The reads that `when` has made for the followers that are about to be set up. */
  const reads = new Map<string, JournalRecord<Stored>["read"]>()
  const when = Effect.fnUntraced(function* ({ id }: SessionInfo) {
    const read = yield* Effect.exit((yield* recordOf(id)).read)
    const isNeeded = isAlwaysNeeded || read._tag === "Failure" || read.value !== undefined
    if (isNeeded) reads.set(id, read)
    return isNeeded
  })
  return yield* followSessions({ only, when }, (session) => {
    const { id } = session.info
    const read = reads.get(id) ?? Effect.undefined
    reads.delete(id)
    return Effect.flatMap(recordOf(id), ({ write }) => setUp(session, { read, write }))
  })
})
