/** `npm run plants [-- <part of a plant's name>]`: plants each fault in turn, and fails unless each is caught. */
import { execFileSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { type Checker, type Plant, plants } from "./plants.ts"
import type { Finding } from "./trial.ts"

const trial = (...args: ReadonlyArray<string>): Finding | null =>
  JSON.parse(execFileSync(process.execPath, [join(import.meta.dirname, "trial.ts"), ...args], { encoding: "utf8" }))

const clean = new Set<string>()

/** A finding counts only if the same scene or seed passes on the source as it is. */
function verdict(plant: Plant, checker: Checker): readonly [caught: boolean, text: string] {
  const finding = trial(checker, plant.name)
  if (!finding) return [false, "SURVIVED"]
  const { check, message, where } = finding
  const place = checker === "search" ? where : `seed ${where}`
  if (check === "no defect") return [false, `CRASHED, which shows nothing (${place}): ${message}`]
  if (!clean.has(place) && trial(checker, "", where)) return [false, `FAILS WITHOUT THE PLANT (${place})`]
  clean.add(place)
  return [true, `${check}: ${message.slice(0, 90)} (${place})`]
}

function caught(plant: Plant): boolean {
  console.log(plant.name)
  const source = readFileSync(join(import.meta.dirname, "../../..", plant.file), "utf8").replaceAll("\r\n", "\n")
  const places = source.split(plant.find).length - 1
  if (places !== 1) {
    console.log(`  NO LONGER APPLIES: ${plant.file} has ${JSON.stringify(plant.find)} in ${places} places`)
    return false
  }
  const missed = plant.by.filter((checker) => {
    const [found, text] = verdict(plant, checker)
    console.log(`  ${checker.padEnd(9)}  ${text}`)
    return !found
  })
  return missed.length === 0
}

const chosen = plants.filter(({ name }) => name.includes(process.argv.slice(2).join(" ")))
if (chosen.length === 0) {
  console.error(`No plant has that in its name. There are:\n${plants.map(({ name }) => name).join("\n")}`)
  process.exit(2)
}
const count = chosen.filter(caught).length
console.log(`\n${count} of ${chosen.length} planted faults are caught.`)
process.exitCode = count === chosen.length ? 0 : 1
