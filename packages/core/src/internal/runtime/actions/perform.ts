/**
 * Carries out the turn machine's actions, and reports each result to the machine as a fact. The machine decides when a
 * turn starts and ends. `endTurn` and `dropTurn` decide what follows from an end, such as stopping an executor that
 * still runs, or keeping a resumable command for the next attachment.
 */
import * as Effect from "effect/Effect"
import * as Content from "../../../Content.ts"
import type { Ending, Outcome } from "../../../Turn.ts"
import { cutOffMessageOf } from "../../journal/recovery.ts"
import type { Action, ActionOf, Fact } from "../../machine/protocol.ts"
import { isDisconnect, turnOf } from "../../machine/state.ts"
import * as BackendTasks from "./backendTasks.ts"
import { runCommand } from "./command.ts"
import { beginPause, continueTurn, endPause } from "./pause.ts"
import type { Slot, Task } from "../machineDriver.ts"
import { recordEnded, recordUnfinished, storeSoon } from "./recordWork.ts"
import type { RunningTurn } from "../state/runningTurn.ts"
import type { Runtime } from "../runtime.ts"

const timer = (wait: Effect.Effect<void>, fact: Fact): Task => ({
  run: Effect.as(wait, fact),
  ifItDies: () => fact,
})

function startTurn(runtime: Runtime, { id, kind }: ActionOf<"Start">): void {
  const { services, info, audience } = runtime
  const turn = runtime.startTurn(id, kind)
  const { submission, span } = turn
  audience.publish(turn.started)
  runtime.requests.askKept((request) => audience.publish(request))
  if (!submission) return

  const { command, round } = submission.request
  const content = Content.from(submission.request.content)
  if (!command && turn.inHistory) return
  if (!command) return void turn.addMessage(services.backend.inputId(info.id, id), content, "user")
  if (submission.arrival._tag === "Submitted") {
    audience.publish({
      _tag: "Prompted",
      turnId: id,
      content: submission.request.content === "" ? [] : content,
      command,
      ...(round && { round }),
    })
  }
  runtime.fork(Effect.withParentSpan(runCommand(runtime, turn, submission, command), span))
}

function endTurn(runtime: Runtime, turn: RunningTurn, outcome: Outcome): void {
  const { services, info, audience, machine } = runtime
  const { id: turnId, kind, usage } = turn
  const ending: Ending = { turnId, outcome, ...(usage && { usage }) }
  runtime.endTurn(outcome)
  // A disconnect or an outage ends the turn while its executor still runs, and nothing else would stop that executor.
  if (turn.executorIsRunning) runtime.fork(services.intents.stop(info.id, "disconnect"))
  turn.end()
  machine.cancel("send")
  machine.cancel("barrier")
  recordEnded(runtime, turn, ending)
  for (const { sessionId, requestId } of runtime.requests.all) {
    if (sessionId === info.id) runtime.requests.keepForNextTurn(requestId)
  }
  turn.endCycleSpan(outcome)
  services.telemetry.end(turn.span, outcome)
  services.telemetry.countTurn(kind, outcome)
  const cutOff = cutOffMessageOf(outcome)
  if (cutOff !== undefined) audience.publish({ _tag: "Remark", sessionId: info.id, text: cutOff })
  audience.publish({ _tag: "TurnEnded", kind, ...ending })
  const reply = turn.reply.text
  runtime.pending.answer({ ...ending, ...(reply !== undefined && { reply }) }, true)
}

function dropTurn(runtime: Runtime, { id, outcome }: ActionOf<"Drop">): void {
  const submission = runtime.pending.get(id)
  if (submission?.arrival._tag === "Resumed") {
    // The command has run in part, so without a record the history would give it the outcome of its last cycle.
    if (isDisconnect(outcome)) runtime.pending.suspend(submission)
    else runtime.journal.addEnded({ turnId: id, outcome, command: submission.request.command })
  }
  runtime.pending.answer({ turnId: id, outcome }, false)
}

/** Performs one action without waiting. Work that takes time runs as a task, in the span of the running turn. */
export function perform(runtime: Runtime, action: Action): void {
  const { turn, machine } = runtime
  const start = (task: Task, slot?: Slot): void =>
    machine.start(turn ? { ...task, run: Effect.withParentSpan(task.run, turn.span) } : task, slot)
  switch (action._tag) {
    case "Start":
      return startTurn(runtime, action)
    case "EnteredHistory":
      // A resumed command has its place in the history from its first run.
      if (turn?.inHistory) return
      turn?.enterHistory()
      return runtime.audience.publish({ _tag: "Boundary", turnId: action.id, inputId: action.inputId })
    case "Drained":
      return turn?.finishDraining()
    case "End":
      return turn && endTurn(runtime, turn, action.outcome)
    case "Drop":
      return dropTurn(runtime, action)
    case "Send":
      return turn && start(BackendTasks.send(runtime, turn, action.inputId), "send")
    case "Release":
      return turn?.release(action.inputId)
    case "WithdrawStranded":
      return turn && start(BackendTasks.withdrawStranded(runtime, turn, action), "send")
    case "Barrier":
      return start(BackendTasks.barrier(runtime), "barrier")
    case "Announce":
      turn?.stop()
      // The turn now counts as this host's, so that a later message of its command is not taken for a user's new prompt.
      if (turn) runtime.recent.noteOwnTurn(turn.id)
      return start(BackendTasks.announce(runtime, action))
    case "Halt":
      return start(BackendTasks.halt(runtime, action))
    case "StartDeadline":
      // A stop that the machine begins by itself has no `Announce`, so its turn is marked as stopped here.
      turn?.stop()
      runtime.cleanupBackoff.reset()
      return start(timer(Effect.sleep(runtime.services.limits.stopDeadline), { _tag: "DeadlinePassed" }), "deadline")
    case "CleanUp":
      return start(BackendTasks.cleanUp(runtime, action.cleanup))
    case "RetryCleanupLater":
      return start(timer(runtime.cleanupBackoff.sleep, { _tag: "CleanupIsDue" }), "cleanup retry")
    case "Pause":
      return beginPause(runtime, action.failure)
    case "EndPause":
      return endPause(runtime)
    case "Continue":
      return turn && continueTurn(runtime, turn)
    case "GrantCut":
      return runtime.cuts.grant(action.id)
    case "RefuseCut":
      return runtime.cuts.refuse(action.id, action.reason)
  }
}

/** Runs after a chain of transitions: brings the journal up to date, and tells the consumers if the queue or the pause has changed. */
export function afterTransitions(runtime: Runtime): void {
  const before = runtime.audience.queue
  const queue = runtime.queued.map(({ turnId, request }) => ({ turnId, request }))
  const isSame = (entry: (typeof queue)[number], index: number): boolean =>
    entry.turnId === before[index]?.turnId && entry.request === before[index].request
  if (queue.length !== before.length || !queue.every(isSame)) {
    runtime.services.telemetry.queued(queue.length - before.length)
    runtime.audience.publish({ _tag: "QueueChanged", queue })
  }
  runtime.showPause()
  runtime.turn?.setCutShort(turnOf(runtime.machine.state)?.continuation === "owes")
  recordUnfinished(runtime)
  storeSoon(runtime)
}
