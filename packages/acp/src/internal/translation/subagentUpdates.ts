/** The `subagent_update` that tells a client with a view for subagents what one of them is doing. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Size from "../transport/frameSize.ts"
import type { ShownSubagent } from "./state.ts"
import type { Output } from "./types.ts"

const reportedState = ({ status, state }: ShownSubagent): Acp.StateUpdate => {
  switch (status._tag) {
    case "Completed":
      return { state: "idle", stopReason: "end_turn" }
    case "Interrupted":
      return { state: "idle", stopReason: "cancelled" }
    case "Failed":
      return {
        state: "idle",
        stopReason: "error",
        error: { code: -32603, message: Size.label(status.failure.message) },
      }
    default:
      return { state: state.openRequests.length > 0 ? "requires_action" : "running" }
  }
}

/** Reports a change of title or state. `before` is absent for a subagent that the client has not been told of. */
export const subagentChanged = (subagent: ShownSubagent, before: ShownSubagent | undefined): ReadonlyArray<Output> => {
  const { child, setup } = subagent.state
  const state = reportedState(subagent)
  const isNews = before?.state.child !== child || reportedState(before).state !== state.state
  if (!setup.capabilities.subagents || !isNews) return []
  const update = { sessionUpdate: "subagent_update" as const, sessionId: child.id, title: child.title, state }
  return [{ _tag: "Update", sessionId: child.parentId, update, child }]
}
