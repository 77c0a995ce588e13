/** Goals in plugin storage. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import { Goal, Goals } from "./Goal.ts"

export interface Storage {
  readonly get: (key: string) => Effect.Effect<unknown>
  readonly set: (key: string, value: Schema.Json) => Effect.Effect<void>
}

/** Storage is shared by all directories and has no compare-and-set, hence the session as key and the lock. */
export const make = (storage: Storage): Goals["Service"] => {
  const lock = Semaphore.makeUnsafe(1)
  const get = (sessionId: string): Effect.Effect<Goal | undefined> =>
    Effect.map(storage.get(sessionId), (stored) => Option.getOrUndefined(Schema.decodeUnknownOption(Goal)(stored)))

  return Goals.of({
    get: (sessionId) => lock.withPermit(get(sessionId)),
    set: (sessionId, goal) => lock.withPermit(storage.set(sessionId, goal)),
    updateActive: Effect.fnUntraced(
      function* (sessionId, change) {
        const goal = yield* get(sessionId)
        if (goal?.status !== "active") return undefined
        const changed = change(goal)
        yield* storage.set(sessionId, changed)
        return changed
      },
      (update) => lock.withPermit(update),
    ),
  })
}
