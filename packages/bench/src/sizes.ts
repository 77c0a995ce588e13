/** How much work each measure does. */

export const full = {
  rounds: 6,
  /** Sessions of short turns, and Cancels, in a round. */
  repeats: 9,
  /** How long processes are left alone before something is timed or counted. */
  settleMillis: 500,
  /** Whether each measure gets new processes, so that its figures do not depend on the measures before it. */
  isolatesMeasures: true,
  threads: 5,
  crowd: 50,
  /** The larger side of the ways in. The usual size is a tenth of each. */
  storedTurns: 1000,
  storedSessions: 1000,
  wrappedTurns: 10_000,
  /** A wrapped agent's tool calls of 100 KB each, and the chunks of its slow reply. */
  storedCalls: 100,
  slowChunks: 400,
  peakMegabytes: 300,
  phoneChunks: 300,
  /** Tool results of 1 MiB that a stalled reader falls behind by, on the smaller side. */
  stalledResults: 40,
  /** The smaller side of each comparison at ten times the size. */
  growth: { turns: 200, chunks: 20_000, output: 2 ** 20 },
}

export type Sizes = typeof full

/** Enough to show that every measure runs. Its figures mean nothing. */
export const smoke: Sizes = {
  rounds: 1,
  repeats: 1,
  settleMillis: 0,
  isolatesMeasures: false,
  threads: 1,
  crowd: 2,
  storedTurns: 20,
  storedSessions: 20,
  wrappedTurns: 20,
  storedCalls: 2,
  slowChunks: 4,
  peakMegabytes: 10,
  phoneChunks: 5,
  stalledResults: 1,
  growth: { turns: 2, chunks: 100, output: 1000 },
}

/** The rounds of a measure whose round is long. */
export const halfOfRounds = ({ rounds }: Sizes): number => Math.ceil(rounds / 2)
