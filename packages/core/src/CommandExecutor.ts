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
 * })
 * ```
 */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import * as SubscriptionRef from "effect/SubscriptionRef"
import type { CommandInfo } from "./Backend.ts"
import type { Content } from "./Content.ts"
import { type Callback, call } from "./internal/callback.ts"
import { type Intent, InterruptionIntent, type Run, type Signal } from "./InterruptionIntent.ts"
import { Limits } from "./Limits.ts"

export interface Invocation {
  readonly sessionId: string
  /** What follows the command's name. */
  readonly text: string
  /** What was sent along with the command line, such as images. */
  readonly attachments?: ReadonlyArray<Content> | undefined
}

/** What `Command.respond` is told beside its invocation. */
export interface RespondOptions {
  /** Every command that the user can type in this session. One that `respondsAtOnce` is not meant to be a turn. */
  readonly commands: ReadonlyArray<{ readonly name: string; readonly respondsAtOnce: boolean }>
}

export interface Command<R = never> extends CommandInfo {
  /** Makes the command give way to any other of the same name, be it the host's or the backend's. */
  readonly fallback?: boolean | undefined
  /**
   * Answers the user at once, with no turn and past the queue. `AcpAgent` calls it in place of `execute`, and shows the
   * text that it returns. `execute` is still what runs if a host submits the command as a turn.
   */
  readonly respond?: ((invocation: Invocation, options: RespondOptions) => Effect.Effect<string>) | undefined
  /** `continue` keeps the executor running when the client goes away. The default is `abort`. */
  readonly onDisconnect?: "abort" | "continue" | undefined
  /**
   * Returns an Effect or a Promise. On a stop the signal aborts with an `AbortReason`, and then an Effect is
   * interrupted. A Promise is not waited for after that.
   */
  readonly execute: (invocation: Invocation, options: { readonly signal: Signal }) => Callback<R | Scope.Scope>
}

/** The executor failed, threw or rejected. `message` is its own. */
export class CommandFailed extends Schema.TaggedError<CommandFailed>()("CommandFailed", {
  command: Schema.String,
  message: Schema.String,
  cause: Schema.Defect(),
}) {}

export type Result = { readonly _tag: "Returned" } | { readonly _tag: "Stopped"; readonly intent: Intent }

export interface RunOptions {
  /**
   * Waits for the work that the executor left behind, however it ended. It has no deadline until a stop arrives. Then
   * it has `stopDeadline`, or is dropped at once on a disconnect.
   */
  readonly drain?: ((failure: CommandFailed | undefined) => Effect.Effect<void>) | undefined
}

export class CommandExecutor extends Context.Service<
  CommandExecutor,
  {
    /** Adds a command until the scope closes. Unless it is a `fallback`, it hides an earlier one of the same name. */
    readonly register: <R = never>(command: Command<R>) => Effect.Effect<void, never, R | Scope.Scope>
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

const visible = (commands: ReadonlyArray<Command>): ReadonlyArray<Command> => {
  const byName = new Map<string, Command>()
  for (const command of commands) {
    const earlier = byName.get(command.name)
    if (!earlier || earlier.fallback || !command.fallback) byName.set(command.name, command)
  }
  return [...byName.values()]
}

const make = Effect.gen(function* () {
  const scope = yield* Effect.scope
  const intents = yield* InterruptionIntent
  const { stopDeadline } = yield* Limits
  const list = yield* SubscriptionRef.make<ReadonlyArray<Command>>([])
  const registered = new Set<Command>()
  const publish = SubscriptionRef.update(list, () => visible([...registered]))

  const patience = (run: Run): Effect.Effect<void> =>
    Effect.flatMap(run.stopped, (intent) => (intent === "disconnect" ? Effect.void : Effect.sleep(stopDeadline)))

  const lifetime = Effect.fnUntraced(function* (
    command: Command,
    invocation: Invocation,
    { drain }: RunOptions,
    tracked: Deferred.Deferred<Run>,
  ): Effect.fn.Return<Result, CommandFailed, Scope.Scope> {
    const run = yield* intents.track(invocation.sessionId, command)
    yield* Deferred.succeed(tracked, run)
    let failure: CommandFailed | undefined
    if (drain)
      yield* Effect.addFinalizer(() =>
        Effect.raceFirst(
          Effect.suspend(() => drain(failure)),
          patience(run),
        ),
      )

    // Detached, so that an executor that cannot be interrupted holds up nothing past the deadline.
    const executor = yield* run.ready.pipe(
      Effect.andThen(
        call(() => (run.signal.aborted ? undefined : command.execute(invocation, { signal: run.signal }))),
      ),
      Effect.scoped,
      Effect.catch(({ message, cause }) =>
        Effect.sync(() => (failure = new CommandFailed({ command: command.name, message, cause }))),
      ),
      Effect.forkDetach({ startImmediately: true }),
    )
    yield* Effect.raceFirst(Fiber.await(executor), run.stopped).pipe(
      Effect.onInterrupt(() => run.abort("disconnect")),
      Effect.ensuring(Effect.timeoutOption(Fiber.interrupt(executor), stopDeadline)),
    )
    if (run.signal.aborted) return { _tag: "Stopped", intent: yield* run.stopped }
    return failure ? yield* failure : { _tag: "Returned" }
  })

  return CommandExecutor.of({
    register: Effect.fnUntraced(function* <R>(command: Command<R>) {
      if (!/^[^\s/]\S*$/.test(command.name)) {
        const name = JSON.stringify(command.name)
        return yield* Effect.die(
          new Error(`Nobody can type the command ${name}. Name it in one word, without the slash.`),
        )
      }
      const context = yield* Effect.context<R>()
      const bound: Command = {
        ...command,
        execute: (invocation, options) => {
          const result = command.execute(invocation, options)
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

    run: (command, invocation, options = {}) =>
      Effect.uninterruptibleMask(
        Effect.fnUntraced(function* (restore) {
          const tracked = Deferred.makeUnsafe<Run>()
          const fiber = yield* Effect.scoped(lifetime(command, invocation, options, tracked)).pipe(
            Effect.tap((result) =>
              Effect.annotateCurrentSpan(
                result._tag === "Stopped" ? { outcome: "stopped", intent: result.intent } : { outcome: "returned" },
              ),
            ),
            Effect.tapError(() => Effect.annotateCurrentSpan({ outcome: "failed" })),
            Effect.withSpan("command", {
              attributes: { "command.name": command.name, "session.id": invocation.sessionId },
            }),
            Effect.forkIn(scope, { startImmediately: true }),
          )
          const disconnect = Deferred.await(tracked).pipe(
            Effect.flatMap((run) => run.abort("disconnect")),
            Effect.raceFirst(Fiber.await(fiber)),
            Effect.andThen(Fiber.await(fiber)),
          )
          return yield* restore(Fiber.join(fiber)).pipe(
            Effect.onInterrupt(() => (command.onDisconnect === "continue" ? Effect.void : disconnect)),
          )
        }),
      ),
  })
})

export const layer: Layer.Layer<CommandExecutor, never, InterruptionIntent> = Layer.effect(CommandExecutor, make)
