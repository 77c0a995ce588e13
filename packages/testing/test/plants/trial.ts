/** Runs a plant's checkers on source that is edited as it loads, and prints what they find. No file is written. */
import { registerHooks } from "node:module"
import { type Finding, runChecker } from "./checkers.ts"
import { plants } from "./plants.ts"

const plant = plants.find(({ name }) => name === process.argv[2])!

registerHooks({
  load(url, context, next) {
    const loaded = next(url, context)
    if (!url.endsWith(`/packages/${plant.file}`)) return loaded
    const source = typeof loaded.source === "string" ? loaded.source : new TextDecoder().decode(loaded.source)
    return { ...loaded, source: source.replaceAll("\r\n", "\n").replace(plant.find, () => plant.put) }
  },
})

const findings: Array<Finding | undefined> = []
for (const checker of plant.by) findings.push(await runChecker(checker, checker === "search" ? plant.scene : undefined))
process.stdout.write(JSON.stringify(findings), () => process.exit())
