/** Finds an optional service of the backend that a session is on. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Backend } from "@acp-lifetime/core/Backend"
import { Sessions } from "@acp-lifetime/core/Sessions"

/** One optional service, such as `BackendUsage`, which some sessions may have and others may lack. */
export interface BackendService<S> {
  /** Takes a session's `services`. */
  readonly find: (services: Context.Context<Backend>) => S | undefined
  readonly mayBePresent: boolean
  readonly mayBeAbsent: boolean
}

/** With a single backend, the service is the one beneath the calling Layer, since the host may have decorated it there. */
export const backendService = Effect.fnUntraced(function* <I, S>(
  key: Context.Key<I, S>,
): Effect.fn.Return<BackendService<S>, never, Sessions> {
  if ((yield* Sessions).hasAgents) {
    return { find: (services) => Context.getOrUndefined(services, key), mayBePresent: true, mayBeAbsent: true }
  }
  const service = Option.getOrUndefined(yield* Effect.serviceOption(key))
  return { find: () => service, mayBePresent: service !== undefined, mayBeAbsent: service === undefined }
})
