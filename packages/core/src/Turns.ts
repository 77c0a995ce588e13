/**
 * Starting, queueing, steering and settling the turns of open sessions.
 *
 * @example
 * ```ts
 * import { Backend, Turns } from "acp-lifetime"
 * import { Effect } from "effect"
 *
 * const ask = Effect.gen(function* () {
 *   const { id } = yield* (yield* Backend.Backend).create({ directory: "/project" })
 *   const session = yield* (yield* Turns.Turns).open(id, { onUpdate: (update) => Effect.log(update._tag) })
 *   return yield* session.prompt({ content: "Hello" })
 * }).pipe(Effect.scoped)
 * ```
 */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { Backend, BackendError, SessionInfo } from "./Backend.ts"
import type { CommandExecutor, Invocation } from "./CommandExecutor.ts"
import type * as Content from "./Content.ts"
import { make } from "./internal/turns/registry.ts"
import type { InterruptionIntent, UserIntent } from "./InterruptionIntent.ts"
import type { CycleOutcome } from "./SessionEvent.ts"
import type { SessionEvents } from "./SessionEvents.ts"
import type * as Turn from "./Turn.ts"

export interface OpenOptions {
  /**
   * Gets every update, one at a time. While it is busy the session's events wait, in bounded memory. It must not wait
   * for the user or for a turn's result: fork that.
   */
  readonly onUpdate?: ((update: Turn.Update) => Effect.Effect<void>) | undefined
  /** Whether the first update, `Replayed`, holds the whole history. */
  readonly history?: boolean | undefined
}

/** A turn that is queued, running or over. */
export interface Handle {
  readonly turnId: string
  /** Waits until `onUpdate` has finished with the turn. Interrupting the wait does nothing to the turn. */
  readonly result: Effect.Effect<Turn.Result>
  /** Takes the turn out of the queue, or stops it with `request-cancel`. Does nothing once it is over or stopping. */
  readonly cancel: Effect.Effect<void>
}

/** The prompts that wait for their turn. None of them has reached the backend. */
export interface Queue {
  readonly list: Effect.Effect<ReadonlyArray<{ readonly turnId: string; readonly request: Turn.Request }>>
  readonly cancel: (turnId: string) => Effect.Effect<void, Turn.Refused>
  readonly edit: (turnId: string, request: Omit<Turn.Request, "messageId">) => Effect.Effect<void, Turn.Refused>
  /** Moves a prompt to this position in `list`, or to the nearer end if there is no such position. */
  readonly move: (turnId: string, index: number) => Effect.Effect<void, Turn.Refused>
}

/** `waiting` is a turn that needs the user's answer. A command's idle gap is `running`. */
export type State =
  | { readonly _tag: "Idle" }
  | { readonly _tag: "Running" | "Waiting" | "Stopping"; readonly turnId: string; readonly kind: Turn.Kind }

/** An open session. Calls take effect in the order in which they are started. */
export interface Session {
  readonly info: SessionInfo
  readonly state: Effect.Effect<State>
  /** Starts a turn, or queues it behind the others, and returns at once. */
  readonly submit: (request: Turn.Request) => Effect.Effect<Handle, Turn.Refused>
  /** `submit`, then the result. */
  readonly prompt: (request: Turn.Request) => Effect.Effect<Turn.Result, Turn.Refused>
  /**
   * Adds a message to the running turn, which reads it at its next step and stays open until it has. Returns once the
   * backend has it. `NoTurn` means that no turn could take it, and that it was not sent.
   */
  readonly steer: (
    message: Turn.Message,
  ) => Effect.Effect<
    { readonly _tag: "Injected"; readonly turnId: string } | { readonly _tag: "NoTurn" },
    Turn.Refused | BackendError
  >
  /**
   * Stops the running turn and those in the queue, and fires the interrupt hooks, also when idle. `close` and `delete`
   * stop background work too. Returns when the backend is at rest. Failing that, the turns are answered once
   * `stopDeadline` has passed with `onUpdate` keeping up, and it returns when its last call to the backend is over.
   */
  readonly stop: (intent: Exclude<UserIntent, "request-cancel">) => Effect.Effect<void>
  readonly queue: Queue
  /** Sends `onUpdate` a new `Replayed` with the whole history, and returns when it has been handled. */
  readonly replay: Effect.Effect<void, BackendError>
}

export class Turns extends Context.Service<
  Turns,
  {
    /**
     * Follows a session until the scope closes, and returns once `onUpdate` has handled `Replayed`. Closing the scope
     * is a disconnect: it interrupts nothing in the backend, but lets a stop that is under way finish.
     */
    readonly open: (
      sessionId: string,
      options?: OpenOptions,
    ) => Effect.Effect<Session, BackendError | Turn.Refused, Scope.Scope>
    /**
     * For the executor of a host's command: sends a message as part of the command's turn, and waits for the cycle
     * that reads it. It is refused once that turn has been stopped or is over.
     */
    readonly cycle: (
      invocation: Invocation,
      content: Content.Input,
    ) => Effect.Effect<CycleOutcome, Turn.Refused | BackendError>
    /**
     * Runs `cut` behind the session's gate, whether or not the session is open: no turn starts meanwhile. `cut` calls
     * `leftStaged` if it cannot undo a staged rollback, and the next turn then does not start until that is cleared.
     */
    readonly exclusive: <A, E, R>(
      sessionId: string,
      cut: (gate: { readonly leftStaged: Effect.Effect<void> }) => Effect.Effect<A, E, R>,
    ) => Effect.Effect<A, E | Turn.Busy, R>
  }
>()("acp-lifetime/Turns") {}

export const layer: Layer.Layer<Turns, never, Backend | SessionEvents | CommandExecutor | InterruptionIntent> =
  Layer.effect(Turns, make)
