/**
 * Runs a `withLifetime` plugin with no OpenCode: on the in-process backend, with a model that you script, and on the
 * test's clock. A Promise plugin needs `@opencode/plugin` installed, and its own timers do not follow `TestClock`.
 *
 * @example
 * ```ts
 * import { withLifetime } from "acp-lifetime/plugin"
 * import { PluginHarness } from "acp-lifetime/testing"
 * import { Effect } from "effect"
 *
 * declare const plugin: ReturnType<typeof withLifetime>
 *
 * const test = Effect.gen(function* () {
 *   const harness = yield* PluginHarness.make(plugin)
 *   const session = yield* harness.newSession
 *   yield* session.run("pursue", "Ship it")
 *   yield* session.stop("cancel")
 *   return yield* session.cycles
 * })
 * ```
 */
import { Backend, CommandExecutor, Content, type InterruptionIntent } from "@acp-lifetime/core"
import { InProcessBackend } from "@acp-lifetime/model"
import { rpcId } from "@acp-lifetime/rpc"
import type { CommandInvocation } from "@opencode/plugin/effect/command"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Scheduler from "effect/Scheduler"
import type * as Scope from "effect/Scope"
import { entriesOf, makeContext, Registrations } from "./internal/plugin/context.ts"
import { makeScheduler } from "./internal/plugin/scheduler.ts"
import { type Cycle, makeSessions, toBackendId, toOpenCodeId } from "./internal/plugin/sessions.ts"

/** One execution of the model in a session. */
export type { Cycle }

/** What `withLifetime` returns. It names no type of OpenCode's, so that this entry point compiles without them. */
export interface Plugin {
  readonly id: string
  readonly effect: (context: never) => Effect.Effect<void, never, Scope.Scope>
}

/** What the scripted model is asked. */
export interface Request {
  /** The text of the session's latest prompt or synthetic message. */
  readonly input: string
  /** Runs one of the plugin's tools, and gives what that returned. */
  readonly callTool: (name: string, input?: Readonly<Record<string, unknown>>) => Effect.Effect<unknown, unknown>
}

/** The options of `make`. */
export interface Options {
  /** The plugin's `ctx.options`. */
  readonly options?: Readonly<Record<string, unknown>> | undefined
  /** Gives the model's reply. A failure fails the cycle, and a stop interrupts it. The default is "Done." at once. */
  readonly model?: ((request: Request) => Effect.Effect<string, unknown>) | undefined
}

/** A command that has been started. */
export interface Run {
  /** Waits until the command is over, or its request is dropped. A stopped command succeeds. */
  readonly result: Effect.Effect<void, CommandExecutor.CommandFailed>
}

/** One session. Each call returns once the plugin has done all that it can without the clock moving. */
export interface TestSession {
  /** The `sessionID` that the plugin sees. */
  readonly id: string
  /** Starts a command, as if the user had typed `/name text`. */
  readonly run: (name: string, text?: string) => Effect.Effect<Run>
  /** Does what the agent does for this intent. `disconnect` only drops the requests of the running commands. */
  readonly stop: (intent: InterruptionIntent.Intent) => Effect.Effect<void>
  /** The session's cycles so far, oldest first. They can still be read after a `delete`. */
  readonly cycles: Effect.Effect<ReadonlyArray<Cycle>>
}

/** A loaded plugin. */
export interface PluginHarness {
  readonly newSession: Effect.Effect<TestSession>
  /** What the plugin has put in `ctx.storage`. */
  readonly storage: ReadonlyMap<string, unknown>
  /** Calls a handler that the plugin gave to `ctx.rpc.register`. The method's schemas are not applied. */
  readonly rpc: (id: string, method: string, input?: unknown) => Effect.Effect<unknown, unknown>
}

const missing = (what: string): Effect.Effect<never> => Effect.die(new Error(`The plugin has no ${what}.`))

const failureOf = (command: string, cause: unknown): CommandExecutor.CommandFailed =>
  new CommandExecutor.CommandFailed({
    command,
    cause,
    message: String(Predicate.hasProperty(cause, "message") ? cause.message : cause),
  })

const stepOf =
  ({ tools }: Registrations, model: NonNullable<Options["model"]>): InProcessBackend.Step =>
  ({ session, history, text }) => {
    const latest = history.findLast((message) => message._tag === "Input")
    const caller = { sessionID: toOpenCodeId(session.id), agent: "build", progress: () => Effect.void }
    const callTool: Request["callTool"] = (name, input = {}) =>
      Effect.suspend(() => entriesOf(tools).get(name)?.execute(input, caller) ?? missing(`tool ${name}`))
    return Effect.flatMap(model({ input: Content.textOf(latest?.content ?? []), callTool }), text)
  }

/** Loads the result of `withLifetime`. It is unloaded when the scope closes. */
export const make = Effect.fnUntraced(function* (
  plugin: Plugin,
  { options = {}, model = () => Effect.succeed("Done.") }: Options = {},
): Effect.fn.Return<PluginHarness, never, Scope.Scope> {
  const scope = yield* Effect.scope
  const { scheduler, idle } = makeScheduler()
  const inside = Context.add(yield* Effect.context<Scope.Scope>(), Scheduler.Scheduler, scheduler)
  /** Runs an Effect on the plugin's side, and then waits until the plugin has no task left to run. */
  const act = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>): Effect.Effect<A, E> =>
    Effect.forkIn(effect, scope).pipe(Effect.provideContext(inside), Effect.flatMap(Fiber.join), Effect.tap(idle))

  // Kits tell their sessions apart by directory, and all the harnesses of a process share their registry.
  const directory = `/plugin-harness/${crypto.randomUUID()}`
  const registered = new Registrations()
  const services = yield* act(Layer.build(Layer.fresh(InProcessBackend.layer({ step: stepOf(registered, model) }))))
  const backend = Context.get(services, Backend.Backend)
  const sessions = makeSessions(backend, Context.get(services, InProcessBackend.InProcessBackend))
  yield* act(plugin.effect(makeContext(directory, options, sessions, registered) as never))

  const handlersOf = (id: string) => [...registered.rpcs].findLast((rpc) => rpc.id === id)?.handlers
  if (!handlersOf(rpcId)) return yield* missing("kit. Wrap it in `withLifetime`")
  const rpc: PluginHarness["rpc"] = (id, method, input = {}) =>
    Effect.suspend(() => handlersOf(id)?.[method]?.(input, {}) ?? missing(`RPC method ${id}/${method}`))

  const newSession = Effect.gen(function* () {
    const sessionID = toOpenCodeId((yield* backend.create({ directory })).id)
    const requests = yield* FiberSet.make()
    let deleted: ReadonlyArray<Cycle> | undefined

    const run = Effect.fnUntraced(function* (name: string, text: string) {
      const command = entriesOf(registered.commands).get(name) ?? (yield* missing(`command /${name}`))
      yield* rpc(rpcId, "begin", { sessionID, command: name })
      const invocation = { sessionID, prompt: { text }, delivery: "steer" } as CommandInvocation
      const request = yield* FiberSet.run(requests, Effect.exit(command.execute(invocation)))
      const result = Effect.flatMap(Fiber.await(request), (exit) =>
        exit._tag === "Success" && exit.value._tag === "Failure" && !Cause.hasInterruptsOnly(exit.value.cause)
          ? Effect.fail(failureOf(name, Cause.squash(exit.value.cause)))
          : Effect.void,
      )
      return { result }
    })

    const stop = Effect.fnUntraced(function* (intent: InterruptionIntent.Intent) {
      if (intent !== "disconnect") {
        yield* rpc(rpcId, "interrupt", { sessionID, intent, fence: false })
        yield* Effect.andThen(sessions.interrupt({ sessionID }), sessions.wait({ sessionID }))
      }
      yield* Effect.forkScoped(Fiber.interruptAll([...requests]))
      if (intent !== "delete") return
      deleted = yield* sessions.cycles({ sessionID })
      yield* backend.remove(toBackendId(sessionID))
    })

    const session: TestSession = {
      id: sessionID,
      run: (name, text = "") => Effect.orDie(act(run(name, text))),
      stop: (intent) => Effect.orDie(act(stop(intent))),
      cycles: Effect.suspend(() =>
        deleted ? Effect.succeed(deleted) : Effect.orDie(act(sessions.cycles({ sessionID }))),
      ),
    }
    return session
  })

  return {
    newSession: Effect.orDie(act(newSession)),
    storage: registered.storage,
    rpc: (id, method, input) => act(rpc(id, method, input)),
  }
})
