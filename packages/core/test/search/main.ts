/** `npm run search [-- --quick] [-- <part of a scene's name>]`: walks the turn machine, and stops at a violation. */
import { parseArgs } from "node:util"
import { deep, quick, search } from "./bounds.ts"
import { describeViolation } from "./walk.ts"

const { values, positionals } = parseArgs({ options: { quick: { type: "boolean" } }, allowPositionals: true })
const all = values.quick ? quick : deep
const scenes = all.filter(({ name }) => name.includes(positionals.join(" ")))
if (scenes.length === 0) {
  console.error(`No scene has that in its name. There are:\n${all.map(({ name }) => name).join("\n")}`)
  process.exit(2)
}

const column = (count: number): string => count.toLocaleString("en").padStart(11)

console.log("     states       moves  acts; faults")
for (const scene of scenes) {
  const { states, moves, violation } = search(scene)
  console.log(`${column(states)} ${column(moves)}  ${scene.name}`)
  if (violation) {
    console.log(`\nBroken: ${describeViolation(violation)}`)
    process.exit(1)
  }
}
console.log("No invariant is broken.")
