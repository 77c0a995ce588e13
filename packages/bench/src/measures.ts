/** The measures by the names that `--only` takes, and the order in which they run. */
import { join } from "node:path"
import type { Bench, Measure } from "./bench.ts"
import { notice, ps, run } from "./commands.ts"
import { linear, stalled } from "./replay.ts"
import { first, load, memory, thread } from "./threads.ts"
import { cancel, crowd, turn } from "./turns.ts"
import { client } from "./ways/client.ts"
import { editor } from "./ways/editor.ts"
import { lists } from "./ways/lists.ts"
import { page, phone } from "./ways/page.ts"
import { terminal } from "./ways/terminal.ts"
import { history, peak, stored } from "./wrapped.ts"
import { bytes, flushes } from "./writes.ts"

/** The first three need no host to be running. The ways come after `load`, because they add turns to its session. */
const groups: Readonly<Record<string, Readonly<Record<string, Measure>>>> = {
  targets: { first, memory, flushes, thread, load, turn, cancel, crowd, run, ps, notice, stored, peak, history, bytes },
  replay: { linear, stalled },
  ways: { editor, terminal, client, page, lists, phone },
}
const all = new Map(Object.values(groups).flatMap((group) => Object.entries(group)))

/** The measures that a list such as `cancel, load` names, or a message for the user. */
export function parseMeasures(list: string | undefined): ReadonlySet<string> | string {
  if (list === undefined) return new Set(all.keys())
  const names = list.split(",").map((name) => name.trim().toLowerCase())
  const chosen = names.flatMap((name) => (Object.hasOwn(groups, name) ? Object.keys(groups[name] ?? {}) : name))
  if (chosen.every((name) => all.has(name))) return new Set(chosen)
  return `--only takes one or more of these, with commas between: ${[...Object.keys(groups), ...all.keys()].join(", ")}.`
}

/** Gives the names of the measures that have failed. A failure does not keep the others from running. */
export async function measure(bench: Bench, chosen: ReadonlySet<string>, profiles?: string): Promise<Array<string>> {
  const failed: Array<string> = []
  for (const [name, work] of all) {
    if (!chosen.has(name)) continue
    process.stderr.write(`Measuring ${name}: `)
    bench.profile = profiles && join(profiles, name)
    const start = performance.now()
    try {
      await work(bench)
    } catch (error) {
      console.error(error)
      failed.push(name)
    }
    if (bench.sizes.isolatesMeasures || failed.includes(name)) await bench.stopRunning().catch(console.error)
    console.error(`${((performance.now() - start) / 1000).toFixed(1)} s`)
  }
  return failed
}
