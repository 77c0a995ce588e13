/** Deadlines and retries for backend calls, which have none of their own. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { BackendError } from "../Backend.ts"
import type { Failure } from "../SessionEvent.ts"

type Call<A, R> = Effect.Effect<A, BackendError, R>

/** `what` completes "The backend did not …". */
export const within =
  (deadline: Duration.Input, what: string) =>
  <A, R>(call: Call<A, R>): Call<A, R> =>
    Effect.timeoutOrElse(call, {
      duration: deadline,
      orElse: () => {
        const limit = Duration.format(Duration.fromInputUnsafe(deadline))
        return new BackendError({ reason: "uncertain", message: `The backend did not ${what} within ${limit}.` })
      },
    })

/** For calls that are safe to repeat. If any attempt may have taken effect, the error says so. */
export const retried = <A, R>(call: Call<A, R>): Call<A, R> =>
  Effect.suspend(() => {
    let uncertain = false
    return call.pipe(
      Effect.retry({
        schedule: Schedule.exponential("100 millis"),
        times: 3,
        while: ({ reason }) => {
          uncertain ||= reason === "uncertain"
          return reason === "uncertain" || reason === "unavailable"
        },
      }),
      Effect.mapError((error) =>
        uncertain ? new BackendError({ reason: "uncertain", message: error.message }) : error,
      ),
    )
  })

export const failureOf = ({ reason, message }: BackendError): Failure => ({
  code: reason === "uncertain" ? "unavailable" : reason,
  message,
})
