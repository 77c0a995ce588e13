/** One lock for each key. A lock exists only while a fiber holds it or waits for it. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"

/**
 * Runs an effect while no other effect runs under the same key. The lock is not reentrant. If the lock is free, the
 * effect starts without suspending, so a later message from the same client cannot overtake it.
 */
export type KeyedLock = <A, E, R>(key: string, effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>

/** Makes a set of locks. */
export const makeKeyedLock: Effect.Effect<KeyedLock> = Effect.sync(() => {
  const locks = new Map<string, { readonly semaphore: Semaphore.Semaphore; users: number }>()
  return (key, effect) =>
    Effect.acquireUseRelease(
      Effect.sync(() => {
        const lock = locks.get(key) ?? { semaphore: Semaphore.makeUnsafe(1), users: 0 }
        locks.set(key, lock)
        lock.users += 1
        return lock
      }),
      ({ semaphore }) => semaphore.withPermit(effect),
      (lock) => Effect.sync(() => --lock.users === 0 && locks.delete(key)),
    )
})
