/**
 * The command registry, and each run of a command as a scoped fiber: its interruption carries the abort signal, and its
 * finalizer drains the last cycle. The same service runs in a host and inside a plugin.
 *
 * @example
 * ```ts
 * import { CommandExecutor } from "acp-lifetime"
 * import { Effect } from "effect"
 *
 * const register = Effect.gen(function* () {
 *   const commands = yield* CommandExecutor.CommandExecutor
 *   yield* commands.register({ name: "nap", execute: () => Effect.sleep("1 hour") })
 *   yield* commands.register({ name: "ping", respond: () => Effect.succeed("Pong.") })
 * })
 * ```
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import * as SubscriptionRef from "effect/SubscriptionRef"
import type { Backend, CommandInfo, SessionInfo } from "./Backend.ts"
import type { Callback, CallbackFailed } from "./internal/callback.ts"
import { commandLifetime } from "./internal/commandLifetime.ts"
import type { Invocation, Respond, RespondOptions } from "./internal/commands/invocation.ts"
import { amongRegistered } from "./internal/commands/precedence.ts"
import { executorOf } from "./internal/commands/respondInTurn.ts"
import { type Intent, InterruptionIntent, type Run, type Signal } from "./InterruptionIntent.ts"
import { Limits } from "./Limits.ts"

export type { Invocation, Respond, RespondOptions }

/** A slash command whose executor runs in this process. */
export interface Command<R = never> extends CommandInfo {
  /**
   * Makes the command give way to any other of the same name, be it the host's or the backend's. With `"last"` it gives way
   * to other fallbacks too, and comes at the end of the list.
   */
  readonly fallback?: boolean | "last" | undefined
  /**
   * While this returns false for a session, the command is not listed there, and its name is ordinary text. `services` has
   * the backend of the session's agent.
   */
  readonly isOffered?: ((session: SessionInfo, services: Context.Context<Backend>) => boolean) | undefined
  /**
   * Answers the user at once, with no turn and past the queue. It is called in place of `execute` when a user types the
   * command. `execute` is still what runs if a host submits the command as a turn.
   */
  readonly respond?: Respond | undefined
  /** `continue` keeps the executor running when the client goes away. The default is `abort`. */
  readonly onDisconnect?: "abort" | "continue" | undefined
  /**
   * For a host's command: if a restart or a disconnect cuts it off, `execute` runs again from its start when the session
   * is next attached, ahead of the queue. Each `Turns.cycle` that has run then gives its outcome with no model call.
   * Whatever else the executor does must be safe to repeat.
   */
  readonly resumable?: boolean | undefined
  /**
   * Returns an Effect or a Promise. On a stop the signal aborts with an `AbortReason`, and then an Effect is
   * interrupted. A Promise is not waited for after that.
   */
  readonly execute: (invocation: Invocation, options: { readonly signal: Signal }) => Callback<R | Scope.Scope>
}

/**
 * A command as `register` takes it. A command that has `respond` may leave out `execute`. If a host submits such a command as
 * a turn, its answer reaches the session's consumers as a `Remark`.
 */
export type Definition<R = never> =
  | Command<R>
  | (Omit<Command<R>, "execute"> & { readonly respond: Respond; readonly execute?: undefined })

/** A command that a user can type in a session. It is the host's or the backend's. */
export type ListedCommand = CommandInfo & Pick<Command, "respond">

/** The executor failed, threw or rejected. `message` is the message of that error. */
export class CommandFailed extends Schema.TaggedError<CommandFailed>()("CommandFailed", {
  command: Schema.String,
  message: Schema.String,
  cause: Schema.Defect(),
}) {}

/** How a run ended, if its executor did not fail. */
export type Result = { readonly _tag: "Returned" } | { readonly _tag: "Stopped"; readonly intent: Intent }

/** The options of `CommandExecutor.run`. */
export interface RunOptions {
  /**
   * Waits for the work that the executor left behind, however it ended. It is the first finalizer of the executor's
   * scope to run. It has no deadline until a stop arrives. Then it has `stopDeadline`, or ends at once on a disconnect.
   */
  readonly drain?: ((failure: CommandFailed | undefined) => Effect.Effect<void>) | undefined
}

/**
 * The command that a line such as `/greet Ada` names, and the text after the name. A name in another letter case counts
 * if only one command has it. Text that starts with a slash but names no command gives `undefined`.
 */
export const findIn = <Known extends { readonly name: string }>(
  line: string,
  commands: ReadonlyArray<Known>,
): { readonly command: Known; readonly text: string } | undefined => {
  const [typed, name] = /^\s*\/(\S+)/.exec(line) ?? []
  if (typed === undefined || name === undefined) return undefined
  const spelled = name.normalize()
  const alike = commands.filter((each) => each.name.normalize().toLowerCase() === spelled.toLowerCase())
  const command = alike.length === 1 ? alike[0] : alike.find((each) => each.name.normalize() === spelled)
  return command && { command, text: line.slice(typed.length).trim() }
}

/** Registers commands, and runs them. */
export class CommandExecutor extends Context.Service<
  CommandExecutor,
  {
    /** Adds a command until the scope closes. Unless it is a `fallback`, it hides an earlier one of the same name. */
    readonly register: <R = never>(command: Definition<R>) => Effect.Effect<void, never, R | Scope.Scope>
    /** The registered commands, one for each name. An attachment's `commands` adds those of the backend. */
    readonly list: Effect.Effect<ReadonlyArray<Command>>
    /** The list now, and after each change. */
    readonly changes: Stream.Stream<ReadonlyArray<Command>>
    /**
     * Runs a command, registered or not, until it has been drained. `InterruptionIntent.stop` stops it. Interrupting
     * the caller is a disconnect, and so is closing this layer, which ends even a command that would continue.
     */
    readonly run: (
      command: Command,
      invocation: Invocation,
      options?: RunOptions,
    ) => Effect.Effect<Result, CommandFailed>
  }
>()("acp-lifetime/CommandExecutor") {}

const make = Effect.gen(function* () {
  const layerScope = yield* Effect.scope
  const intents = yield* InterruptionIntent
  const { stopDeadline } = yield* Limits
  const list = yield* SubscriptionRef.make<ReadonlyArray<Command>>([])
  const registered = new Set<Command>()
  const publish = SubscriptionRef.update(list, () => amongRegistered([...registered]))

  /** Runs a command to the end of its lifetime. Nothing interrupts this: a stop or a disconnect aborts `run` instead. */
  const runToEnd = Effect.fnUntraced(function* (
    command: Command,
    invocation: Invocation,
    { drain }: RunOptions,
    run: Run,
  ): Effect.fn.Return<Result, CommandFailed> {
    const failed = ({ message, cause }: CallbackFailed): CommandFailed =>
      new CommandFailed({ command: command.name, message, cause })
    const { wasStopped, failure } = yield* commandLifetime({
      execute: (signal) => command.execute(invocation, { signal }),
      drain: (failure) => drain?.(failure && failed(failure)) ?? Effect.void,
      run,
      stopDeadline,
    })
    const result: Result = wasStopped ? { _tag: "Stopped", intent: yield* run.stopped } : { _tag: "Returned" }
    if (result._tag === "Stopped") yield* Effect.annotateCurrentSpan({ outcome: "stopped", intent: result.intent })
    else yield* Effect.annotateCurrentSpan({ outcome: failure ? "failed" : "returned" })
    return failure && !wasStopped ? yield* failed(failure) : result
  })

  const run: CommandExecutor["Service"]["run"] = (command, invocation, options = {}) =>
    Effect.uninterruptibleMask(
      Effect.fnUntraced(function* (restore) {
        const runScope = yield* Scope.fork(layerScope)
        const run = yield* Scope.provide(intents.track(invocation.sessionId, command), runScope)
        let isOver = false
        const fiber = yield* runToEnd(command, invocation, options, run).pipe(
          Effect.ensuring(Effect.sync(() => (isOver = true))),
          Effect.withSpan("command", {
            attributes: { "command.name": command.name, "session.id": invocation.sessionId },
          }),
          Effect.forkDetach({ startImmediately: true }),
        )
        // Closing the run's scope early, as the end of this layer does, is a disconnect.
        const disconnect = Effect.suspend(() =>
          isOver ? Effect.void : Effect.andThen(run.abort("disconnect"), Fiber.await(fiber)),
        )
        yield* Scope.addFinalizer(runScope, disconnect)
        const close = Scope.close(runScope, Exit.void)
        const closeWhenOver = Effect.forkDetach(Effect.andThen(Fiber.await(fiber), close))
        return yield* Effect.onExit(restore(Fiber.join(fiber)), () =>
          command.onDisconnect === "continue" && !isOver ? closeWhenOver : close,
        )
      }),
    )

  return CommandExecutor.of({
    register: Effect.fnUntraced(function* <R>(command: Definition<R>) {
      if (!/^[^\s/]\S*$/.test(command.name)) {
        const name = JSON.stringify(command.name)
        return yield* Effect.die(
          new Error(`Nobody can type the command ${name}. Name it in one word, without the slash.`),
        )
      }
      const context = yield* Effect.context<R>()
      const execute: Command<R>["execute"] = command.execute
        ? command.execute.bind(command)
        : executorOf(command.respond)
      const bound: Command = {
        ...command,
        execute: (invocation, options) => {
          const result = execute(invocation, options)
          // The run's own services win, so that its scope and span are not those of the registration.
          return Effect.isEffect(result)
            ? Effect.updateContext(result, (own: Context.Context<Scope.Scope>) => Context.merge(context, own))
            : result
        },
      }
      yield* Effect.acquireRelease(Effect.sync(() => registered.add(bound)).pipe(Effect.andThen(publish)), () =>
        Effect.sync(() => registered.delete(bound)).pipe(Effect.andThen(publish)),
      )
    }),
    list: SubscriptionRef.get(list),
    changes: SubscriptionRef.changes(list),
    run,
  })
})

/** It needs `InterruptionIntent`, through which a stop reaches a run. */
export const layer: Layer.Layer<CommandExecutor, never, InterruptionIntent> = Layer.effect(CommandExecutor, make)
