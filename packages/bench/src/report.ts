/** The results as Markdown. */
import { availableParallelism, cpus, totalmem } from "node:os"
import { opencodeVersion } from "@acp-lifetime/e2e"
import type { Summary } from "./samples.ts"
import type { Row } from "./targets.ts"

const figure = (value: number): string => value.toFixed(value < 100 ? 1 : 0)

const cell = ({ median, low, high }: Summary): string => `${figure(median)} (${figure(low)}–${figure(high)})`

function table(rows: ReadonlyArray<Row>, baseHeading: string): string {
  const head = ["Measure", "Ours", baseHeading, "Result", "Target", "Met"]
  const body = rows.map((row) => [
    `${row.label}, ${row.unit}`,
    cell(row.ours),
    cell(row.base),
    `${row.result.toFixed(2)} of ${row.baseName}`,
    `≤ ${row.limit}`,
    row.result <= row.limit ? "yes" : "**no**",
  ])
  const widths = head.map((_, column) => Math.max(...[head, ...body].map((cells) => cells[column]?.length ?? 0)))
  return [head, widths.map((width) => "-".repeat(width)), ...body]
    .map((cells) => `| ${cells.map((text, column) => text.padEnd(widths[column] ?? 0)).join(" | ")} |`)
    .join("\n")
}

export function report(live: ReadonlyArray<Row>, others: ReadonlyArray<Row>): string {
  const hardware = `${availableParallelism()} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GB`
  return [
    `Medians, with the quartiles in brackets. ${hardware}, Node ${process.versions.node}, OpenCode ${opencodeVersion}.`,
    live.length > 0 && table(live, "Stock"),
    others.length > 0 && table(others, "Compared with"),
  ]
    .filter(Boolean)
    .join("\n\n")
}
