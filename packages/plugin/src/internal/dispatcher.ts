/**
 * The dispatcher is a command of the companion. It runs a host's commands, so that it can tell which executor makes a call.
 *
 * OpenCode does not say who sent an input, and does not report the end of a Promise executor whose request was closed.
 * An `AsyncLocalStorage` follows the executor through its awaits and timers, into the hooks that its calls run.
 */
import { AsyncLocalStorage } from "node:async_hooks"
import { dispatchCommand, DispatchRequest } from "@acp-lifetime/rpc"
import type { CommandInvocation } from "@opencode/plugin/effect/command"
import type { Context } from "@opencode/plugin/effect/plugin"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { type Executor, onKit, registry, touch } from "./registry.ts"
import { overtaken } from "./stops.ts"

const caller = (registry.caller ??= new AsyncLocalStorage())

const description = "Used by acp-lifetime to run an editor's commands. Not for typing."

/** Whether the current call comes from an executor that the user has stopped in this session. */
export const fromStoppedExecutor = (sessionID: string): boolean => {
  const executor = caller.getStore()
  return executor?.state === "stopped" && executor.sessionID === sessionID
}

/** Runs a command as an executor of the session, until it returns or is stopped. */
const runTraced = Effect.fnUntraced(function* (
  sessionID: string,
  command: Effect.Effect<void, unknown>,
): Effect.fn.Return<void, unknown> {
  const session = touch(sessionID)
  const executors = (session.executors ??= new Set())
  const stopped = yield* Deferred.make<void>()
  const end = (state: "returned" | "stopped"): Effect.Effect<void> =>
    Effect.sync(() => {
      if (!executors.delete(executor)) return
      executor.state = state
      session.finished = state === "returned"
    })
  const executor: Executor = {
    sessionID,
    state: "running",
    stop: Effect.andThen(end("stopped"), Deferred.succeed(stopped, undefined)),
  }
  const drop = Effect.sync(() => {
    if (executor.state === "running") executor.state = "dropped"
  })
  const runFork = Effect.runForkWith(yield* Effect.context())
  const start = Effect.sync(() => {
    executors.add(executor)
    return caller.run(executor, () => runFork(command))
  })
  yield* Effect.acquireUseRelease(
    start,
    (fiber) =>
      Effect.raceFirst(Effect.tap(Fiber.await(fiber), end("returned")).pipe(Effect.flatten), Deferred.await(stopped)),
    (fiber) => Effect.andThen(drop, Fiber.interrupt(fiber)),
  )
})

const execute = Effect.fnUntraced(function* (
  opencode: Context,
  { sessionID, prompt, delivery }: CommandInvocation,
): Effect.fn.Return<void, unknown> {
  const { name, text, turn } = yield* Effect.mapError(
    Schema.decodeEffect(DispatchRequest)(prompt.text),
    () => description,
  )
  const { files, agents, skills } = prompt
  const command = opencode.session.command({ sessionID, name, text, files, agents, skills, delivery })
  // A command on the kit needs no tracing. The kit stops its own executors, and still lets them store input that starts
  // no cycle.
  if (onKit(opencode.location.directory, name)) return yield* command
  if (!overtaken(touch(sessionID), turn)) yield* runTraced(sessionID, command)
})

/** Registers the dispatcher until the scope closes. */
export const addDispatcher = (opencode: Context): Effect.Effect<unknown, never, Scope.Scope> =>
  opencode.command.transform((commands) =>
    commands.add({ name: dispatchCommand, description, execute: (invocation) => execute(opencode, invocation) }),
  )
