/** Each target: the most that a series of samples may come to, in most cases compared with another series. */
import type { Samples, Summary } from "./samples.ts"

type Series = readonly [measure: string, series: string]

interface Target {
  readonly label: string
  readonly unit: string
  readonly ours: Series
  /** What it is compared with, and the word for that. */
  readonly base?: Series
  readonly baseName?: string
  /** The largest ratio to the base. Without a base, or with `byDifference`, it is an amount in the row's unit. */
  readonly limit: number
  readonly byDifference?: boolean
  /** With `byDifference`, the share of the base that is the limit if it is more than `limit`. */
  readonly orShare?: number
}

export interface Row extends Omit<Target, "ours" | "base"> {
  readonly ours: Summary
  readonly base: Summary | undefined
  readonly stock: Summary | undefined
  readonly floor: Summary | undefined
  /** The figure that the limit applies to. */
  readonly result: number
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
  against("stock", 0.2, "initialize", "Spawn until initialize is answered"),
  against("stock", 1, "session", "Spawn until the first session is usable"),
  { ...against("stock", 0.25, "service", "The same, on a running service"), base: ["session", "stock"] },
  { ...against("stock", 0.1, "hostSession", "The same, on a running host"), base: ["session", "stock"] },
  against("floor", 1.05, "turn", "One short turn"),
  against("floor", 1.05, "crowd", "50 sessions at once: wall time"),
  against("stock", 0.2, "crowdCpu", "50 sessions at once: the agent's CPU"),
  against("stock", 0.5, "memory", "The agent's peak memory", "MB"),
  { ...against("stock", 0.3, "bridgeMemory", "A bridge's peak memory", "MB"), base: ["memory", "stock"] },
  against("stock", 1, "cancel", "Cancel until its answer"),
  against("stock", 0.8, "load", "Loading 1,000 turns"),
  against("stock", 1, "bytes", "Sent for a 1 MiB tool result", "KiB"),
]

/** Measures on the real server for which stock is no yardstick. */
export const alone: ReadonlyArray<Target> = [
  {
    label: "One reply to 100 clients of a session",
    unit: "ms",
    ours: ["viewers", "all"],
    base: ["viewers", "one"],
    baseName: "one client",
    limit: 1.25,
  },
  {
    label: "Cancel in a gap, until the signal aborts",
    unit: "ms",
    ours: ["gap", "ours"],
    base: ["gap", "roundTrip"],
    baseName: "a round trip",
    limit: 2,
    byDifference: true,
  },
  {
    label: "Catching up with 300 sessions open",
    unit: "requests",
    ours: ["catchUpRequests", "many"],
    base: ["catchUpRequests", "few"],
    baseName: "30 sessions",
    limit: 1.1,
  },
  { label: "The same, until a working one is live", unit: "ms", ours: ["catchUpTime", "many"], limit: 1000 },
]

/** The wrapper around each agent, against that agent alone. */
export const wrapping: ReadonlyArray<Target> = ["Codex", "Claude", "Gemini", "OpenCode"].flatMap((agent) =>
  [
    { measure: "wrapSession", label: "spawn until the first session", limit: 1.1 },
    { measure: "wrapTurn", label: "one short turn", limit: 3, byDifference: true, orShare: 0.03 },
  ].map(({ measure, label, ...rest }): Target => ({
    ...rest,
    label: `${agent}, wrapped: ${label}`,
    unit: "ms",
    ours: [`${measure} ${agent.toLowerCase()}`, "wrapped"],
    base: [`${measure} ${agent.toLowerCase()}`, "alone"],
    baseName: "it alone",
  })),
)

export const replayed: ReadonlyArray<Target> = [
  perEvent("CPU per event", "few", "bare", "a bare loop", 2),
  perEvent("CPU per event at 1,000 sessions", "many", "few", "10 sessions", 1.25),
  perEvent("CPU per event at 10,000 open sessions", "amongIdle", "withoutIdle", "100 sessions", 1.1),
  { label: "Heap for each idle session", unit: "KB", ours: ["idleHeap", "ours"], limit: 20 },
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
    const [ours, base] = [samples.get(...target.ours), target.base && samples.get(...target.base)]
    if (!ours || (target.base && !base)) return []
    const [stock, floor] = ["stock", "floor"].map((series) => target.base && samples.get(target.base[0], series))
    const result = target.byDifference ? ours.median - (base?.median ?? 0) : ours.median / (base?.median ?? 1)
    const limit = Math.max(target.limit, Math.floor((target.orShare ?? 0) * (base?.median ?? 0) * 10) / 10)
    return [{ ...target, limit, ours, base, stock, floor, result }]
  })
