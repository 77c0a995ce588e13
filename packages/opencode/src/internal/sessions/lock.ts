/** A lock for each session. */
import * as Effect from "effect/Effect"
import * as RcMap from "effect/RcMap"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"

/** Runs an Effect while no other holds the lock of this session. */
export type Lock = (sessionId: string) => <A, E>(effect: Effect.Effect<A, E>) => Effect.Effect<A, E>

/** One mutex for each session, which exists only while it is in use. It is not reentrant. */
export const makeLock: Effect.Effect<Lock, never, Scope.Scope> = Effect.map(
  RcMap.make({ lookup: (_sessionId: string) => Semaphore.make(1) }),
  (mutexes) => (sessionId) => (effect) =>
    Effect.scoped(Effect.flatMap(RcMap.get(mutexes, sessionId), (mutex) => mutex.withPermit(effect))),
)
