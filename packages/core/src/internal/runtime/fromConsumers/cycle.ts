/** `Turns.cycle`: how the executor of a host's command finds its turn, and runs one cycle in it. */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { BackendError } from "../../../Backend.ts"
import type { Invocation } from "../../../CommandExecutor.ts"
import * as Content from "../../../Content.ts"
import type { Signal } from "../../../InterruptionIntent.ts"
import type { CycleOutcome } from "../../../SessionEvent.ts"
import { Refused } from "../../../Turn.ts"
import { backendDied } from "../../journal/recovery.ts"
import { limitIn } from "../../machine/pause.ts"
import { turnOf } from "../../machine/state.ts"
import { executorIsBusy } from "../../machine/turn.ts"
import type { CycleOptions } from "../../sessionApi.ts"
import { continuation } from "../../continuation.ts"
import { waitOutPause } from "../actions/pause.ts"
import type { RunningTurn } from "../state/runningTurn.ts"
import type { Runtime } from "../runtime.ts"

/** The turn that an executor works for. */
export interface ExecutorTurn {
  readonly runtime: Runtime
  readonly turn: RunningTurn
  /** The executor's own scope and signal. */
  readonly scope: Scope.Scope
  readonly signal: Signal
  /** The outcomes of the cycles that have run under a key, by input id. One that was cut off has `undefined`. */
  readonly earlierCycles: Map<string, CycleOutcome | undefined>
  /** Gives the key of the next cycle that has none of its own. Only a resumable command's cycles get one. */
  readonly nextDefaultKey: () => number | undefined
}

/** An Effect executor finds its turn here, and so does every fiber that it starts. */
export const CurrentTurn = Context.Reference<ExecutorTurn | undefined>("acp-lifetime/CurrentTurn", {
  defaultValue: () => undefined,
})

/** A Promise executor has no context, so its turn is found by the invocation that it was given. */
export const turnsByInvocation: WeakMap<Invocation, ExecutorTurn> = new WeakMap()

/**
 * A key always gives the same input id, so the history tells whether its cycle has run. A cycle that was cut off is sent
 * again, and one that a usage limit has cut short is continued.
 */
function attemptFor(
  { runtime, turn, earlierCycles }: ExecutorTurn,
  key: string | number,
): { readonly inputId: string; readonly isContinued: boolean } {
  for (let attempt = 0, isContinued = false; ; attempt++) {
    const inputId = runtime.services.backend.inputId(runtime.info.id, JSON.stringify([turn.id, key, attempt]))
    const outcome = earlierCycles.get(inputId)
    const isOver = outcome && !backendDied(outcome) && !limitIn(outcome)
    if (!earlierCycles.has(inputId) || isOver) return { inputId, isContinued }
    isContinued ||= limitIn(outcome) !== undefined
  }
}

const refuse = (message: string): Refused => new Refused({ reason: "closed", message })

const over = "The command's turn has been stopped, or is over."

/** Finds the turn of the executor that was given this invocation. It refuses if that turn takes no more work. */
export const findOpenTurn = Effect.fnUntraced(function* (
  invocation: Invocation,
): Effect.fn.Return<ExecutorTurn, Refused> {
  const found = turnsByInvocation.get(invocation) ?? (yield* CurrentTurn)
  if (found?.runtime.info.id !== invocation.sessionId) {
    return yield* refuse("Call this from the command's executor, with the invocation that `execute` was given.")
  }
  const { runtime, turn } = found
  const current = turnOf(runtime.machine.state)
  // A fiber that the executor left behind lives through the drain, and must not keep the turn open for ever.
  if (runtime.turn !== turn || turn.isStopped || !current || !executorIsBusy(current)) return yield* refuse(over)
  return found
})

/** Sends one message in the executor's turn, and gives the outcome of the cycle that reads it. */
const attempt = Effect.fnUntraced(function* (
  found: ExecutorTurn,
  content: Content.Input,
  key: string | number | undefined,
): Effect.fn.Return<CycleOutcome, Refused | BackendError> {
  const { runtime, turn, earlierCycles } = found
  const isOpen = (): boolean => runtime.turn === turn && !turn.isStopped
  if (!isOpen()) return yield* refuse(over)

  const { inputId, isContinued } =
    key === undefined
      ? { inputId: runtime.services.backend.inputId(runtime.info.id, crypto.randomUUID()), isContinued: false }
      : attemptFor(found, key)
  const earlier = earlierCycles.get(inputId)
  if (earlier) return earlier

  let message = turn.messages.get(inputId)
  if (!message) {
    message = turn.addMessage(inputId, isContinued ? continuation : Content.from(content), "executor")
    runtime.machine.dispatch({ _tag: "AddInput", inputId })
  }
  yield* Effect.catchIf(Deferred.await(message.accepted), isOpen, Effect.fail, () => Effect.void)
  const outcome = yield* Deferred.await(message.outcome)
  if (outcome && key !== undefined) earlierCycles.set(inputId, outcome)
  if (outcome) return outcome
  return isOpen() ? { _tag: "Interrupted", reason: "user" } : yield* refuse(over)
})

/**
 * Sends a message in the executor's turn, and gives the outcome of the cycle that reads it. In a turn that is left to run,
 * a cycle that meets a usage limit goes on at the reset, and the executor gets only its last outcome.
 */
export const cycle = Effect.fnUntraced(function* (
  invocation: Invocation,
  content: Content.Input,
  options?: CycleOptions,
): Effect.fn.Return<CycleOutcome, Refused | BackendError> {
  const found = yield* findOpenTurn(invocation)
  const key = options?.key ?? found.nextDefaultKey()
  let outcome = yield* attempt(found, content, key)
  while (limitIn(outcome) && (yield* waitOutPause(found.runtime))) outcome = yield* attempt(found, continuation, key)
  return outcome
})
