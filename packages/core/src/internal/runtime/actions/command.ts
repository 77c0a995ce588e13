/** A command's turn: finds the executor, runs it through `CommandExecutor`, and tells the machine how far it has got. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { BackendError } from "../../../Backend.ts"
import type { Command, CommandFailed, Invocation } from "../../../CommandExecutor.ts"
import * as Content from "../../../Content.ts"
import type { TypedCommand } from "../../../SessionEvent.ts"
import type { Outcome } from "../../../Turn.ts"
import { entries, outcomesByInput } from "../../history/boundaries.ts"
import { toEffect } from "../../callback.ts"
import { failureOf, withoutDefects } from "../../calls.ts"
import { RespondInTurn } from "../../commands/respondInTurn.ts"
import { respondOptions } from "../../commands/typedLine.ts"
import { cutOffFailure } from "../../journal/recovery.ts"
import { replyIn } from "../../lastMessage.ts"
import type { Fact } from "../../machine/protocol.ts"
import { failed } from "../../machine/state.ts"
import { earlierOutcomeOf, readHistory } from "./backendTasks.ts"
import { CurrentTurn, type ExecutorTurn, turnsByInvocation } from "../fromConsumers/cycle.ts"
import { reportDefect } from "../machineDriver.ts"
import { recordUnfinished } from "./recordWork.ts"
import type { RunningTurn } from "../state/runningTurn.ts"
import type { Runtime } from "../runtime.ts"
import type { Submission } from "../state/submission.ts"

const outcomeOfFailure = ({ message, cause }: CommandFailed): Outcome =>
  failed(cause instanceof BackendError && cause.reason !== "failed" ? failureOf(cause) : { code: "command", message })

/** A command whose executor is inside the backend. Its `execute` is the call that waits for that executor. */
function backendCommand({ services, info }: Runtime, { turnId, arrival }: Submission, name: string): Command {
  const { commands } = services
  const call = ({ text, attachments: files = [] }: Invocation): Effect.Effect<void, BackendError> => {
    if (!commands)
      return Effect.fail(new BackendError({ reason: "not-found", message: `There is no command named ${name}.` }))
    if (arrival._tag === "Followed") return commands.follow?.(info, turnId) ?? Effect.void
    return commands.run(info, { name, text, attachments: files, turnId })
  }
  return { name, execute: (invocation) => withoutDefects(Effect.suspend(() => call(invocation))) }
}

/** Answers a command that has only `respond`, and that a host has submitted as a turn. The answer becomes a remark. */
const respondWithRemark = (runtime: Runtime): RespondInTurn =>
  Effect.fnUntraced(function* (respond, invocation) {
    const { commands, info, audience } = runtime
    if (!commands.isLoaded) yield* commands.refresh
    // A remark follows the updates before it by itself, so there is no consumer to wait for.
    const options = respondOptions(yield* commands.known, { session: info, caughtUp: Effect.void })
    audience.publish({ _tag: "Remark", sessionId: info.id, text: yield* respond(invocation, options) })
  })

/** Ends the check of the history, if there was one. The journal then has the turn as started, and its steers may follow. */
function recordStarted(runtime: Runtime, turn: RunningTurn): void {
  turn.endHistoryCheck(() => recordUnfinished(runtime))
}

/**
 * Runs the command. If this returns an outcome, the turn ends with that outcome instead of the outcome of its latest
 * cycle.
 */
const runExecutor = Effect.fnUntraced(function* (
  runtime: Runtime,
  turn: RunningTurn,
  submission: Submission,
  { name, text }: TypedCommand,
  onEvent: { readonly entered: () => void; readonly returned: (verdict: Outcome | undefined) => void },
) {
  const { services, info } = runtime
  const { request, arrival } = submission
  if (turn.historyCheck) {
    const earlier = yield* earlierOutcomeOf(runtime, turn)
    if (earlier) return earlier
  }
  const registered = arrival._tag === "Followed" ? undefined : yield* runtime.commands.findInHost(name)
  if (arrival._tag === "Resumed" && !registered?.resumable) return failed(cutOffFailure(request))
  const command = registered ?? backendCommand(runtime, submission, name)
  if (registered) turn.executorFound({ _tag: "Host", command })

  const history = arrival._tag === "Resumed" ? yield* readHistory(services, info.id) : []
  // The host may have died before the journal knew of the command's first message.
  if (entries(info.id, history).some(({ turnId }) => turnId === turn.id)) turn.enterHistory()
  turn.reply.recall(replyIn(info.id, history, turn.id))
  let position = 0
  const shared: Omit<ExecutorTurn, "scope" | "signal"> = {
    runtime,
    turn,
    earlierCycles: outcomesByInput(info.id, history),
    nextDefaultKey: () => (command.resumable ? position++ : undefined),
  }
  recordStarted(runtime, turn)
  yield* Effect.andThen(runtime.stored, submission.confirmStored)

  const execute: Command["execute"] = (invocation, options) => {
    // A decorated `CommandExecutor` may have waited before it passed the run on, and a stop may have come meanwhile.
    if (turn.isStopped || runtime.turn !== turn) return undefined
    if (!registered && services.commands) turn.executorFound({ _tag: "Backend" })
    onEvent.entered()
    return Effect.flatMap(Effect.scope, (scope) => {
      const executorTurn: ExecutorTurn = { ...shared, scope, signal: options.signal }
      turnsByInvocation.set(invocation, executorTurn)
      const running: Effect.Effect<unknown, unknown, Scope.Scope> = toEffect(command.execute(invocation, options))
      return running.pipe(
        Effect.provideService(CurrentTurn, executorTurn),
        Effect.provideService(RespondInTurn, respondWithRemark(runtime)),
      )
    })
  }
  const drain = (failure: CommandFailed | undefined): Effect.Effect<void> =>
    Effect.suspend(() => {
      turn.executorReturned()
      onEvent.returned(failure && outcomeOfFailure(failure))
      return turn.drained
    })
  const files = request.content === "" ? [] : Content.from(request.content)
  yield* services.executor.run({ ...command, execute }, { sessionId: info.id, text, attachments: files }, { drain })
  return undefined
})

/** Runs a command's turn from its start until its executor's scope has closed. */
export const runCommand = Effect.fnUntraced(function* (
  runtime: Runtime,
  turn: RunningTurn,
  submission: Submission,
  command: TypedCommand,
): Effect.fn.Return<void> {
  const tell = (fact: Fact): void => runtime.machine.dispatch(fact, () => runtime.turn === turn)
  let hasEntered = false
  // Once the executor runs, a stop reaches it through its signal. Until then, a stop simply calls the run off.
  const calledOff = Effect.flatMap(turn.calledOff, () => (hasEntered ? Effect.never : Effect.undefined))
  const verdict = yield* runExecutor(runtime, turn, submission, command, {
    entered: () => (hasEntered = true),
    returned: (verdict) => tell({ _tag: "ExecutorReturned", verdict }),
  }).pipe(
    Effect.catchTags({
      CommandFailed: (error) => Effect.succeed(outcomeOfFailure(error)),
      BackendError: (error) => Effect.succeed(failed(failureOf(error))),
      JournalError: ({ message }) => Effect.succeed(failed({ code: "not-stored", message })),
    }),
    Effect.catchCause((cause) => Effect.map(reportDefect(cause), failed)),
    Effect.raceFirst(calledOff),
  )
  if (turn.historyCheck) recordStarted(runtime, turn)
  tell({ _tag: "ExecutorFinished", verdict })
})
