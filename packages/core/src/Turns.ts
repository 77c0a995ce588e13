/**
 * What the executor of a host's command uses to run model cycles and child sessions as part of its turn.
 *
 * @example
 * ```ts
 * import { type CommandExecutor, Turns } from "acp-lifetime"
 * import { Effect } from "effect"
 *
 * const execute = Effect.fnUntraced(function* (invocation: CommandExecutor.Invocation) {
 *   const turns = yield* Turns.Turns
 *   const outcome = yield* turns.cycle(invocation, invocation.text)
 *   if (outcome._tag === "Completed") yield* turns.cycle(invocation, "Review your work.")
 * })
 * ```
 */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { BackendError } from "./Backend.ts"
import type { Invocation } from "./CommandExecutor.ts"
import type * as Content from "./Content.ts"
import type { DelegateOptions } from "./internal/delegation/createChild.ts"
import { delegate } from "./internal/delegation/delegate.ts"
import { cycle } from "./internal/runtime/fromConsumers/cycle.ts"
import type { CycleOptions, Handle, Queue, Session, State } from "./internal/sessionApi.ts"
import type { CycleOutcome } from "./SessionEvent.ts"
import type * as Turn from "./Turn.ts"

export type { CycleOptions, DelegateOptions, Handle, Queue, Session, State }

/** Runs the cycles and the child sessions of a command. */
export class Turns extends Context.Service<
  Turns,
  {
    /**
     * Sends a message as part of the command's turn, and waits for the cycle that reads it. The call is refused once
     * the turn has been stopped or is over. An Effect executor finds its turn in the context. A Promise executor has no
     * context, and must pass the very invocation that it was given.
     */
    readonly cycle: (
      invocation: Invocation,
      content: Content.Input,
      options?: CycleOptions,
    ) => Effect.Effect<CycleOutcome, Turn.Refused | BackendError>
    /**
     * Prompts a new child session as part of the command's turn, and gives the child's result. The turn's consumers see the
     * child as a subagent, and answer its requests. A stop of the turn reaches the child with the same intent. Interrupting
     * the call cancels the child, and so does the end of the executor's scope. The call finds its turn as `cycle` does.
     *
     * - `agent` and `directory` default to the parent's. The child has an empty history and the agent's default model.
     * - The child gets its parent's level of `allow`, or a lower one that you name. It gets `read` if the parent has no level,
     *   or has `edit` and another directory. A higher level is refused, and so is an agent that cannot be held to the level.
     * - A child that fails or is stopped is a result, and does not change the outcome of the parent's turn.
     * - A disconnect interrupts no child. The session's next consumer sees the children that are at work, and can cancel them.
     * - A replay has the child in its turn, and a fork does not. A `resumable` command that runs again starts new children.
     * - Work that the child leaves in the background is stopped. Its session is deleted when the parent is stopped with `delete`.
     * - A call past the limits `children` or `childDepth` is refused at once.
     */
    readonly delegate: (
      invocation: Invocation,
      content: Content.Input,
      options?: DelegateOptions,
    ) => Effect.Effect<Turn.Result, Turn.Refused | BackendError>
  }
>()("acp-lifetime/Turns") {}

/** It needs no other service, because an invocation leads to its turn. */
export const layer: Layer.Layer<Turns> = Layer.succeed(Turns, { cycle, delegate })
