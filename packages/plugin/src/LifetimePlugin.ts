/**
 * Gives an OpenCode plugin an abort signal for its executors, and an interrupt hook.
 *
 * @example
 * ```ts
 * import { withLifetime } from "acp-lifetime/plugin"
 * import { setTimeout } from "node:timers/promises"
 *
 * export default withLifetime({
 *   id: "example.nap",
 *   async setup(ctx) {
 *     await ctx.command.transform((commands) =>
 *       commands.add({ name: "nap", execute: (_, { signal }) => setTimeout(60_000, undefined, { signal }) }),
 *     )
 *   },
 * })
 * ```
 */
import type * as OpenCodeEffect from "@opencode/plugin/effect/plugin"
import { load } from "./internal/kit.ts"
import { adapt } from "./internal/promise.ts"
import type { EffectPlugin, Options, PromisePlugin } from "./internal/types.ts"

export type {
  Command,
  CommandEditor,
  CommandOptions,
  EffectContext,
  EffectPlugin,
  Interrupt,
  Options,
  PromiseContext,
  PromisePlugin,
  Signal,
} from "./internal/types.ts"

/**
 * Wraps a plugin, to be the default export of its module. The result is always an Effect plugin, because OpenCode
 * tells only those of a dropped request.
 */
export const withLifetime = (plugin: EffectPlugin | PromisePlugin, options: Options = {}): OpenCodeEffect.Plugin => ({
  id: plugin.id,
  effect: (opencode) => load("effect" in plugin ? plugin : adapt(plugin), opencode, options),
})
