/**
 * Finds Layers that have been put together wrongly in a way that their types cannot show, and fails with the cause.
 *
 * A service that has a default, such as the journal, has no effect unless it is beneath `Sessions`. The check for a Layer
 * that two backends share is `tiedTo`, in the package `shared`.
 */
import type * as Context from "effect/Context"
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
