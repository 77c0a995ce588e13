/**
 * The intake, the cycles, the event stream and the stored history of a backend, for a model that has none of them. You
 * supply a driver, which runs one cycle. `InProcessBackend` and `AcpBackend` are both built on it.
 *
 * @example
 * ```ts
 * import { Backend, Content, CycleEngine } from "acp-lifetime"
 * import { Effect, Layer } from "effect"
 *
 * const echo: CycleEngine.Driver = (cycle) =>
 *   Effect.sync(() => {
 *     for (const { content } of cycle.deliver()) {
 *       const step = cycle.beginStep()
 *       step.write("text", Content.textOf(content))
 *       step.end()
 *     }
 *     return { _tag: "Completed" }
 *   })
 *
 * const layer = Layer.effect(Backend.Backend, Effect.map(CycleEngine.make(echo), ({ backend }) => backend))
 * ```
 */
import * as Effect from "effect/Effect"
import type { KeyValueStore } from "effect/persistence/KeyValueStore"
import type * as Scope from "effect/Scope"
import * as Engines from "./internal/engine/backend.ts"
import type { Cycle, Driver, Engine, NewSession, Outline, PastTurn, Session, Step } from "./internal/engine/types.ts"

export type { Cycle, Driver, Engine, NewSession, Outline, PastTurn, Session, Step }

/** Runs cycles until the scope closes. With a `store`, each is stored before its end is reported. */
export const make = (driver: Driver, store?: KeyValueStore): Effect.Effect<Engine, never, Scope.Scope> =>
  Effect.map(
    Engines.make((cycle) => driver(cycle), store),
    ({ engine }) => engine,
  )
