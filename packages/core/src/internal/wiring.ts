/**
 * Finds Layers that have been put together wrongly in a way that their types cannot show, and fails with the cause.
 *
 * There are two such mistakes. Effect builds a Layer once and then shares it, so a second backend would be given the first
 * backend's sessions. And a service that has a default, such as the journal, has no effect unless it is beneath `Sessions`.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"

/** The services that a Layer was built on. */
export type Beneath = Context.Context<never>

/** Fails with a defect that tells the programmer what to change. */
export const miswired = (message: string): Effect.Effect<never> => Effect.die(new Error(message))

/** The message for a service that was provided beside or above the sessions, where they cannot use it. */
export const notBeneath = (name: string): string =>
  `${name} has no effect where it is, because the sessions were built without it. Provide it beneath Lifetime.layer, ` +
  "with Layer.provide or Layer.provideMerge. Layers that are merged side by side do not see each other."

/** Makes `layer` fail if it is used again on another instance of the service `key`, in place of sharing what it built. */
export const tiedTo =
  <I, S>(key: Context.Key<I, S>) =>
  <A, E, R>(layer: Layer.Layer<A, E, R>): Layer.Layer<A, E, R | I> => {
    // This Layer is shared like `layer` is, so it holds the service of the first use.
    const firstUse = Layer.effectContext(Effect.context<I>())
    return Layer.fromBuild(
      Effect.fnUntraced(function* (memoMap, scope) {
        const first = Context.get(yield* Layer.buildWithMemoMap(firstUse, memoMap, scope), key)
        if (first === (yield* key)) return yield* Layer.buildWithMemoMap(layer, memoMap, scope)
        return yield* miswired(
          `This Layer has been built on another ${key.key} already, and Effect would share that build. ` +
            "For a second backend, wrap that backend and all the Layers above it in Layer.fresh.",
        )
      }),
    )
  }

/** What has been built so far by one `Effect.provide`, `ManagedRuntime` or `Layer.fresh`, each of which has a memo map. */
interface Build {
  /** The Layers whose services the sessions must use. */
  readonly demands: Array<{ readonly name: string; readonly isUsed: (beneathSessions: Beneath) => boolean }>
  beneathSessions?: Beneath
}

const builds = new WeakMap<Layer.MemoMap, Build>()

/** Adds what `layer` has built to the present build. Layers are built in any order, so each addition checks every demand. */
const noting = <A, E, R>(
  layer: Layer.Layer<A, E, R>,
  add: (build: Build, built: Context.Context<A>) => void,
): Layer.Layer<A, E, R> =>
  Layer.fromBuild((memoMap, scope) =>
    Effect.tap(Layer.buildWithMemoMap(layer, memoMap, scope), (built) => {
      const build = builds.get(memoMap) ?? { demands: [] }
      builds.set(memoMap, build)
      add(build, built)
      const { demands, beneathSessions } = build
      const unmet = beneathSessions && demands.find(({ isUsed }) => !isUsed(beneathSessions))
      return unmet ? miswired(notBeneath(unmet.name)) : Effect.void
    }),
  )

/** Makes a build fail if it has both `layer` and sessions that do not use the service of `layer`. */
export const mustBeUsed = <A, E, R>(
  name: string,
  layer: Layer.Layer<A, E, R>,
  isUsed: (beneathSessions: Beneath, built: Context.Context<A>) => boolean,
): Layer.Layer<A, E, R> =>
  noting(layer, ({ demands }, built) => demands.push({ name, isUsed: (beneath) => isUsed(beneath, built) }))

/** Marks `layer` as the one that builds the sessions. `beneathOf` gives the services that they were built on. */
export const buildsSessions = <A, E, R>(
  layer: Layer.Layer<A, E, R>,
  beneathOf: (built: Context.Context<A>) => Beneath,
): Layer.Layer<A, E, R> => noting(layer, (build, built) => (build.beneathSessions = beneathOf(built)))
