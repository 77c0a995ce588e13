/**
 * All that is particular to an agent, in one table. Each habit was observed in the real program, and
 * docs/reference/agents.md says what follows from it. An agent that is not in the table is known by what it advertises
 * alone.
 */
import { at, type Fields, stringAt } from "@acp-lifetime/shared/json"

/**
 * The activity that an agent reports. After `failed`, the agent shows the error as text, and answers the prompt as a
 * success.
 */
export type Activity = "working" | "idle" | "failed"

/** The behaviors of an agent that the backend relies on or works around. "It" in each field means the agent. */
export interface Habits {
  /**
   * It reports cursors between turns, and can fork at them. Other agents ignore a cursor, and copy the whole session.
   */
  readonly forksAtCursors?: boolean
  /** It has a `/goal` of its own, which is stopped by the action `pause` of `_session/goal`, or else by a prompt. */
  readonly stopsGoalBy?: "pause" | { readonly prompt: string }
  /**
   * Reads from an update whether the agent has begun or ended a cycle. Nothing else shows this while no prompt is open.
   */
  readonly activityOf?: (update: Fields) => Activity | undefined
  /** Whether one of its errors is a usage limit, although it is not ACP's error for one. */
  readonly isLimit?: (error: { readonly code: number; readonly data: unknown }) => boolean
  /** Matches the text that follows the activity `failed`, if the cause is a usage limit. */
  readonly limitText?: RegExp
  /** Reads from an update that it waits at a rate limit to try again by itself, which may take many minutes. */
  readonly waitsAtRateLimit?: (update: Fields) => boolean
  /** Its goal stays in force after a usage limit. Other agents need `/goal resume`. */
  readonly keepsGoalAtLimit?: boolean
  /** The modes in which it asks before it changes anything. A session with a level of `allow` starts in the first. */
  readonly askingModes?: readonly [string, ...Array<string>]
  /** How often it reports tokens. An agent that reports twice gives a call's input as it begins, and its total as it ends. */
  readonly reportsTokens?: "per call" | "twice per call" | "per prompt"
  /** It reports a call's tokens in `_meta.usage` of a message chunk, and sends no `usage_update`. */
  readonly hasTokensInChunks?: boolean
  /** How often its `usage_update` has the cost. */
  readonly reportsCost?: "per prompt" | "never"
  /** The texts that it replays as the user's, though the user never wrote them. */
  readonly injectedText?: RegExp
}

const codexActivities: Readonly<Record<string, Activity>> = {
  active: "working",
  idle: "idle",
  systemError: "failed",
}

/** The keys are `agentInfo.name`. */
const table = new Map<string | undefined, Habits>([
  [
    "@agentclientprotocol/codex-acp",
    {
      forksAtCursors: true,
      stopsGoalBy: "pause",
      limitText:
        /^(exceeded retry limit, last status: 429|rate limit exceeded|You.ve hit your usage limit|Quota exceeded\.)/,
      waitsAtRateLimit: (update) => {
        const error = at(update, "_meta", "codex", "error")
        const status = at(error, "codexErrorInfo", "responseStreamDisconnected", "httpStatusCode")
        return at(error, "willRetry") === true && status === 429
      },
      askingModes: ["read-only"],
      reportsTokens: "per call",
      reportsCost: "never",
      activityOf: (update) => codexActivities[stringAt(update, "_meta", "codex", "threadStatus", "type") ?? ""],
    },
  ],
  [
    "@agentclientprotocol/claude-agent-acp",
    {
      forksAtCursors: true,
      injectedText: /^\[Request interrupted by user[^\]]*\]$/,
      stopsGoalBy: { prompt: "/goal clear" },
      keepsGoalAtLimit: true,
      isLimit: ({ data }) => /^(rate_limit|billing_error)$/.test(stringAt(data, "errorKind") ?? ""),
      askingModes: ["default", "plan"],
      reportsTokens: "twice per call",
      reportsCost: "per prompt",
    },
  ],
  [
    "gemini-cli",
    {
      reportsTokens: "per call",
      reportsCost: "never",
      askingModes: ["default", "plan"],
      isLimit: ({ code }) => code === 429,
      injectedText: /^<session_context>|^\[Function Response: [^\]]*\]$/,
    },
  ],
  [
    "OpenCode",
    {
      stopsGoalBy: { prompt: "/goal pause" },
      isLimit: ({ data }) => /^provider\.(quota|rate-limit|free-limit)$/.test(stringAt(data, "errorName") ?? ""),
      reportsTokens: "per prompt",
      reportsCost: "per prompt",
    },
  ],
  [
    "qwen-code",
    {
      stopsGoalBy: { prompt: "/goal pause" },
      reportsTokens: "per call",
      hasTokensInChunks: true,
      askingModes: ["default", "plan"],
      reportsCost: "never",
    },
  ],
])

/** The habits of the agent that gave this answer to `initialize`. */
export const habitsOf = (introduction: Fields): Habits => table.get(stringAt(introduction, "agentInfo", "name")) ?? {}
