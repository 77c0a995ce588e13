/** Deadlines and retries for backend calls, which have none of their own. */
import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { BackendError } from "../Backend.ts"
import type { Failure } from "../SessionEvent.ts"

type Call<A, R> = Effect.Effect<A, BackendError, R>

/** Turns a defect in a backend call into an ordinary error of that call. Only the log shows the defect itself. */
export const withoutDefects = <A, R>(call: Call<A, R>): Call<A, R> =>
  Effect.catchCauseIf(
    call,
    (cause) => !Cause.hasFails(cause),
    (cause) =>
      Effect.andThen(
        Effect.logError("A backend call died", cause),
        new BackendError({ reason: "failed", message: "The backend failed unexpectedly. The log has the details." }),
      ),
  )

/** Puts a deadline on a call. `what` completes the sentence "The backend did not …". */
export const within =
  (deadline: Duration.Input, what: string) =>
  <A, R>(call: Call<A, R>): Call<A, R> =>
    Effect.timeoutOrElse(withoutDefects(call), {
      duration: deadline,
      orElse: () => {
        const limit = Duration.format(Duration.fromInputUnsafe(deadline))
        return new BackendError({ reason: "uncertain", message: `The backend did not ${what} within ${limit}.` })
      },
    })

/** Whether the backend may give a better answer when the call is made again. */
export const isTransient = ({ reason }: BackendError): boolean => reason === "uncertain" || reason === "unavailable"

/** Tries a call that is safe to repeat up to four times. If any attempt may have taken effect, the error says so. */
export const retried = <A, R>(call: Call<A, R>): Call<A, R> =>
  Effect.suspend(() => {
    let isUncertain = false
    return call.pipe(
      Effect.tapError(({ reason }) => Effect.sync(() => (isUncertain ||= reason === "uncertain"))),
      Effect.retry({ while: isTransient, schedule: Schedule.exponential("100 millis"), times: 3 }),
      Effect.mapError((error) =>
        isUncertain ? new BackendError({ reason: "uncertain", message: error.message }) : error,
      ),
    )
  })

/** A failed call as the failure of a turn. */
export const failureOf = ({ reason, message }: BackendError): Failure => ({
  code: reason === "uncertain" ? "unavailable" : reason,
  message,
})
