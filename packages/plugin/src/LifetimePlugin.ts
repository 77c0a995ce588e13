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
import type { CommandExecutor, InterruptionIntent } from "@acp-lifetime/core"
import type { CommandInvocation } from "@opencode/plugin/effect/command"
import type * as OpenCodeEffect from "@opencode/plugin/effect/plugin"
import type * as EffectRegistration from "@opencode/plugin/effect/registration"
import type * as OpenCodePromise from "@opencode/plugin/promise/plugin"
import type * as PromiseRegistration from "@opencode/plugin/promise/registration"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { load } from "./internal/kit.ts"
import { adapt } from "./internal/promise.ts"

/** An executor's signal. Its `reason` is set once it has aborted. */
export type Signal = InterruptionIntent.Signal

/** What an interrupt hook is called with. */
export interface Interrupt {
  readonly sessionID: CommandInvocation["sessionID"]
  readonly intent: InterruptionIntent.UserIntent
}

export interface CommandOptions {
  /** `continue` keeps the executor running when the client goes away. The default is `abort`. */
  readonly onDisconnect?: "abort" | "continue" | undefined
}

export interface Command<Result> extends CommandOptions {
  readonly name: string
  readonly description?: string
  readonly execute: (input: CommandInvocation, options: { readonly signal: Signal }) => Result
}

export interface CommandEditor<Result> {
  add(command: Command<Result>): void
}

/** OpenCode's context for an Effect plugin, with the signal and the hook. */
export interface EffectContext extends Omit<OpenCodeEffect.Context, "command" | "session"> {
  readonly command: Omit<OpenCodeEffect.Context["command"], "transform"> & {
    readonly transform: EffectRegistration.Transform<CommandEditor<Effect.Effect<unknown, unknown, Scope.Scope>>>
  }
  readonly session: OpenCodeEffect.Context["session"] & {
    readonly hook: (
      name: "interrupt",
      callback: (interrupt: Interrupt) => Effect.Effect<unknown, unknown>,
    ) => Effect.Effect<EffectRegistration.Registration, never, Scope.Scope>
  }
}

/** OpenCode's context for a Promise plugin, with the signal and the hook. */
export interface PromiseContext extends Omit<OpenCodePromise.Context, "command" | "session"> {
  readonly command: Omit<OpenCodePromise.Context["command"], "transform"> & {
    readonly transform: PromiseRegistration.Transform<CommandEditor<PromiseLike<unknown> | void>>
  }
  readonly session: OpenCodePromise.Context["session"] & {
    readonly hook: (
      name: "interrupt",
      callback: (interrupt: Interrupt) => PromiseLike<unknown> | void,
    ) => Promise<PromiseRegistration.Registration>
  }
}

export interface EffectPlugin {
  readonly id: string
  /** Commands registered with `CommandExecutor` appear as OpenCode commands. */
  readonly effect: (
    context: EffectContext,
  ) => Effect.Effect<void, never, Scope.Scope | CommandExecutor.CommandExecutor | InterruptionIntent.InterruptionIntent>
}

export interface PromisePlugin {
  readonly id: string
  readonly setup: (context: PromiseContext) => ReturnType<OpenCodePromise.Plugin["setup"]>
}

export interface Options {
  /** Settings by command name, for a plugin that you cannot edit. They win over the command's own. */
  readonly commands?: Readonly<Record<string, CommandOptions>> | undefined
}

/** The result is always an Effect plugin, since OpenCode tells only those of a dropped request. */
export const withLifetime = (plugin: EffectPlugin | PromisePlugin, options: Options = {}): OpenCodeEffect.Plugin => ({
  id: plugin.id,
  effect: (host) => load("effect" in plugin ? plugin : adapt(plugin), host, options),
})
