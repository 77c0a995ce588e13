/** Runs a user's function that may be synchronous, or return a Promise or an Effect. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { messageOf } from "@acp-lifetime/shared/messageOf"

/** What such a function may return. */
export type Callback<R = never> = Effect.Effect<unknown, unknown, R> | PromiseLike<unknown> | void

/** The user's function threw, rejected or failed. `message` is the message of that error. */
export class CallbackFailed extends Schema.TaggedError<CallbackFailed>()("CallbackFailed", {
  message: Schema.String,
  cause: Schema.Defect(),
}) {}

const fail = (cause: unknown): Effect.Effect<never, CallbackFailed> =>
  Effect.fail(new CallbackFailed({ message: messageOf(cause), cause }))

/** Effect 3 marks its values with these symbols. A fiber is one too, but it is already running. */
const isEffect3 = (value: unknown): boolean =>
  Predicate.hasProperty(value, Symbol.for("effect/Effect")) && !Predicate.hasProperty(value, Symbol.for("effect/Fiber"))

class Effect3Value extends Schema.TaggedError<Effect3Value>()("Effect3Value", { message: Schema.String }) {}

const refuseEffect3 = Effect.failSync(
  () =>
    new Effect3Value({
      message:
        "This function returned an Effect 3 value, which Effect 4 cannot run. " +
        "Run it with Effect 3's Effect.runPromise(effect, { signal }), and return that Promise.",
    }),
)

/**
 * Waits for what a user's function returned. An Effect 3 value causes a failure, because it cannot be run and would
 * look like finished work.
 */
export const toEffect = <R>(result: Callback<R>): Effect.Effect<unknown, unknown, R> => {
  if (Effect.isEffect(result)) return result
  if (isEffect3(result)) return refuseEffect3
  return Effect.tap(
    Effect.promise(() => Promise.resolve(result)),
    // In Effect 3 an Exit, an Option and an Either are Effects as well, and a Promise may well give one as its result.
    (value) => (isEffect3(value) && !Predicate.hasProperty(value, "_tag") ? refuseEffect3 : Effect.void),
  )
}

/** A throw, a rejection, a failure and a defect all become `CallbackFailed`. */
export const call = <R>(f: () => Callback<R>): Effect.Effect<void, CallbackFailed, R> =>
  Effect.suspend(() => toEffect(f())).pipe(Effect.catch(fail), Effect.catchDefect(fail), Effect.asVoid)
