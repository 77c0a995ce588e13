/**
 * Starting, queueing, steering and settling the turns of a session, for one consumer. `Sessions` is the same for several.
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
import type { Backend, BackendError } from "./Backend.ts"
import type { CommandExecutor, Invocation } from "./CommandExecutor.ts"
import type * as Content from "./Content.ts"
import { cycle } from "./internal/runtime/cycle.ts"
import * as Registry from "./internal/runtime/registry.ts"
import type { CycleOptions, Gate, Handle, OpenOptions, Queue, Recorded, Session, State } from "./internal/sessionApi.ts"
import type { InterruptionIntent } from "./InterruptionIntent.ts"
import type { CycleOutcome } from "./SessionEvent.ts"
import type { SessionEvents } from "./SessionEvents.ts"
import type * as Turn from "./Turn.ts"

export type { CycleOptions, Gate, Handle, OpenOptions, Queue, Recorded, Session, State }

/** Opens sessions, and runs a command's cycles and a history's cuts in them. */
export class Turns extends Context.Service<
  Turns,
  {
    /**
     * Follows a session as its only consumer until the scope closes, and returns once `onUpdate` has handled `Replayed`.
     * Closing the scope is a disconnect: it interrupts nothing in the backend, but lets a stop that is under way finish.
     */
    readonly open: (
      sessionId: string,
      options?: OpenOptions,
    ) => Effect.Effect<Session, BackendError | Turn.Refused, Scope.Scope>
    /**
     * For the executor of a host's command: sends a message as part of the command's turn, and waits for the cycle
     * that reads it. It is refused once that turn has been stopped or is over. An Effect executor finds its turn in
     * the context. A Promise executor has no context, and must pass the very invocation that it was given.
     */
    readonly cycle: (
      invocation: Invocation,
      content: Content.Input,
      options?: CycleOptions,
    ) => Effect.Effect<CycleOutcome, Turn.Refused | BackendError>
    /** Runs `cut` behind the session's gate, whether or not the session is open: no turn starts meanwhile. */
    readonly exclusive: <A, E, R>(
      sessionId: string,
      cut: (gate: Gate) => Effect.Effect<A, E, R>,
    ) => Effect.Effect<A, E | Turn.Busy, R>
    /** What the journal knows of the session's turns, oldest first. `History.turns` adds it to the backend's. */
    readonly recorded?: ((sessionId: string) => Effect.Effect<ReadonlyArray<Recorded>>) | undefined
  }
>()("acp-lifetime/Turns") {}

/** It shares its runtimes with `Sessions.layer`, if the two are built together. */
export const layer: Layer.Layer<Turns, never, Backend | SessionEvents | CommandExecutor | InterruptionIntent> =
  Layer.effect(
    Turns,
    Registry.Registry.useSync(({ open, exclusive, recorded }) => ({ open, cycle, exclusive, recorded })),
  ).pipe(Layer.provide(Registry.layer))
