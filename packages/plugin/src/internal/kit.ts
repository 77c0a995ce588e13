/**
 * Loads one instance of a wrapped plugin: builds its services, adds it to the registry, and gives it an extended `ctx`.
 */
import { CommandExecutor, InterruptionIntent } from "@acp-lifetime/core"
import type { CommandDefinition, CommandInvocation } from "@opencode/plugin/effect/command"
import type { Context as OpenCodeContext } from "@opencode/plugin/effect/plugin"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Command, EffectContext, EffectPlugin, Interrupt, Options } from "./types.ts"
import { type Cycles, watchCycles } from "./cycles.ts"
import { type Kit, registry, touch } from "./registry.ts"
import { addWhileOpen, serve } from "./serve.ts"
import * as Stops from "./stops.ts"
import { awaitDecision, watch } from "./watch.ts"

type Intents = InterruptionIntent.InterruptionIntent["Service"]
type Executor = CommandExecutor.CommandExecutor["Service"]
type AnyCommand = Command<ReturnType<CommandExecutor.Command["execute"]>>
type Tracked = Map<InterruptionIntent.Run, string>

/**
 * Types an executor's result as an Effect. This is safe because `CommandExecutor` receives the result, and accepts
 * Promises too.
 */
export const asEffect = (result: ReturnType<AnyCommand["execute"]>): Effect.Effect<unknown, unknown> =>
  result as Effect.Effect<unknown, unknown>

/** Copies a part of OpenCode's context with some members replaced. Members that a spread would miss stay reachable. */
const overriding = <Base extends object, Members extends object>(
  base: Base,
  members: Members,
): Omit<Base, keyof Members> & Members => Object.setPrototypeOf({ ...base, ...members }, base)

/**
 * Wraps the service so that `tracked` lists each run with its session. A run can then be aborted without firing the
 * hooks.
 */
const listing = (intents: Intents, tracked: Tracked): Intents => ({
  ...intents,
  track: (sessionID, options) =>
    Effect.acquireRelease(
      Effect.tap(intents.track(sessionID, options), (run) => Effect.sync(() => tracked.set(run, sessionID))),
      (run) => Effect.sync(() => tracked.delete(run)),
    ),
})

const invocationOf = ({ sessionID, prompt }: CommandInvocation): CommandExecutor.Invocation => ({
  sessionId: sessionID,
  text: prompt.text,
  attachments: (prompt.files ?? []).map(({ uri, name }) => ({ _tag: "Link", uri, name })),
})

const definitionOf = (kit: Kit, executor: Executor, cycles: Cycles, command: AnyCommand): CommandDefinition => ({
  ...command,
  execute: Effect.fnUntraced(function* (input) {
    if (!(yield* Stops.claim(kit.directory, input.sessionID, command.name))) return
    const drainCycles = cycles.drainFrom(input)
    let signal: AbortSignal | undefined
    const execute: CommandExecutor.Command["execute"] = (_, options) => {
      signal = options.signal
      return command.execute(input, options)
    }
    // The drain records that the executor has finished, because after a disconnect nobody waits for the command's
    // result.
    const drain = (): Effect.Effect<void> => {
      if (signal?.aborted === false) touch(input.sessionID).finished = true
      return drainCycles()
    }
    const result = yield* executor.run({ ...command, execute }, invocationOf(input), { drain })
    // The plugin was unloaded: a real disconnect would have interrupted this fiber. The client still waits, so report a
    // failure.
    if (result._tag === "Stopped" && result.intent === "disconnect")
      return yield* new CommandExecutor.CommandFailed({
        command: command.name,
        message: `The plugin ${kit.id} was unloaded while /${command.name} was running. Run the command again.`,
        cause: result,
      })
  }),
})

const sessionOf = (opencode: OpenCodeContext, kit: Kit, intents: Intents): EffectContext["session"] => {
  const onInterrupt = Effect.fnUntraced(function* (
    callback: (interrupt: Interrupt) => Effect.Effect<unknown, unknown>,
  ) {
    const scope = yield* Scope.fork(yield* Effect.scope)
    yield* intents
      .onInterrupt(({ sessionId, intent }) => callback({ sessionID: sessionId as Interrupt["sessionID"], intent }))
      .pipe(Scope.provide(scope))
    return { dispose: Scope.close(scope, Exit.void) }
  })
  const hook = (
    ...args: Parameters<OpenCodeContext["session"]["hook"]> | ["interrupt", Parameters<typeof onInterrupt>[0]]
  ) => (args[0] === "interrupt" ? onInterrupt(args[1]) : opencode.session.hook(...args))

  const session: OpenCodeContext["session"] = overriding(opencode.session, {
    hook: hook as OpenCodeContext["session"]["hook"],
    interrupt: (input) => Stops.ownInterrupt(input.sessionID, opencode.session.interrupt(input)),
    wait: (input) => Effect.tap(opencode.session.wait(input), awaitDecision(opencode, kit, input)),
  } satisfies Partial<OpenCodeContext["session"]>)
  // The brand of an id exists only in the types.
  return session as EffectContext["session"]
}

/** Keeps OpenCode's list of commands up to date with the commands that the plugin registers with `CommandExecutor`. */
const publish = Effect.fnUntraced(function* (ctx: EffectContext, executor: Executor) {
  let current = yield* executor.list
  yield* ctx.command.transform((editor) => {
    for (const { name, description, onDisconnect, execute } of current)
      editor.add({
        name,
        ...(description === undefined ? {} : { description }),
        onDisconnect,
        execute: (input, options) => asEffect(execute(invocationOf(input), options)),
      })
  })
  yield* executor.changes.pipe(
    Stream.filter((commands) => commands !== current),
    Stream.runForEach((commands) => {
      current = commands
      return ctx.command.reload()
    }),
    Effect.forkScoped,
  )
})

const notEffect4 = (id: string): string =>
  `The effect() of ${id} did not return an Effect 4 value. Give a plugin that uses Effect 3 or Promises a setup() instead.`

/** Sets a plugin up on the kit, until the scope closes. */
export const load = Effect.fnUntraced(function* (
  plugin: EffectPlugin,
  opencode: OpenCodeContext,
  options: Options,
): Effect.fn.Return<void, never, Scope.Scope> {
  const tracked: Tracked = new Map()
  // The layers are fresh, or plugins that load under one memo map would share their hooks and commands.
  const base = yield* Layer.build(Layer.fresh(InterruptionIntent.layer))
  const intents = listing(Context.get(base, InterruptionIntent.InterruptionIntent), tracked)
  const services = yield* CommandExecutor.layer.pipe(
    Layer.provideMerge(Layer.succeed(InterruptionIntent.InterruptionIntent, intents)),
    Layer.fresh,
    Layer.build,
  )
  const executor = Context.get(services, CommandExecutor.CommandExecutor)
  const cycles = yield* watchCycles(opencode)
  const commands = new Set<string>()
  const kit: Kit = {
    id: plugin.id,
    directory: opencode.location.directory,
    commands,
    runs: (sessionID) => [...tracked].flatMap(([run, owner]) => (owner === sessionID ? [run] : [])),
    stop: intents.stop,
  }
  const ctx: EffectContext = overriding(opencode, {
    session: sessionOf(opencode, kit, intents),
    command: {
      ...opencode.command,
      transform: (edit) =>
        opencode.command.transform((editor) =>
          edit({
            add: (command) => {
              commands.add(command.name)
              editor.add(definitionOf(kit, executor, cycles, { ...command, ...options.commands?.[command.name] }))
            },
          }),
        ),
    },
  } satisfies Partial<EffectContext>)

  yield* serve(opencode)
  yield* addWhileOpen(registry.kits, kit)
  yield* watch(opencode, kit)
  const setUp = plugin.effect(ctx)
  // OpenCode would wait for ever on a value that is no Effect 4, and would load no later plugin of the directory.
  if (!Effect.isEffect(setUp)) return yield* Effect.die(new Error(notEffect4(plugin.id)))
  yield* Effect.provideContext(setUp, Context.add(services, Scope.Scope, yield* Effect.scope))
  yield* publish(ctx, executor)
  // This finalizer is added last so that it runs first. Otherwise the plugin's cleanup could make an executor look
  // successful.
  yield* Effect.addFinalizer(() => Effect.forEach([...tracked.keys()], (run) => run.abort("disconnect")))
})
