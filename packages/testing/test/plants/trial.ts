/** Runs one checker on source that is edited as it loads, and prints what that finds. The files are never written. */
import { registerHooks } from "node:module"
import { plants } from "./plants.ts"

export interface Finding {
  readonly check: string
  readonly message: string
  /** The scene or the seed. */
  readonly where: string
}

const seeds = 3000
const [checker, name, only] = process.argv.slice(2)
const plant = plants.find((it) => it.name === name)

registerHooks({
  load(url, context, next) {
    const loaded = next(url, context)
    if (!plant || !url.endsWith(`/packages/${plant.file}`)) return loaded
    const source = typeof loaded.source === "string" ? loaded.source : new TextDecoder().decode(loaded.source)
    return { ...loaded, source: source.replaceAll("\r\n", "\n").replace(plant.find, () => plant.put) }
  },
})

async function searched(): Promise<Finding | undefined> {
  const { quick, search } = await import("../../../core/test/search/bounds.ts")
  for (const scene of quick.filter((it) => (only ?? it.name) === it.name)) {
    const { violation } = search(scene)
    if (violation) return { ...violation, where: scene.name }
  }
  return undefined
}

async function scheduled(): Promise<Finding | undefined> {
  const { runSchedule } = await import("../schedules/schedule.ts")
  for (const seed of only ? [Number(only)] : Array(seeds).keys()) {
    const { breach } = await runSchedule(seed)
    if (breach) return { ...breach, where: String(seed) }
  }
  return undefined
}

const finding = await (checker === "search" ? searched() : scheduled())
process.stdout.write(JSON.stringify(finding ?? null), () => process.exit())
