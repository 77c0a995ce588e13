/** A session's goal, in the form that JetBrains Air reads, or else as a line of text. */
import type { SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Schema from "effect/Schema"
import * as Size from "../transport/frameSize.ts"
import { remark } from "./notices.ts"
import { send, type SessionState, type Transition } from "./state.ts"
import type { Phase } from "./types.ts"

/** The request with which a client controls a goal. */
export const controlMethod = "_session/goal"

/** Whether the client has said that it speaks Air's extensions, of which goals are one. */
export const showsGoals: (capabilities: Acp.ClientCapabilities) => boolean = Schema.is(
  Schema.Struct({ _meta: Schema.Struct({ jetbrains: Schema.Struct({ air: Schema.Struct({}) }) }) }),
)

const stateOf = ({ objective, status, reason, rounds, updatedAt }: SessionEvent.Goal): object => ({
  objective: Size.label(objective),
  status,
  controlMethod,
  ...(rounds !== undefined && { iterations: rounds }),
  ...(reason && { lastReason: Size.label(reason) }),
  ...(updatedAt !== undefined && { updatedAt }),
})

const lineOf = ({ status, reason }: SessionEvent.Goal): string => {
  const headline = `Goal ${status === "limited" ? "paused at its limit" : status}`
  const sentence = reason ? `${headline}: ${Size.label(reason).replace(/[.\s]+$/, "")}.` : `${headline}.`
  return status === "complete" ? sentence : `${sentence} \`/goal resume\` goes on.`
}

/** What the client is sent when the goal changes. A client without the extension hears only that the work has ended. */
export const changed = (
  state: SessionState,
  { sessionId, goal }: SessionEvent.Of<"GoalChanged">,
  phase: Phase,
): Transition => {
  if (state.child) return [state, []]
  if (showsGoals(state.setup.capabilities)) {
    // Such a client shows only the present goal, which it is sent when it opens the session.
    if (phase !== "live") return [state, []]
    const air = { version: 1, goal: goal ? stateOf(goal) : null }
    return [state, [send(state, { sessionUpdate: "session_info_update", _meta: { jetbrains: { air } } })]]
  }
  const next = { ...state, goalStatus: goal?.status }
  const hasEnded = goal && goal.status !== "active" && goal.status !== state.goalStatus
  return hasEnded ? remark(next, { _tag: "Remark", sessionId, text: lineOf(goal) }) : [next, []]
}
