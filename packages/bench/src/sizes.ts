/** How much work each measure does. */

export const full = {
  rounds: 6,
  /** Sessions of short turns, and Cancels, in a round. */
  repeats: 9,
  crowd: 50,
  storedTurns: 1000,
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
  crowd: 2,
  storedTurns: 60,
  stalledResults: 2,
  growth: { turns: 2, chunks: 100, output: 1000 },
}
