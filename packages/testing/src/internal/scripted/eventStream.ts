/** Wraps the backend's event stream, so that a test can delay, cut or refuse it. */
import { Backend } from "@acp-lifetime/core"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Stream from "effect/Stream"
import type { EventStreamControl } from "./types.ts"

type Connect = Backend.Backend["Service"]["connect"]

const unavailable = (message: string): Backend.BackendError =>
  new Backend.BackendError({ reason: "unavailable", message })

export const makeEventStream = (
  inner: Connect,
): { readonly control: EventStreamControl; readonly connect: Connect } => {
  const flowing = Latch.makeUnsafe(true)
  let lost = Deferred.makeUnsafe<never, Backend.BackendError>()
  let refusing = false

  return {
    control: {
      pause: Effect.asVoid(flowing.close),
      resume: Effect.asVoid(flowing.open),
      cut: Effect.suspend(() => {
        const current = lost
        lost = Deferred.makeUnsafe()
        return Effect.asVoid(Deferred.fail(current, unavailable("The event stream was cut.")))
      }),
      refuse: Effect.sync(() => void (refusing = true)),
      accept: Effect.sync(() => void (refusing = false)),
    },
    connect: Effect.gen(function* () {
      if (refusing) return yield* unavailable("The connection was refused.")
      const mine = lost
      const cut = Deferred.await(mine)
      // An event takes no turn of the scheduler unless the stream is paused, so the stream lags only when a test says
      // so.
      const pass = Effect.suspend(() => {
        if (Deferred.isDoneUnsafe(mine)) return cut
        return flowing.isOpen() ? Effect.void : Effect.raceFirst(cut, flowing.await)
      })
      return (yield* inner).pipe(
        Stream.interruptWhen(cut),
        Stream.rechunk(1),
        Stream.tap(() => pass),
      )
    }),
  }
}
