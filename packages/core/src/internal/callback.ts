/** Runs a user's function that may be synchronous, or return a Promise or an Effect. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { messageOf } from "./message.ts"

export type Callback<R = never> = Effect.Effect<unknown, unknown, R> | PromiseLike<unknown> | void

export class CallbackFailed extends Schema.TaggedError<CallbackFailed>()("CallbackFailed", {
  message: Schema.String,
  cause: Schema.Defect(),
}) {}

const fail = (cause: unknown): Effect.Effect<never, CallbackFailed> =>
  Effect.fail(new CallbackFailed({ message: messageOf(cause), cause }))

export const toEffect = <R>(result: Callback<R>): Effect.Effect<unknown, unknown, R> =>
  Effect.isEffect(result) ? result : Effect.promise(() => Promise.resolve(result))

/** A throw, a rejection, a failure and a defect all become `CallbackFailed`. */
export const call = <R>(f: () => Callback<R>): Effect.Effect<void, CallbackFailed, R> =>
  Effect.suspend(() => toEffect(f())).pipe(Effect.catch(fail), Effect.catchDefect(fail), Effect.asVoid)
