/**
 * Retries a journal's failed writes. Many writes cancel work, and nothing else would write such a record again. Without
 * a retry, the store would keep the old record, and a restart would run the cancelled work.
 */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { makeKeyedLock } from "@acp-lifetime/shared/keyedLock"
import type { Journal, JournalError } from "./service.ts"

type Records = Pick<Journal["Service"], "read" | "write">

/** A write that has failed. It has the record as JSON, because its writer may change the object afterwards. */
interface Unstored {
  readonly sessionId: string
  readonly name: string
  readonly text: string | undefined
}

const retryEvery = "1 second"

/** A record's name has no dot, so no two pairs give the same key. */
const keyOf = (sessionId: string, name: string): string => `${name}.${sessionId}`

const recordOf = ({ text }: Unstored): unknown => (text === undefined ? undefined : JSON.parse(text))

/**
 * A write that fails still reports its error, but reads give its record. It is tried again until it succeeds or a later
 * write replaces it, and for the last time when the scope closes. Each attempt runs under `claim`. A write whose claim is
 * refused is not kept, because the session is another process's.
 */
export const retryingWrites = Effect.fnUntraced(function* (
  store: Records,
  claim: (sessionId: string) => Effect.Effect<void, JournalError, Scope.Scope> = () => Effect.void,
): Effect.fn.Return<Records, never, Scope.Scope> {
  const locked = yield* makeKeyedLock
  const unstored = new Map<string, Unstored>()
  const hasUnstored = yield* Latch.make()

  const attempt: Records["write"] = (sessionId, name, record, options) => {
    const key = keyOf(sessionId, name)
    const keep = Effect.suspend(() => {
      unstored.set(key, { sessionId, name, text: JSON.stringify(record) })
      return hasUnstored.open
    })
    return claim(sessionId).pipe(
      Effect.andThen(Effect.tapError(store.write(sessionId, name, record, options), () => keep)),
      Effect.map(() => void unstored.delete(key)),
      Effect.scoped,
      Effect.uninterruptible,
    )
  }

  const retry = (key: string): Effect.Effect<void, JournalError> =>
    Effect.suspend(() => {
      const write = unstored.get(key)
      return write ? attempt(write.sessionId, write.name, recordOf(write)) : Effect.void
    })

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
    read: (sessionId, name) =>
      Effect.suspend(() => {
        const write = unstored.get(keyOf(sessionId, name))
        return write ? Effect.succeed(recordOf(write)) : store.read(sessionId, name)
      }),
    write: (sessionId, name, record, options) =>
      locked(keyOf(sessionId, name), attempt(sessionId, name, record, options)),
  }
})
