/** The results as Markdown. */
import { availableParallelism, cpus, totalmem } from "node:os"
import { opencodeVersion } from "@acp-lifetime/e2e"
import type { Samples, Summary } from "./samples.ts"
import * as Targets from "./targets.ts"

type Columns = Readonly<Record<string, (row: Targets.Row) => string>>

const figure = (value: number): string => value.toFixed(value < 100 && !Number.isInteger(value) ? 1 : 0)

function cell(summary: Summary | undefined): string {
  if (!summary) return ""
  const { median, low, high } = summary
  return low === high ? figure(median) : `${figure(median)} (${figure(low)}–${figure(high)})`
}

const plain: Columns = { Measure: ({ label, unit }) => `${label}, ${unit}`, Ours: ({ ours }) => cell(ours) }

const judged: Columns = {
  ...plain,
  "Compared with": ({ base }) => cell(base),
  Result: ({ result, against }) => (against ? `${result.toFixed(2)} of ${against[1]}` : result.toFixed(2)),
  Target: ({ limit }) => (limit === undefined ? "" : `≤ ${limit}`),
  Met: ({ result, limit }) => (limit === undefined ? "" : result <= limit ? "yes" : "**no**"),
}

const bySize: Columns = {
  "Way in": ({ label }) => label,
  "Usual size, ms": ({ base }) => cell(base),
  "Ten times that, ms": ({ ours }) => cell(ours),
  Ratio: ({ result }) => result.toFixed(2),
}

function table(rows: ReadonlyArray<Targets.Row>, columns: Columns): string {
  if (rows.length === 0) return ""
  const head = Object.keys(columns)
  const body = rows.map((row) => Object.values(columns).map((textOf) => textOf(row)))
  const widths = head.map((_, column) => Math.max(...[head, ...body].map((cells) => cells[column]?.length ?? 0)))
  return [head, widths.map((width) => "-".repeat(width)), ...body]
    .map((cells) => `| ${cells.map((text, column) => text.padEnd(widths[column] ?? 0)).join(" | ")} |`)
    .join("\n")
}

export function report(samples: Samples, notes: Iterable<string> = []): string {
  const hardware = `${availableParallelism()} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GB`
  const rowsOf = (targets: ReadonlyArray<Targets.Target>) => Targets.rowsOf(targets, samples)
  return [
    `Medians, with the quartiles in brackets. ${hardware}, Node ${process.versions.node}, OpenCode ${opencodeVersion}.`,
    ...[Targets.rivalled, Targets.own, Targets.replayed].map((targets) => table(rowsOf(targets), judged)),
    table(rowsOf(Targets.ways), bySize),
    table(rowsOf(Targets.onPhone), plain),
    ...notes,
  ]
    .filter(Boolean)
    .join("\n\n")
}
