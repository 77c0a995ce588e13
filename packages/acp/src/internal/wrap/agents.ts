/**
 * All that is particular to an agent, in one table. Each habit was observed in the real program, and docs/wrap.md says
 * what follows from it. An agent that is not in the table is known by what it advertises alone.
 */
import { type Fields, stringAt } from "../relay/json.ts"

/** The habits of an agent that the backend uses, or makes up for. */
export interface Habits {
  /** It announces a cursor before each turn, and forks there. Others ignore a cursor, and copy everything. */
  readonly forksAtCursors?: boolean
  /** It has a `/goal` of its own, which is stopped by the action `pause` of `_session/goal`, or else by a prompt. */
  readonly stopsGoalBy?: "pause" | { readonly prompt: string }
  /** Whether an update says that it has begun or ended a cycle. No other update can say so while no prompt is open. */
  readonly activityOf?: (update: Fields) => "working" | "idle" | undefined
  /** Its `usage_update` has the cost. */
  readonly reportsCost?: boolean
  /** The texts that it replays as the user's, though the user never wrote them. */
  readonly injectedText?: RegExp
}

const codexActivities: Readonly<Record<string, "working" | "idle">> = {
  active: "working",
  idle: "idle",
  systemError: "idle",
}

/** The keys are `agentInfo.name`. */
const table = new Map<string | undefined, Habits>([
  [
    "@agentclientprotocol/codex-acp",
    {
      forksAtCursors: true,
      stopsGoalBy: "pause",
      activityOf: (update) => codexActivities[stringAt(update, "_meta", "codex", "threadStatus", "type") ?? ""],
    },
  ],
  ["@agentclientprotocol/claude-agent-acp", { stopsGoalBy: { prompt: "/goal clear" }, reportsCost: true }],
  ["gemini-cli", { injectedText: /^<session_context>|^\[Function Response: [^\]]*\]$/ }],
  ["OpenCode", { stopsGoalBy: { prompt: "/goal pause" }, reportsCost: true }],
  ["qwen-code", { stopsGoalBy: { prompt: "/goal pause" } }],
])

/** The habits of the agent that gave this answer to `initialize`. */
export const habitsOf = (introduction: Fields): Habits => table.get(stringAt(introduction, "agentInfo", "name")) ?? {}
