/** Carries out the turn machine's actions. It decides nothing: whatever it learns goes back to the machine as a fact. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Content from "../../../Content.ts"
import { Busy, type Outcome, type Result } from "../../../Turn.ts"
import { cutOffMessageOf } from "../../journal/recovery.ts"
import type { Action, ActionOf, Fact } from "../../machine/protocol.ts"
import * as BackendTasks from "./backendTasks.ts"
import { runCommand } from "./command.ts"
import type { Slot, Task } from "../machineDriver.ts"
import { isResumable, recordEnded, recordUnfinished, storeSoon } from "./recordWork.ts"
import { RunningTurn } from "../state/runningTurn.ts"
import type { Runtime } from "../runtime.ts"

const busyMessages = {
  turn: "A turn is still running. Wait for it to end, or cancel it.",
  wake: "The session is working on its own, as after background work. Wait for it to end, or cancel it.",
}

const timer = (wait: Effect.Effect<void>, fact: Fact): Task => ({
  run: Effect.as(wait, fact),
  ifItDies: () => fact,
})

const isDisconnect = (outcome: Outcome): boolean => outcome._tag === "Stopped" && outcome.intent === "disconnect"

function startTurn(runtime: Runtime, { id, kind }: ActionOf<"Start">): void {
  const { services, info, audience } = runtime
  const submission = runtime.submissions.get(id)
  const source = submission?.source
  const parentSpan = source?._tag === "Submitted" ? source.parentSpan : undefined
  const span = services.telemetry.start("turn", parentSpan, { "session.id": info.id, "turn.kind": kind })
  const turn = (runtime.turn = new RunningTurn(id, kind, submission, span))
  turn.inHistory = source?._tag === "Followed" || (source?._tag === "Resumed" && source.inHistory)
  if (source?._tag !== "Followed" || source.begunBy === "this host") runtime.ownTurnIds.set(id, true)
  audience.publish({ _tag: "TurnStarted", turnId: id, kind })
  for (const request of runtime.requests.all) {
    if (runtime.requestsWithoutTurn.delete(request.requestId)) audience.publish(request)
  }
  if (!submission) return

  const { command } = submission.request
  const content = Content.from(submission.request.content)
  if (!command) return void turn.addMessage(services.backend.inputId(info.id, id), content, "user")
  if (source?._tag === "Submitted") {
    audience.publish({
      _tag: "Prompted",
      turnId: id,
      content: submission.request.content === "" ? [] : content,
      command,
    })
  }
  runtime.fork(Effect.withParentSpan(runCommand(runtime, turn, submission, command), span))
}

/** Forgets a submission, and gives its result to those who wait for it. */
function answerWaiters(runtime: Runtime, result: Result, hasUpdates: boolean): void {
  const submission = runtime.submissions.get(result.turnId)
  runtime.submissions.delete(result.turnId)
  for (const waiter of submission?.waiters.splice(0) ?? []) waiter(result, hasUpdates)
}

function endTurn(runtime: Runtime, turn: RunningTurn, outcome: Outcome): void {
  const { services, info, audience, machine } = runtime
  const { id: turnId, kind, usage, submission } = turn
  const result: Result = { turnId, outcome, ...(usage && { usage }) }
  runtime.turn = undefined
  if (submission && isDisconnect(outcome) && isResumable(turn)) {
    runtime.suspended = { ...submission, source: { _tag: "Resumed", inHistory: turn.inHistory }, waiters: [] }
  }
  // Nothing else would end an executor that has lost its turn to a disconnect or an outage.
  if (turn.executor && !turn.executorHasReturned) runtime.fork(services.intents.stop(info.id, "disconnect"))
  turn.end()
  machine.cancel("send")
  machine.cancel("barrier")
  recordEnded(runtime, turn, result)
  for (const { sessionId, requestId } of runtime.requests.all) {
    if (sessionId === info.id) runtime.requestsWithoutTurn.add(requestId)
  }
  if (turn.cycleSpan) services.telemetry.end(turn.cycleSpan, outcome)
  services.telemetry.end(turn.span, outcome)
  services.telemetry.countTurn(kind, outcome)
  const cutOff = cutOffMessageOf(outcome)
  if (cutOff !== undefined) audience.publish({ _tag: "Remark", sessionId: info.id, text: cutOff })
  audience.publish({ _tag: "TurnEnded", kind, ...result })
  answerWaiters(runtime, result, true)
}

function dropTurn(runtime: Runtime, { id, outcome }: ActionOf<"Drop">): void {
  const submission = runtime.submissions.get(id)
  if (submission?.source._tag === "Resumed") {
    // It has run in part, so without a record the history would give it the outcome of its last cycle.
    if (isDisconnect(outcome)) runtime.suspended = submission
    else runtime.journal.addEnded({ turnId: id, outcome, command: submission.request.command })
  }
  answerWaiters(runtime, { turnId: id, outcome }, false)
}

function answerCut({ cuts }: Runtime, action: ActionOf<"GrantCut" | "RefuseCut">): void {
  const cut = cuts.get(action.id)
  if (!cut) return
  if (action._tag === "GrantCut") Deferred.doneUnsafe(cut, Effect.void)
  else Deferred.doneUnsafe(cut, Effect.fail(new Busy({ reason: action.reason, message: busyMessages[action.reason] })))
}

/** Performs one action. It never waits: whatever takes time runs as a task, in the span of the running turn. */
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
      if (turn) turn.inHistory = true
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
      // Whoever began the turn, what its command sends from now on is no new message of the user's.
      if (turn) runtime.ownTurnIds.set(turn.id, true)
      return start(BackendTasks.signal(runtime, action))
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
    case "GrantCut":
    case "RefuseCut":
      return answerCut(runtime, action)
  }
}

/** Runs after a chain of transitions: brings the journal up to date, and tells the consumers if the queue has changed. */
export function afterTransitions(runtime: Runtime): void {
  const before = runtime.publishedQueue
  const queue = runtime.queued.map(({ turnId, request }) => ({ turnId, request }))
  const isSame = (entry: (typeof queue)[number], index: number): boolean =>
    entry.turnId === before[index]?.turnId && entry.request === before[index].request
  if (queue.length !== before.length || !queue.every(isSame)) {
    runtime.publishedQueue = queue
    runtime.services.telemetry.queued(queue.length - before.length)
    runtime.audience.publish({ _tag: "QueueChanged", queue })
  }
  recordUnfinished(runtime)
  storeSoon(runtime)
}
