/** `npm run plants [-- 'part of a name|another']`: plants each fault in turn, and fails unless each is caught. */
import { execFileSync } from "node:child_process"
import { join } from "node:path"
import { type Checker, type Finding, runChecker } from "./checkers.ts"
import { placesOf, type Plant, plants } from "./plants.ts"

const trial = ({ name }: Plant): ReadonlyArray<Finding | null> =>
  JSON.parse(execFileSync(process.execPath, [join(import.meta.dirname, "trial.ts"), name], { encoding: "utf8" }))

const clean = new Set<string>()

/** A finding counts only if the same scene or seed passes on the source as it is. */
async function verdict(checker: Checker, finding: Finding | null): Promise<readonly [caught: boolean, text: string]> {
  if (!finding) return [false, "SURVIVED"]
  const { check, message, where } = finding
  const place = checker === "search" ? where : `${checker} seed ${where}`
  if (check === "no defect") return [false, `CRASHED, which shows nothing (${place}): ${message}`]
  if (!clean.has(place) && (await runChecker(checker, where))) return [false, `FAILS WITHOUT THE PLANT (${place})`]
  clean.add(place)
  return [true, `${check}: ${message.slice(0, 90)} (${place})`]
}

async function isCaught(plant: Plant): Promise<boolean> {
  console.log(plant.name)
  const places = placesOf(plant)
  if (places !== 1) {
    console.log(`  NO LONGER APPLIES: ${plant.file} has ${JSON.stringify(plant.find)} in ${places} places`)
    return false
  }
  const findings = trial(plant)
  let byAll = true
  for (const [index, checker] of plant.by.entries()) {
    const [found, text] = await verdict(checker, findings[index] ?? null)
    console.log(`  ${checker.padEnd(6)}  ${text}`)
    byAll &&= found
  }
  return byAll
}

const part = process.argv.slice(2).join(" ")
const chosen = plants.filter(({ name }) => part.split("|").some((each) => name.includes(each)))
if (chosen.length === 0) {
  console.error(`No plant has that in its name. There are:\n${plants.map(({ name }) => name).join("\n")}`)
  process.exit(2)
}
let count = 0
for (const plant of chosen) if (await isCaught(plant)) count++
console.log(`\n${count} of ${chosen.length} planted faults are caught.`)
process.exit(count === chosen.length ? 0 : 1)
