/** A lock for each session. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"

/** Runs an Effect while no other holds the lock of this session. */
export type Lock = (sessionId: string) => <A, E>(effect: Effect.Effect<A, E>) => Effect.Effect<A, E>

/** One mutex for each session, which exists only while it is in use. It is not reentrant. */
export const makeLock: Effect.Effect<Lock> = Effect.sync(() => {
  const mutexes = new Map<string, { readonly semaphore: Semaphore.Semaphore; users: number }>()
  return (sessionId) => (effect) =>
    Effect.acquireUseRelease(
      Effect.sync(() => {
        const mutex = mutexes.get(sessionId) ?? { semaphore: Semaphore.makeUnsafe(1), users: 0 }
        mutexes.set(sessionId, mutex)
        mutex.users += 1
        return mutex
      }),
      ({ semaphore }) => semaphore.withPermit(effect),
      (mutex) => Effect.sync(() => --mutex.users === 0 && mutexes.delete(sessionId)),
    )
})
