/**
 * What an ACP client is shown of a session: a pure fold from its updates to outputs, which `AcpAgent` performs. Live
 * and replayed updates go through the same fold. Replace `layer` to show a session your own way, or decorate it.
 *
 * @example
 * ```ts
 * import { AcpTranslation } from "acp-lifetime/acp"
 * import { Effect, Layer } from "effect"
 *
 * const withoutThoughts = Layer.effect(
 *   AcpTranslation.AcpTranslation,
 *   Effect.map(AcpTranslation.AcpTranslation, (inner) => ({
 *     servesV2: true,
 *     start: (setup: AcpTranslation.Setup) =>
 *       AcpTranslation.fold(inner.start(setup), (next, input, phase) =>
 *         input._tag === "TextDelta" && input.kind === "thought" ? [next, []] : next(input, phase),
 *       ),
 *   })),
 * ).pipe(Layer.provide(AcpTranslation.layer))
 * ```
 */
import * as Context from "effect/Context"
import * as Layer from "effect/Layer"
import * as Cursors from "./internal/translation/cursors.ts"
import * as Tree from "./internal/translation/tree.ts"
import type { Child, Fold, Input, InputV2, Output, OutputV2, Phase, Setup } from "./internal/translation/types.ts"
import * as Usage from "./internal/translation/usage.ts"
import * as V1 from "./internal/v1/rendering.ts"

export type { Child, Fold, Input, InputV2, Output, OutputV2, Phase, Setup }

/** Starts a fold for each session that a client opens, and a new one whenever it loads that session again. */
export class AcpTranslation extends Context.Service<
  AcpTranslation,
  {
    readonly start: (setup: Setup) => Fold
    /**
     * Set it in a decorator that also works on the folds of v2 clients, whose `Setup` has `v2`. Without it the agent
     * offers v1 alone, so that no client gets past what a translation hides.
     *
     * @experimental
     */
    readonly servesV2?: boolean | undefined
  }
>()("acp-lifetime/AcpTranslation") {}

/** Makes a `Fold` of a state and its transition function. */
export const fold = <State>(
  state: State,
  step: (state: State, input: Input, phase: Phase) => readonly [State, ReadonlyArray<Output>],
): Fold => {
  const self: Fold = (input, phase) => {
    const [next, outputs] = step(state, input, phase)
    return [next === state ? self : fold(next, step), outputs]
  }
  return self
}

const withUsage = (inner: Fold, sessionId: string): Fold =>
  fold({ inner, usage: Usage.initial(sessionId) }, (state, input, phase) => {
    const [inner, shown] = state.inner(input, phase)
    const [usage, outputs] = Usage.step(state.usage, input, phase)
    const next = inner === state.inner && usage === state.usage ? state : { inner, usage }
    return [next, outputs.length === 0 ? shown : [...shown, ...outputs]]
  })

const withReport = (setup: Setup, { rendering, report }: Tree.V2): Fold =>
  fold({ tree: Tree.initial(setup, rendering), report }, (state, input, phase) => {
    const [tree, shown] = Tree.step(state.tree, input, phase)
    const [report, outputs] = state.report(tree, input, phase, shown)
    return [tree === state.tree && report === state.report ? state : { tree, report }, outputs]
  })

const start = (setup: Setup): Fold => {
  const tracked = setup.v2 ? withReport(setup, setup.v2 as Tree.V2) : fold(Tree.initial(setup, V1.rendering), Tree.step)
  const plain = withUsage(tracked, setup.session.id)
  if (!setup.history || !setup.capabilities.session?.cursors) return plain
  return fold({ inner: plain, cursors: Cursors.initial(setup.session.id, !!setup.v2) }, (state, input, phase) => {
    const [inner, shown] = state.inner(input, phase)
    const [cursors, outputs] = Cursors.step(state.cursors, input, phase, shown)
    return [{ inner, cursors }, outputs]
  })
}

/** The translation that the `acp-lifetime` command uses. */
export const layer: Layer.Layer<AcpTranslation> = Layer.succeed(AcpTranslation, { start, servesV2: true })
