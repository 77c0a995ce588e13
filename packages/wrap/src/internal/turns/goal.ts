/** Stops a goal that the agent pursues by itself. A `session/cancel` between two of the goal's cycles would not stop it. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { at, listOf, stringAt } from "@acp-lifetime/shared/json"
import type { WrappedSession } from "../sessions/wrappedSession.ts"
import type { Agent } from "../process/launcher.ts"
import { aliasOf } from "./commandAlias.ts"

/** The request with which Codex and Claude have their goals controlled. */
export const goalMethod = "_session/goal"

/** The Cancel that follows a pause waits this long for the pause's answer. */
const pauseDeadline = "1500 millis"

/** Whether the agent has a goal of its own, which then takes the place of the library's. */
export const hasOwnGoal = (agent: Agent | undefined, wrapped: WrappedSession | undefined): boolean =>
  wrapped?.commands
    ? listOf(wrapped.commands.availableCommands).some(({ name }) => name === "goal")
    : !!(agent?.habits.stopsGoalBy ?? at(agent?.introduction, "_meta", "jetbrains", "air", "goal"))

/** The agent's latest list of commands. Until the agent has sent one, an agent that has a goal is assumed to offer `/goal`. */
export const knownCommands = (
  agent: Agent | undefined,
  wrapped: WrappedSession | undefined,
): ReadonlyArray<Backend.CommandInfo> => {
  const assumed = hasOwnGoal(agent, wrapped) ? [{ name: "goal", description: "Work towards a goal" }] : []
  return listOf(wrapped?.commands?.availableCommands ?? assumed).map((command) => ({
    name: String(command.name),
    alias: aliasOf(String(command.name)),
    description: stringAt(command, "description"),
    hint: stringAt(command, "input", "hint"),
    native: command,
  }))
}

/**
 * Tells the agent that its goal has been stopped, if that message is pending. The message has to wait while the agent is down,
 * or if it is a prompt and another prompt is open. The driver therefore calls this again before and after each prompt.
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
