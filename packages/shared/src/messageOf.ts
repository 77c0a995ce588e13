import * as Cause from "effect/Cause"
import * as Predicate from "effect/Predicate"

/** What to tell the user of anything that their code threw or failed with. */
export const messageOf = (error: unknown): string => {
  // What `Effect.tryPromise` fails with names only itself.
  if (Cause.isUnknownError(error)) return messageOf(error.cause)
  if (Predicate.hasProperty(error, "message") && Predicate.isString(error.message) && error.message)
    return error.message
  return String(Predicate.hasProperty(error, "_tag") ? error._tag : error)
}
