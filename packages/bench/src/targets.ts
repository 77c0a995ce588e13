/** The rows of the report, and the most that each may come to. */
import type { Samples, Summary } from "./samples.ts"

export interface Target {
  readonly label: string
  readonly unit: string
  readonly measure: string
  /** Our series of samples. The default is `ours`. */
  readonly series?: string
  /** The series that ours is compared with, and the words for that. */
  readonly against?: readonly [series: string, name: string]
  /** The largest ratio to that series, or else the largest figure. A row without one is only reported. */
  readonly limit?: number
}

export interface Row extends Target {
  readonly ours: Summary
  readonly base: Summary | undefined
  /** The ratio of the medians, or else our median. The limit applies to this. */
  readonly result: number
}

const stock = { unit: "ms", against: ["stock", "stock"] } as const
const node = { unit: "ms", against: ["node", "Node's start"], limit: 3 } as const
const early = { unit: "bytes", series: "late", against: ["early", "an early turn"], limit: 1.2 } as const
const text = { unit: "KB", against: ["text", "the text"], limit: 1.1 } as const
const tenth = { series: "large", against: ["small", "a tenth"] } as const

/** The comparisons with other tools, which the chart shows. */
export const rivalled: ReadonlyArray<Target> = [
  { ...stock, measure: "thread", limit: 0.1, label: "A new thread until its first reply" },
  { ...stock, measure: "first", limit: 1.1, label: "The very first thread, with no host running" },
  { ...stock, measure: "memory", limit: 0.25, unit: "MB", label: "Memory of five threads, all processes" },
  { ...stock, measure: "turn", limit: 1, label: "One short turn" },
  { ...stock, measure: "cancel", limit: 1.2, label: "Cancel until its answer" },
  { ...stock, measure: "load", limit: 0.3, label: "Starting the agent and loading 1,000 turns" },
  { ...stock, measure: "crowd", limit: 0.5, label: "CPU for 50 streaming sessions" },
  { ...stock, measure: "crowdWithServer", label: "The same with OpenCode's server" },
  {
    measure: "run",
    unit: "ms",
    against: ["service", "`opencode run`"],
    limit: 0.8,
    label: "`run`, beside `opencode run`",
  },
  { measure: "run", unit: "ms", against: ["acpx", "`acpx exec`"], limit: 0.1, label: "`run`, beside `acpx exec`" },
]

export const own: ReadonlyArray<Target> = [
  { measure: "flushes", unit: "flushes", limit: 2, label: "One short turn" },
  { measure: "wrappedFlushes", unit: "flushes", limit: 2, label: "One short turn of a wrapped agent" },
  { ...node, measure: "ps", label: "`ps` with 1,000 stored sessions" },
  { ...node, measure: "psWithoutHost", label: "The same with no host running" },
  { measure: "notice", unit: "ms", limit: 100, label: "A request until its notice" },
  { ...early, measure: "bytes", label: "Written for the 1,000th turn" },
  { ...early, measure: "wrappedBytes", label: "The same for a wrapped agent" },
  { ...text, measure: "storedOutput", label: "Stored for a wrapped agent's tool output" },
  { ...text, measure: "storedReply", label: "Stored for its slow, long reply" },
  { ...tenth, measure: "peakLive", unit: "MB", limit: 1.3, label: "The host's peak for 300 MB of its output" },
  { ...tenth, measure: "peakLoad", unit: "MB", limit: 1.3, label: "The host's peak at the load of that" },
  { measure: "historyFiles", unit: "files", limit: 5, label: "A wrapped session of 10,000 turns" },
  { measure: "historyLoad", unit: "ms", limit: 1100, label: "Loading that session" },
  { measure: "historyDelete", unit: "ms", limit: 100, label: "Deleting that session" },
]

const tenfold = (measure: string, what: string): Array<Target> => [
  { ...tenth, measure: `${measure}Time`, unit: "ms", limit: 12, label: `Time at ten times the ${what}` },
  { ...tenth, measure: `${measure}Heap`, unit: "MB", limit: 1.1, label: `Heap left at ten times the ${what}` },
]

/** The checks that time is linear and memory flat. */
export const replayed: ReadonlyArray<Target> = [
  { ...tenth, measure: "stalled", unit: "MB", limit: 1.1, label: "Peak memory, 400 MB behind a stalled reader" },
  ...tenfold("turns", "turns"),
  ...tenfold("chunks", "chunks"),
  ...tenfold("output", "tool output"),
]

const actions = { send: "send", steer: "steer", answer: "answer", stop: "stop", fork: "fork", undo: "undo" }

const way = (name: string, title: string, reads: Readonly<Record<string, string>>): Array<Target> =>
  Object.entries({ ...reads, ...actions }).map(([action, words]) => ({
    ...tenth,
    measure: `${name} ${action}`,
    unit: "ms",
    label: `${title}: ${words}`,
  }))

export const ways: ReadonlyArray<Target> = [
  ...way("editor", "Editor", {
    open: "`session/load`",
    list: "`session/list`",
    listWrapped: "`session/list`, wrapped",
  }),
  ...way("terminal", "Terminal", { open: "`log`", end: "`log --last 10`", wait: "`wait`", list: "`ps`" }),
  ...way("client", "Client", { open: "`watch`", end: "`watch`, last 10 turns", list: "`list`" }),
  ...way("page", "Page", { end: "open a thread", list: "load the inbox" }),
]

export const onPhone: ReadonlyArray<Target> = [
  { measure: "phone firstOpen", unit: "ms", label: "Page, slow CPU: open 1,000 turns" },
  { measure: "phone reload", unit: "ms", label: "Page, slow CPU: reload them" },
  { measure: "phone medianFrame", unit: "ms", label: "Page, slow CPU: median frame while streaming" },
  { measure: "phone frame95", unit: "ms", label: "Page, slow CPU: 95th percentile of those frames" },
]

export const all: ReadonlyArray<Target> = [...rivalled, ...own, ...replayed, ...ways, ...onPhone]

/** The targets that were measured. */
export const rowsOf = (targets: ReadonlyArray<Target>, samples: Samples): Array<Row> =>
  targets.flatMap((target) => {
    const ours = samples.get(target.measure, target.series ?? "ours")
    const base = target.against && samples.get(target.measure, target.against[0])
    if (!ours || (target.against && !base)) return []
    return [{ ...target, ours, base, result: ours.median / (base?.median ?? 1) }]
  })
