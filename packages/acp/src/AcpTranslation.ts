/**
 * What an ACP client is shown of a session: a pure fold from its updates to outputs, which `AcpAgent` performs. Live
 * and replayed updates go through the same fold. The outputs have the forms of ACP v1, and the agent converts them
 * for a v2 client, so one translation serves both versions. Replace `layer` to show a session your own way, or decorate it.
 *
 * A full replacement must turn each request into an `AskPermission`, an `AskQuestion` or an `Answer`, send no history in the
 * `resume` phase, and close every tool call that it opens.
 *
 * @example
 * ```ts
 * import { AcpTranslation } from "acp-lifetime/acp"
 * import { Effect, Layer } from "effect"
 *
 * const withoutThoughts = Layer.effect(
 *   AcpTranslation.AcpTranslation,
 *   Effect.map(AcpTranslation.AcpTranslation, (inner) => ({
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
import type { Child, Fold, Input, Output, Phase, Setup } from "./internal/translation/types.ts"
import * as Usage from "./internal/translation/usage.ts"

export type { Child, Fold, Input, Output, Phase, Setup }

/** Starts a fold for each session that a client opens, and a new one whenever it loads that session again. */
export class AcpTranslation extends Context.Service<AcpTranslation, { readonly start: (setup: Setup) => Fold }>()(
  "acp-lifetime/AcpTranslation",
) {}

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

const start = (setup: Setup): Fold => {
  const tracked = fold(Tree.initial(setup), Tree.step)
  const plain = withUsage(tracked, setup.session.id)
  if (!setup.history || !setup.capabilities.session?.cursors) return plain
  const first = Cursors.initial(setup.session.id, !!setup.traits?.needsEchoes)
  return fold({ inner: plain, cursors: first }, (state, input, phase) => {
    const [inner, shown] = state.inner(input, phase)
    const [cursors, outputs] = Cursors.step(state.cursors, input, phase, shown)
    return [{ inner, cursors }, outputs]
  })
}

/** The translation that the `acp-lifetime` command uses. */
export const layer: Layer.Layer<AcpTranslation> = Layer.succeed(AcpTranslation, { start })
