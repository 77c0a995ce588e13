import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"

/**
 * Makes `layer` fail if it is used again on another instance of the service `key`. Effect builds a Layer once and then shares
 * the result, so the second use would otherwise get services that were built on the first instance.
 */
export const tiedTo =
  <I, S>(key: Context.Key<I, S>) =>
  <A, E, R>(layer: Layer.Layer<A, E, R>): Layer.Layer<A, E, R | I> => {
    // This Layer is shared like `layer` is, so it holds the service of the first use.
    const firstUse = Layer.effectContext(Effect.context<I>())
    return Layer.fromBuild(
      Effect.fnUntraced(function* (memoMap, scope) {
        const first = Context.get(yield* Layer.buildWithMemoMap(firstUse, memoMap, scope), key)
        if (first === (yield* key)) return yield* Layer.buildWithMemoMap(layer, memoMap, scope)
        const message =
          `This Layer has been built on another ${key.key} already, and Effect would share that build. ` +
          "To serve several backends, provide Agents.layer in the place of one. " +
          "For a second, separate set of sessions, wrap its backend and all the Layers above it in Layer.fresh."
        return yield* Effect.die(new Error(message))
      }),
    )
  }
