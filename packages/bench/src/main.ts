/** `npm run bench`. docs/performance.md explains the measures and the flags. */
import { readFile, writeFile } from "node:fs/promises"
import { join, resolve } from "node:path"
import { parseArgs } from "node:util"
import { startModel } from "@acp-lifetime/e2e"
import { Bench } from "./bench.ts"
import { chart } from "./chart.ts"
import { measure, parseMeasures } from "./measures.ts"
import { report } from "./report.ts"
import { full, smoke } from "./sizes.ts"
import * as Targets from "./targets.ts"

function refuse(message: string): never {
  console.error(message)
  process.exit(1)
}

const { values: flags } = parseArgs({
  options: {
    only: { type: "string" },
    profile: { type: "string" },
    rounds: { type: "string" },
    smoke: { type: "boolean" },
    write: { type: "boolean" },
  },
})
const preset = flags.smoke ? smoke : full
const sizes = { ...preset, rounds: Number(flags.rounds ?? preset.rounds) }
if (process.platform !== "linux") refuse("The benchmark reads CPU time and memory from /proc, so it needs Linux.")
if (!Number.isInteger(sizes.rounds) || sizes.rounds < 1) refuse("--rounds takes a whole number, 1 or more.")
const chosen = parseMeasures(flags.only)
if (typeof chosen === "string") refuse(chosen)
if (flags.write && (flags.only || flags.smoke || flags.profile))
  refuse("--write needs a full run, without --only, --smoke or --profile.")

await using model = await startModel()
await using bench = new Bench(model, sizes)
const failed = await measure(bench, chosen, flags.profile && resolve(flags.profile))
const results = report(bench.samples, bench.notes)
console.log(results)

if (failed.length > 0) {
  console.error(`These measures failed, so their figures do not count: ${failed.join(", ")}.`)
  process.exitCode = 1
} else if (flags.write) {
  const docs = join(import.meta.dirname, "..", "..", "..", "docs")
  const page = await readFile(join(docs, "performance.md"), "utf8")
  const figures = /(?<=<!-- figures -->).*(?=<!-- end of figures -->)/s
  await writeFile(
    join(docs, "performance.md"),
    page.replace(figures, () => `\n\n${results}\n\n`),
  )
  await writeFile(join(docs, "performance.svg"), chart(Targets.rowsOf(Targets.rivalled, bench.samples)))
}
