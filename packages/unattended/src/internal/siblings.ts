/**
 * Lets the Layers of this package find each other's services, in whatever order they were provided. A Layer's context holds
 * only the Layers beneath it, so each Layer also enters its service here, under the `Sessions` that it was built on.
 */
import { Sessions } from "@acp-lifetime/core/Sessions"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"

const siblingsOf = new WeakMap<Sessions["Service"], Context.Context<never>>()

/** Lets the other Layers on the same `Sessions` find `service` until the scope closes. */
export const shareWithSiblings = Effect.fnUntraced(function* <I, S>(
  key: Context.Key<I, S>,
  service: S,
): Effect.fn.Return<S, never, Sessions | Scope.Scope> {
  const sessions = yield* Sessions
  const change = (apply: (siblings: Context.Context<never>) => Context.Context<never>): Effect.Effect<unknown> =>
    Effect.sync(() => siblingsOf.set(sessions, apply(siblingsOf.get(sessions) ?? Context.empty())))
  yield* Effect.acquireRelease(change(Context.add(key, service)), () => change(Context.omit(key)))
  return service
})

/**
 * Gives a function that finds another Layer's service. Call that function at each use, because the other Layer may be built
 * later. A service that was provided to the calling Layer is preferred, since the host may have decorated it.
 */
export const sibling = Effect.fnUntraced(function* <I, S>(
  key: Context.Key<I, S>,
): Effect.fn.Return<() => S | undefined, never, Sessions> {
  const sessions = yield* Sessions
  const provided = Option.getOrUndefined(yield* Effect.serviceOption(key))
  return () => provided ?? Context.getOrUndefined(siblingsOf.get(sessions) ?? Context.empty(), key)
})
