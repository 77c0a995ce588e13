/** Makes a stop hold against a goal that the agent pursues by itself. A `session/cancel` between two of its cycles does not. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { at, listOf, stringAt } from "@acp-lifetime/shared/json"
import type { WrappedSession } from "../sessions/wrappedSession.ts"
import type { Agent } from "../process/launcher.ts"

/** The request with which Codex and Claude have their goals controlled. */
export const goalMethod = "_session/goal"

/** The Cancel that follows a pause waits this long for the pause's answer. */
const pauseDeadline = "1500 millis"

/** Whether the agent has a goal of its own, which then takes the place of the library's. */
export const hasOwnGoal = (agent: Agent | undefined, wrapped: WrappedSession | undefined): boolean =>
  wrapped?.commands
    ? listOf(wrapped.commands.availableCommands).some(({ name }) => name === "goal")
    : !!(agent?.habits.stopsGoalBy ?? at(agent?.introduction, "_meta", "jetbrains", "air", "goal"))

/** The agent's latest list of commands. It may take a second to send one, and a `/goal` that comes sooner is meant for it. */
export const knownCommands = (
  agent: Agent | undefined,
  wrapped: WrappedSession | undefined,
): ReadonlyArray<Backend.CommandInfo> => {
  const assumed = hasOwnGoal(agent, wrapped) ? [{ name: "goal", description: "Work towards a goal" }] : []
  return listOf(wrapped?.commands?.availableCommands ?? assumed).map((command) => ({
    name: String(command.name),
    description: stringAt(command, "description"),
    hint: stringAt(command, "input", "hint"),
    native: command,
  }))
}

/**
 * Tells the agent of a stop of its goal, if that is due and can be done now. It cannot while the agent is down, or if it
 * takes a prompt and one is open. So the driver calls this again after each prompt, and before the next.
 */
export const sendGoalStop = Effect.fnUntraced(function* (wrapped: WrappedSession, scope: Scope.Scope) {
  const { live } = wrapped
  if (wrapped.note.goal !== "stopping" || !live?.agent.isAlive()) return
  const { agent, sessionId } = live
  const way = agent.habits.stopsGoalBy ?? "pause"
  if (way !== "pause" && !wrapped.prompt.isFree) return
  wrapped.amend({ goal: undefined })
  const request =
    way === "pause"
      ? agent.request(goalMethod, { sessionId, action: "pause" })
      : agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text: way.prompt }] })
  const sent = yield* Effect.forkIn(Effect.ignore(request), scope, { startImmediately: true })
  if (way === "pause") yield* Effect.timeoutOption(Fiber.await(sent), pauseDeadline)
  else wrapped.prompt.abandon(sent, { isOverdue: false })
})

/** Stops what the agent does, or is about to do, with no prompt open. An open prompt is cancelled by its cycle. */
export const stopOwnWork = Effect.fnUntraced(function* (wrapped: WrappedSession, scope: Scope.Scope) {
  const hadGoal = wrapped.note.goal !== undefined
  if (hadGoal) {
    wrapped.setFenced(true)
    wrapped.amend({ goal: "stopping" })
  }
  yield* sendGoalStop(wrapped, scope)
  // A Cancel would also reach the prompt that stops the goal.
  if (!wrapped.work && !wrapped.prompt.abandoned && (hadGoal || wrapped.hasWorkedAlone)) wrapped.cancel()
})
