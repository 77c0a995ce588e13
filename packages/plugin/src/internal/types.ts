/** The types that `LifetimePlugin` exports. */
import type { CommandExecutor, InterruptionIntent } from "@acp-lifetime/core"
import type { CommandInvocation } from "@opencode/plugin/effect/command"
import type * as OpenCodeEffect from "@opencode/plugin/effect/plugin"
import type * as EffectRegistration from "@opencode/plugin/effect/registration"
import type * as OpenCodePromise from "@opencode/plugin/promise/plugin"
import type * as PromiseRegistration from "@opencode/plugin/promise/registration"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"

/** An executor's signal. Its `reason` is set once it has aborted. */
export type Signal = InterruptionIntent.Signal

/** What an interrupt hook is called with. */
export interface Interrupt {
  readonly sessionID: CommandInvocation["sessionID"]
  readonly intent: InterruptionIntent.UserIntent
}

/** How the kit runs a command. */
export interface CommandOptions {
  /** `continue` keeps the executor running when the client goes away. The default is `abort`. */
  readonly onDisconnect?: "abort" | "continue" | undefined
}

/** An OpenCode command whose executor is also given a signal. `Result` is an Effect or a Promise. */
export interface Command<Result> extends CommandOptions {
  readonly name: string
  readonly description?: string
  readonly execute: (input: CommandInvocation, options: { readonly signal: Signal }) => Result
}

/** What `ctx.command.transform` adds commands with. */
export interface CommandEditor<Result> {
  add(command: Command<Result>): void
}

type OpenCodeSessionApi = OpenCodeEffect.Context["session"]

/** OpenCode brands its session ids. These overloads also take the plain string that the library's services give. */
type WithPlainIds = {
  readonly [Name in keyof OpenCodeSessionApi]: OpenCodeSessionApi[Name] extends (input: infer Input) => infer Output
    ? Input extends Pick<CommandInvocation, "sessionID">
      ? (input: Omit<Input, "sessionID"> & { readonly sessionID: string }) => Output
      : unknown
    : unknown
}

/** OpenCode's context for an Effect plugin, with the signal and the hook. A `sessionID` may be any string. */
export interface EffectContext extends Omit<OpenCodeEffect.Context, "command" | "session"> {
  readonly command: Omit<OpenCodeEffect.Context["command"], "transform"> & {
    readonly transform: EffectRegistration.Transform<CommandEditor<Effect.Effect<unknown, unknown, Scope.Scope>>>
  }
  readonly session: WithPlainIds &
    OpenCodeSessionApi & {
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

/** A plugin written with Effect 4. */
export interface EffectPlugin {
  readonly id: string
  /** Commands registered with `CommandExecutor` appear as OpenCode commands. */
  readonly effect: (
    context: EffectContext,
  ) => Effect.Effect<void, never, Scope.Scope | CommandExecutor.CommandExecutor | InterruptionIntent.InterruptionIntent>
}

/** A plugin written with Promises. */
export interface PromisePlugin {
  readonly id: string
  readonly setup: (context: PromiseContext) => ReturnType<OpenCodePromise.Plugin["setup"]>
}

/** The options of `withLifetime`. */
export interface Options {
  /** Settings by command name, for a plugin that you cannot edit. They win over the command's own. */
  readonly commands?: Readonly<Record<string, CommandOptions>> | undefined
}
