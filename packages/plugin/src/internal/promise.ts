/** Runs a Promise plugin as an Effect plugin, through the adapter that OpenCode itself uses. */
import { AsyncLocalStorage } from "node:async_hooks"
import type { Context as OpenCodeContext } from "@opencode/plugin/promise/plugin"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { asEffect } from "./kit.ts"
import type { Command, EffectContext, EffectPlugin, PromiseContext, PromisePlugin, Signal } from "./types.ts"

/**
 * Holds the executor that the current call comes from. Once the executor has settled, work that it left running is not
 * guarded.
 */
const caller = new AsyncLocalStorage<{ readonly sessionID: string; readonly signal: Signal; settled: boolean }>()

/**
 * Runs an executor with `caller` set. Its result is passed on unchanged, so that `CommandExecutor` can refuse an Effect
 * 3 value.
 */
const traced = (command: Command<PromiseLike<unknown> | void>): Command<Effect.Effect<unknown, unknown>> => ({
  ...command,
  execute: (input, options) => {
    const run = { sessionID: input.sessionID, signal: options.signal, settled: false }
    const result = caller.run(run, () => command.execute(input, options))
    const settle = (): void => void (run.settled = true)
    void Promise.resolve(result).then(settle, settle)
    return asEffect(result)
  },
})

/**
 * Rejects a call that would start a cycle for a stopped executor. A Promise cannot be interrupted, so this is what ends
 * an executor that ignores its signal.
 */
const guarded =
  <
    Input extends { readonly sessionID: string; readonly resume?: boolean | null | undefined },
    Rest extends Array<unknown>,
    Output,
  >(
    admit: (input: Input, ...rest: Rest) => Promise<Output>,
  ) =>
  (input: Input, ...rest: Rest): Promise<Output> => {
    const run = caller.getStore()
    const reason = run?.sessionID === input.sessionID && !run.settled ? run.signal.reason : undefined
    return reason && reason.intent !== "disconnect" && input.resume !== false
      ? Promise.reject(reason)
      : admit(input, ...rest)
  }

const contextOf = (
  adapted: OpenCodeContext,
  ctx: EffectContext,
  run: <A>(effect: Effect.Effect<A, never, Scope.Scope>) => Promise<A>,
): PromiseContext => ({
  ...adapted,
  session: {
    ...adapted.session,
    // The adapter passes every hook name on to the kit, so `interrupt` works although the adapter's types lack it.
    hook: adapted.session.hook as PromiseContext["session"]["hook"],
    prompt: guarded(adapted.session.prompt),
    synthetic: guarded(adapted.session.synthetic),
  },
  command: {
    ...adapted.command,
    // The adapter's own transform drops an executor's second argument.
    transform: async (edit) => {
      const { dispose } = await run(
        ctx.command.transform((editor) => edit({ add: (command) => editor.add(traced(command)) })),
      )
      return { dispose: () => run(dispose) }
    },
  },
})

/** Gives a Promise plugin the form of an Effect plugin. */
export const adapt = (plugin: PromisePlugin): EffectPlugin => ({
  id: plugin.id,
  effect: Effect.fnUntraced(function* (ctx) {
    // The import is dynamic because OpenCode supplies this module, and elsewhere it may not be installed.
    const { fromPromise } = yield* Effect.promise(() => import("@opencode/plugin/promise/adapter"))
    const run = Effect.runPromiseWith(yield* Effect.context<Scope.Scope>())
    yield* fromPromise({ id: plugin.id, setup: (adapted) => plugin.setup(contextOf(adapted, ctx, run)) }).effect(ctx)
  }),
})
