/**
 * How a client's calls reach a session. On `Launches.layer` a client only watches a session, which an editor may move to
 * another launch, and a session whose launch is lost is served from what is stored.
 */
import { type Backend, Sessions, type Turn } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { CallError, Info } from "../../SessionRpc.ts"
import { CurrentPlace } from "../launches/launch.ts"
import { howToGoOn } from "../launches/table.ts"
import { type Handover, makeHandover } from "../routing/handover.ts"

type Call<A = void, R = never> = Effect.Effect<A, CallError, R>

/** What can be read of a session whose launch is lost. */
export interface Stored {
  readonly info: Call<Info>
  readonly state: Call<Turn.Paused | { readonly _tag: "Idle" }>
  readonly queue: Call<Sessions.Status["queue"]>
  readonly replay: (lastTurns?: number) => Call<Turn.UpdateOf<"Replayed">>
}

export interface Access {
  /** Attaches until the scope closes. `leave` is run to close that scope if the session is to be moved. */
  readonly attach: (sessionId: string, leave: Effect.Effect<void>) => Call<Sessions.Attachment, Scope.Scope>
  /** The updates with the history. A new `Replayed` comes when the session has been moved, or its work has gone on. */
  readonly updates: (sessionId: string, lastTurns: number | undefined) => Stream.Stream<Turn.Update, CallError>
  /** It is undefined if the client can attach to the session. */
  readonly stored: (sessionId: string) => Call<Stored | undefined>
  /** Gives a session whose launch is lost the client's variables, or fails with what the user can do. */
  readonly revive: (sessionId: string) => Call
  readonly stop: <R>(sessionId: string, stopLive: Call<void, R>) => Call<void, R>
  /** Lets the stored work go on whose launch the client's variables give. It returns the ids of all stored work at once. */
  readonly resume: Effect.Effect<ReadonlyArray<string>>
}

function onLaunches(sessions: Sessions.Sessions["Service"], handover: Handover, scope: Scope.Scope): Access {
  const { control } = handover

  const pauseOf = Effect.fnUntraced(function* (sessionId: string) {
    if (!(yield* handover.storedWork).includes(sessionId)) return undefined
    const message = howToGoOn((yield* control.ownerOf(sessionId))?.directory)
    return { reason: "launch", message } satisfies Turn.Pause
  })

  const infoOf = Effect.fnUntraced(function* (id: string): Effect.fn.Return<Info, Backend.BackendError> {
    const { directory, title, agent } = yield* handover.describe(id)
    return { id, directory, ...(agent !== undefined && { agent }), ...(title !== undefined && { title }) }
  })

  const replayOf = Effect.fnUntraced(function* (sessionId: string, lastTurns?: number) {
    const { replayed } = yield* handover.read(sessionId, lastTurns)
    const pause = yield* pauseOf(sessionId)
    return { ...replayed, ...(pause && { pause }) }
  })

  /** Passes updates on until the session's agent changes, and then gives true. It gives false once the session is deleted. */
  const follow = Effect.fnUntraced(function* (
    sessionId: string,
    lastTurns: number | undefined,
    send: (update: Turn.Update) => Effect.Effect<unknown>,
  ) {
    const changed = yield* Latch.make()
    const watch = handover.watch(sessionId, Effect.asVoid(changed.open))
    const isLost = yield* handover.locked(sessionId, Effect.andThen(watch, handover.isLost(sessionId)))
    if (!isLost) {
      const live = Stream.runForEach(sessions.updates(sessionId, { history: true, lastTurns, liveOutput: true }), send)
      return yield* Effect.raceFirst(Effect.as(live, false), Effect.as(changed.await, true))
    }
    const noticeRuntime = ({ id }: Backend.SessionInfo) =>
      Effect.as(id === sessionId ? changed.open : Effect.void, false)
    yield* sessions.observe(() => Effect.void, { when: noticeRuntime })
    yield* Effect.flatMap(replayOf(sessionId, lastTurns), send)
    yield* changed.await
    return true
  }, Effect.scoped)

  return {
    attach: (sessionId, leave) =>
      handover.locked(sessionId, Effect.tap(sessions.attach(sessionId), handover.watch(sessionId, leave))),
    updates: (sessionId, lastTurns) =>
      Stream.callback<Turn.Update, CallError>(
        (queue) =>
          follow(sessionId, lastTurns, (update) => Queue.offer(queue, update)).pipe(
            Effect.repeat({ while: (goesOn) => goesOn }),
            Queue.into(queue),
          ),
        { bufferSize: bufferedUpdates },
      ),
    stored: (sessionId) =>
      Effect.map(handover.isLost(sessionId), (isLost) =>
        isLost
          ? {
              info: infoOf(sessionId),
              state: Effect.map(pauseOf(sessionId), (pause) =>
                pause ? { _tag: "Paused", ...pause } : { _tag: "Idle" },
              ),
              queue: control.storedQueue(sessionId),
              replay: (lastTurns?: number) => replayOf(sessionId, lastTurns),
            }
          : undefined,
      ),
    revive: (sessionId) =>
      Effect.suspend(() =>
        control.inUseOn(sessionId)
          ? Effect.void
          : CurrentPlace.use((place) => handover.locked(sessionId, handover.revive(sessionId, place))),
      ),
    stop: (sessionId, stopLive) => handover.stop(sessionId, stopLive),
    resume: Effect.tap(handover.storedWork, () =>
      CurrentPlace.use((place) => (place ? Effect.forkIn(handover.resume(), scope) : Effect.void)),
    ),
  }
}

/** How many updates wait for a slow client here. Any more wait in the attachment's own bounded buffer. */
const bufferedUpdates = 256

export const makeAccess: Effect.Effect<Access, never, Sessions.Sessions | Scope.Scope> = Effect.gen(function* () {
  const sessions = yield* Sessions.Sessions
  const handover = yield* makeHandover
  if (handover) return onLaunches(sessions, handover, yield* Effect.scope)
  return {
    attach: (sessionId) => sessions.attach(sessionId),
    updates: (sessionId, lastTurns) =>
      Stream.buffer(sessions.updates(sessionId, { history: true, lastTurns, liveOutput: true }), {
        capacity: bufferedUpdates,
      }),
    stored: () => Effect.undefined,
    revive: () => Effect.void,
    stop: (_, stopLive) => stopLive,
    resume: Effect.succeed([]),
  } satisfies Access
})
