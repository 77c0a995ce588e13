/**
 * Retries a journal's failed writes. Many writes cancel work, and nothing else would write such a record again. Without
 * a retry, the store would keep the old record, and a restart would run the cancelled work.
 */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { makeKeyedLock } from "@acp-lifetime/shared/keyedLock"

/** Texts by key. Writing `undefined` removes one. */
export interface Texts<E> {
  readonly read: (key: string) => Effect.Effect<string | undefined, E>
  readonly write: (key: string, text: string | undefined) => Effect.Effect<void, E>
}

const retryEvery = "1 second"

/**
 * A write that fails still reports its error, but reads give its text. It is tried again until it succeeds or a later
 * write replaces it, and for the last time when the scope closes.
 */
export const retryingWrites = Effect.fnUntraced(function* <E>(
  store: Texts<E>,
): Effect.fn.Return<Texts<E>, never, Scope.Scope> {
  const locked = yield* makeKeyedLock
  const unstored = new Map<string, string | undefined>()
  const hasUnstored = yield* Latch.make()

  const attempt = (key: string, text: string | undefined): Effect.Effect<void, E> =>
    store.write(key, text).pipe(
      Effect.tapError(() => Effect.suspend(() => (unstored.set(key, text), hasUnstored.open))),
      Effect.map(() => void unstored.delete(key)),
      Effect.uninterruptible,
    )

  const retry = (key: string): Effect.Effect<void, E> =>
    Effect.suspend(() => (unstored.has(key) ? attempt(key, unstored.get(key)) : Effect.void))

  const retryAll = Effect.suspend(() =>
    Effect.forEach([...unstored.keys()], (key) => Effect.ignore(locked(key, retry(key))), { discard: true }),
  )

  yield* Effect.addFinalizer(() => retryAll)
  yield* hasUnstored.await.pipe(
    Effect.andThen(Effect.sleep(retryEvery)),
    Effect.andThen(hasUnstored.close),
    Effect.andThen(retryAll),
    Effect.forever,
    Effect.forkScoped,
  )

  return {
    read: (key) => Effect.suspend(() => (unstored.has(key) ? Effect.succeed(unstored.get(key)) : store.read(key))),
    write: (key, text) => locked(key, attempt(key, text)),
  }
})
