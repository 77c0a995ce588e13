/** Each target: the most that a series of samples may come to, compared with another series. */
import type { Samples, Summary } from "./samples.ts"

type Series = readonly [measure: string, series: string]

interface Target {
  readonly label: string
  readonly unit: string
  readonly ours: Series
  /** What it is compared with, and the word for that. */
  readonly base: Series
  readonly baseName: string
  /** The largest ratio to the base. */
  readonly limit: number
}

export interface Row extends Omit<Target, "ours" | "base"> {
  readonly ours: Summary
  readonly base: Summary
  /** The ratio of the medians, which the limit applies to. */
  readonly result: number
}

const againstStock = (limit: number, measure: string, label: string): Target => ({
  label,
  limit,
  unit: "ms",
  baseName: "stock",
  ours: [measure, "ours"],
  base: [measure, "stock"],
})

const tenfold = (measure: string, what: string): Array<Target> =>
  [
    { kind: "Time", label: "Time", unit: "ms", limit: 12 },
    { kind: "Heap", label: "Heap left", unit: "MB", limit: 1.1 },
  ].map(({ kind, label, ...rest }) => ({
    ...rest,
    label: `${label} at ten times the ${what}`,
    ours: [measure + kind, "large"],
    base: [measure + kind, "small"],
    baseName: "a tenth",
  }))

export const live: ReadonlyArray<Target> = [
  { ...againstStock(0.1, "hostSession", "A new thread on a running host, until usable"), base: ["session", "stock"] },
  againstStock(1.1, "session", "The very first thread, until usable"),
  againstStock(1, "turn", "One short turn, without a host"),
  againstStock(1.2, "cancel", "Cancel until its answer, without a host"),
  againstStock(0.3, "load", "Loading 1,000 turns in a started agent"),
  againstStock(0.5, "crowdCpu", "CPU for 50 streaming sessions, without a host"),
]

/** The checks that time is linear and memory flat. */
export const replayed: ReadonlyArray<Target> = [
  {
    label: "Peak memory, 400 MB behind a stalled reader",
    unit: "MB",
    ours: ["stalled", "large"],
    base: ["stalled", "small"],
    baseName: "40 MB",
    limit: 1.1,
  },
  ...tenfold("turns", "turns"),
  ...tenfold("chunks", "chunks"),
  ...tenfold("output", "tool output"),
]

/** The targets that were measured. */
export const rowsOf = (targets: ReadonlyArray<Target>, samples: Samples): Array<Row> =>
  targets.flatMap((target) => {
    const [ours, base] = [samples.get(...target.ours), samples.get(...target.base)]
    return ours && base ? [{ ...target, ours, base, result: ours.median / base.median }] : []
  })
