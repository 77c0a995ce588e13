/** Each target, as the largest ratio allowed between two series of samples. */
import type { Samples, Summary } from "./samples.ts"

type Series = readonly [measure: string, series: string]

interface Target {
  readonly label: string
  readonly unit: string
  readonly ours: Series
  /** What it is compared with, and the word for that. */
  readonly base: Series
  readonly baseName: string
  readonly limit: number
}

export interface Row extends Omit<Target, "ours" | "base"> {
  readonly ours: Summary
  readonly base: Summary
  readonly stock: Summary | undefined
  readonly floor: Summary | undefined
  readonly ratio: number
}

const against = (baseName: "stock" | "floor", limit: number, measure: string, label: string, unit = "ms"): Target => ({
  label,
  unit,
  limit,
  baseName,
  ours: [measure, "ours"],
  base: [measure, baseName],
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

const perEvent = (label: string, ours: string, base: string, baseName: string, limit: number): Target => ({
  label,
  limit,
  baseName,
  unit: "µs",
  ours: ["event", ours],
  base: ["event", base],
})

export const live: ReadonlyArray<Target> = [
  against("stock", 0.25, "initialize", "Spawn until initialize is answered"),
  against("stock", 1, "session", "Spawn until the first session is usable"),
  { ...against("stock", 0.25, "service", "The same, on a running service"), base: ["session", "stock"] },
  { ...against("stock", 0.1, "hostSession", "The same, on a running host"), base: ["session", "stock"] },
  against("floor", 1.05, "turn", "One short turn"),
  against("floor", 1.05, "crowd", "50 sessions at once: wall time"),
  against("stock", 0.2, "crowdCpu", "50 sessions at once: the agent's CPU"),
  against("stock", 0.6, "memory", "The agent's peak memory", "MB"),
  { ...against("stock", 0.3, "bridgeMemory", "A bridge's peak memory", "MB"), base: ["memory", "stock"] },
  against("stock", 1, "cancel", "Cancel until its answer"),
  against("stock", 0.5, "load", "Loading 1,000 turns"),
  against("stock", 1, "bytes", "Sent for a 1 MiB tool result", "KiB"),
  {
    label: "One reply to 100 clients of a session",
    unit: "ms",
    ours: ["viewers", "all"],
    base: ["viewers", "one"],
    baseName: "one client",
    limit: 1.25,
  },
]

export const replayed: ReadonlyArray<Target> = [
  perEvent("CPU per event", "few", "bare", "a bare loop", 2),
  perEvent("CPU per event at 1,000 sessions", "many", "few", "10 sessions", 1.25),
  ...tenfold("turns", "turns"),
  ...tenfold("chunks", "chunks"),
  ...tenfold("output", "tool output"),
]

/** The targets that were measured. */
export const rowsOf = (targets: ReadonlyArray<Target>, samples: Samples): Array<Row> =>
  targets.flatMap((target) => {
    const [ours, base] = [samples.get(...target.ours), samples.get(...target.base)]
    if (!ours || !base) return []
    const [stock, floor] = ["stock", "floor"].map((series) => samples.get(target.base[0], series))
    return [{ ...target, ours, base, stock, floor, ratio: ours.median / base.median }]
  })
