/** How much work each measure does. */
import type { AgentName } from "@acp-lifetime/e2e"

export const full = {
  rounds: 6,
  /** Sessions of short turns, and Cancels, in a round. */
  repeats: 9,
  crowd: 50,
  /** Clients on one session of a background host. */
  viewers: 100,
  storedTurns: 1000,
  /** Replayed events for each figure of CPU per event. */
  events: 100_000,
  manySessions: 1000,
  /** Sessions that stream, and the sessions that are open in all while they do. */
  idle: { streaming: 100, open: 10_000 },
  /** Sessions that are open when the stream is cut. */
  openAtCut: { few: 30, many: 300 },
  /** Tool results of 1 MiB that a stalled reader falls behind by, on the smaller side. */
  stalledResults: 40,
  /** The agents that are measured with and without the wrapper, and their turns in a round. */
  wrapped: { agents: ["codex", "claude", "gemini", "opencode"] as ReadonlyArray<AgentName>, turns: 15 },
  /** The smaller side of each comparison at ten times the size. */
  growth: { turns: 200, chunks: 20_000, output: 2 ** 20 },
}

export type Sizes = typeof full

/** Enough to show that every measure runs. Its figures mean nothing. */
export const smoke: Sizes = {
  rounds: 1,
  repeats: 1,
  crowd: 2,
  viewers: 2,
  storedTurns: 60,
  events: 5000,
  manySessions: 20,
  idle: { streaming: 5, open: 20 },
  openAtCut: { few: 3, many: 6 },
  stalledResults: 2,
  wrapped: { agents: ["opencode"], turns: 1 },
  growth: { turns: 2, chunks: 100, output: 1000 },
}
