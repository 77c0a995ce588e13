/** The tables of docs/reference/agents.md, which these tests keep true. */
import { readFileSync } from "node:fs"
import type { AgentName } from "../src/index.ts"

const rows = readFileSync(new URL("../../../docs/reference/agents.md", import.meta.url), "utf8")
  .split("\n")
  .filter((line) => line.startsWith("|"))
  .map((line) =>
    line
      .split("|")
      .slice(1, -1)
      .map((text) => text.trim()),
  )

/** What the row with this title says of an agent. */
export function cell(title: string, agent: AgentName): string {
  const index = rows.findIndex(([first]) => first === title)
  const heading = rows[rows.slice(0, index).findLastIndex(([first]) => first?.startsWith("--")) - 1]
  const text = rows[index]?.[heading?.findIndex((name) => name.toLowerCase().startsWith(agent)) ?? -1]
  if (text === undefined) throw new Error(`The docs say nothing of ${agent} in a row "${title}"`)
  return text
}
