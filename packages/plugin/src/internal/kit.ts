/** One instance of a wrapped plugin: its services, its entry in the registry, and the context that it is given. */
import { CommandExecutor, InterruptionIntent } from "@acp-lifetime/core"
import type { CommandDefinition, CommandInvocation } from "@opencode/plugin/effect/command"
import type { Context as Host } from "@opencode/plugin/effect/plugin"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Command, EffectContext, EffectPlugin, Interrupt, Options } from "./types.ts"
import { type Cycles, watchCycles } from "./cycles.ts"
import { type Kit, registry, touch } from "./registry.ts"
import { enrol, serve } from "./serve.ts"
import * as Stops from "./stops.ts"
import { awaitDecision, watch } from "./watch.ts"

type Intents = InterruptionIntent.InterruptionIntent["Service"]
type Executor = CommandExecutor.CommandExecutor["Service"]
type AnyCommand = Command<ReturnType<CommandExecutor.Command["execute"]>>
type Tracked = Map<InterruptionIntent.Run, string>

/** The kit's editor is typed for Effects, but it hands each executor to `CommandExecutor`, which takes any callback. */
export const asEffect = (result: ReturnType<AnyCommand["execute"]>): Effect.Effect<unknown, unknown> =>
  result as Effect.Effect<unknown, unknown>

/** Copies a part of OpenCode's context with some members replaced. Members that a spread would miss stay reachable. */
const overriding = <Base extends object, Members extends object>(
  base: Base,
  members: Members,
): Omit<Base, keyof Members> & Members => Object.setPrototypeOf({ ...base, ...members }, base)

/** Also lists each run with its session, so that one can be aborted without firing this instance's hooks. */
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
    // This is noted in the drain, because nobody waits for the result of a command that continues after a disconnect.
    const drain = (): Effect.Effect<void> => {
      if (signal?.aborted === false) touch(input.sessionID).finished = true
      return drainCycles()
    }
    const result = yield* executor.run({ ...command, execute }, invocationOf(input), { drain })
    // Had the client gone, this fiber would be interrupted. Someone still waits, and must not see a success.
    if (result._tag === "Stopped" && result.intent === "disconnect")
      return yield* new CommandExecutor.CommandFailed({
        command: command.name,
        message: `The plugin ${kit.id} was unloaded while /${command.name} was running. Run the command again.`,
        cause: result,
      })
  }),
})

const sessionOf = (host: Host, kit: Kit, intents: Intents): EffectContext["session"] => {
  const onInterrupt = Effect.fnUntraced(function* (
    callback: (interrupt: Interrupt) => Effect.Effect<unknown, unknown>,
  ) {
    const scope = yield* Scope.fork(yield* Effect.scope)
    yield* intents
      .onInterrupt(({ sessionId, intent }) => callback({ sessionID: sessionId as Interrupt["sessionID"], intent }))
      .pipe(Scope.provide(scope))
    return { dispose: Scope.close(scope, Exit.void) }
  })
  const hook = (...args: Parameters<Host["session"]["hook"]> | ["interrupt", Parameters<typeof onInterrupt>[0]]) =>
    args[0] === "interrupt" ? onInterrupt(args[1]) : host.session.hook(...args)

  const session: Host["session"] = overriding(host.session, {
    hook: hook as Host["session"]["hook"],
    interrupt: (input) => Stops.ownInterrupt(input.sessionID, host.session.interrupt(input)),
    wait: (input) => Effect.tap(host.session.wait(input), awaitDecision(host, kit, input)),
  } satisfies Partial<Host["session"]>)
  // The brand of an id exists only in the types.
  return session as EffectContext["session"]
}

/** Keeps the commands that are registered with the service in OpenCode's list. */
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
  host: Host,
  options: Options,
): Effect.fn.Return<void, never, Scope.Scope> {
  const tracked: Tracked = new Map()
  // Fresh, or plugins that load under one memo map would share their hooks and commands.
  const base = yield* Layer.build(Layer.fresh(InterruptionIntent.layer))
  const intents = listing(Context.get(base, InterruptionIntent.InterruptionIntent), tracked)
  const services = yield* CommandExecutor.layer.pipe(
    Layer.provideMerge(Layer.succeed(InterruptionIntent.InterruptionIntent, intents)),
    Layer.fresh,
    Layer.build,
  )
  const executor = Context.get(services, CommandExecutor.CommandExecutor)
  const cycles = yield* watchCycles(host)
  const commands = new Set<string>()
  const kit: Kit = {
    id: plugin.id,
    directory: host.location.directory,
    commands,
    runs: (sessionID) => [...tracked].flatMap(([run, owner]) => (owner === sessionID ? [run] : [])),
    stop: intents.stop,
  }
  const ctx: EffectContext = overriding(host, {
    session: sessionOf(host, kit, intents),
    command: {
      ...host.command,
      transform: (edit) =>
        host.command.transform((editor) =>
          edit({
            add: (command) => {
              commands.add(command.name)
              editor.add(definitionOf(kit, executor, cycles, { ...command, ...options.commands?.[command.name] }))
            },
          }),
        ),
    },
  } satisfies Partial<EffectContext>)

  yield* enrol(registry.kits, kit)
  yield* watch(host, kit)
  yield* serve(host)
  const setUp = plugin.effect(ctx)
  // OpenCode would wait for such a value for ever, and load no later plugin of the directory.
  if (!Effect.isEffect(setUp)) return yield* Effect.die(new Error(notEffect4(plugin.id)))
  yield* Effect.provideContext(setUp, Context.add(services, Scope.Scope, yield* Effect.scope))
  yield* publish(ctx, executor)
  // Added last so that it runs first: the plugin's own cleanup could make an executor return as if it had succeeded.
  yield* Effect.addFinalizer(() => Effect.forEach([...tracked.keys()], (run) => run.abort("disconnect")))
})
