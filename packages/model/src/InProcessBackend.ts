/**
 * A backend for your own agent. You supply one step, which is one call of the model and its tools. The backend adds
 * the intake, cycles, steering, interruption, fork, rollback and stored history.
 *
 * @example
 * ```ts
 * import { InProcessBackend } from "acp-lifetime"
 *
 * const backend = InProcessBackend.layer({
 *   step: ({ history, text }) => text(`I have read ${history.length} messages.`),
 * })
 * ```
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { KeyValueStore } from "effect/persistence/KeyValueStore"
import * as Scope from "effect/Scope"
import { Backend, BackendHistory, BackendSessions } from "@acp-lifetime/core/Backend"
import { StepFailed } from "./internal/engine/failure.ts"
import { make } from "./internal/inProcess/backend.ts"
import type {
  Asker,
  Host,
  Message,
  Notice,
  Part,
  Step,
  StepContext,
  ToolContext,
  ToolResult,
} from "./internal/inProcess/types.ts"

export type { Asker, Message, Notice, Part, Step, StepContext, ToolContext, ToolResult }

export { StepFailed }

/** What the host can do to a session from outside a step. */
export class InProcessBackend extends Context.Service<InProcessBackend, Host>()("acp-lifetime/InProcessBackend") {}

/** The options of `layer` and `layerDurable`. */
export interface Options<R = never> {
  readonly step: Step<R>
}

/** The services that the layers of this backend provide. */
export type Services = Backend | BackendHistory | BackendSessions | InProcessBackend

const build = Effect.fnUntraced(function* <R>({ step }: Options<R>, store?: KeyValueStore) {
  const context = Context.omit(Scope.Scope)(yield* Effect.context<Exclude<R, Scope.Scope>>())
  const provided = ((input) => Effect.provideContext(step(input), context)) as Step
  const { engine, host } = yield* make(provided, store)
  const { backend, history, list } = engine
  return Context.make(Backend, backend).pipe(
    Context.add(BackendHistory, history),
    Context.add(BackendSessions, { list }),
    Context.add(InProcessBackend, host),
  )
})

/** Keeps history in memory. */
export const layer = <R = never>(options: Options<R>): Layer.Layer<Services, never, Exclude<R, Scope.Scope>> =>
  Layer.effectContext(build(options))

/** Also keeps history in the `KeyValueStore`. A cycle is stored before its end is reported. */
export const layerDurable = <R = never>(
  options: Options<R>,
): Layer.Layer<Services, never, Exclude<R, Scope.Scope> | KeyValueStore> =>
  Layer.effectContext(KeyValueStore.use((store) => build(options, store)))
