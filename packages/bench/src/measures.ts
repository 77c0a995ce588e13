/** The measures by the names that `--only` takes, and the order in which they run. */
import * as E2e from "@acp-lifetime/e2e"
import { timed } from "./client.ts"
import { measureHost } from "./host.ts"
import { measureLive, taskNames } from "./live.ts"
import { record } from "./recording.ts"
import { measureGrowth, measureStalled } from "./replay.ts"
import type { Samples } from "./samples.ts"
import type { Sizes } from "./sizes.ts"

const onReplay = { stalled: measureStalled, growth: measureGrowth }

const groups = new Map([
  ["live", ["start", ...taskNames, "host"]],
  ["replay", Object.keys(onReplay)],
])
const all = [...groups.values()].flat()

/** The measures that a list such as `cancel, load` names, or a message for the user. */
export function parseMeasures(list: string | undefined): ReadonlySet<string> | string {
  if (list === undefined) return new Set(all)
  const names = list.split(",").map((name) => name.trim().toLowerCase())
  const chosen = names.flatMap((name) => groups.get(name) ?? name)
  if (chosen.every((name) => all.includes(name))) return new Set(chosen)
  return `--only takes one or more of these, with commas between: ${[...groups.keys(), ...all].join(", ")}.`
}

async function announced(name: string, work: () => Promise<void>): Promise<void> {
  console.error(`Measuring ${name}`)
  console.error(`That took ${Math.round((await timed(work)) / 1000)} s.`)
}

export async function measure(
  model: E2e.ScriptedModel,
  sizes: Sizes,
  samples: Samples,
  chosen: ReadonlySet<string>,
): Promise<void> {
  const tasks = taskNames.filter((name) => chosen.has(name))
  // The host is compared with the start of stock.
  if (tasks.length > 0 || chosen.has("start") || chosen.has("host")) {
    await announced(["start", ...tasks].join(", "), () => measureLive(model, sizes, samples, tasks))
  }
  if (chosen.has("host")) await announced("host", () => measureHost(model, sizes, samples))
  const replayed = Object.entries(onReplay).filter(([name]) => chosen.has(name))
  if (replayed.length === 0) return
  await using sandbox = await E2e.createSandbox({ model })
  await using server = await E2e.startServer(sandbox)
  const setup = { sandbox, server, recording: await record(server, sandbox, model) }
  for (const [name, run] of replayed) await announced(name, () => run(setup, sizes, samples))
}
