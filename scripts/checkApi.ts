/** Compares the names that each entry point exports with the lists in api/, or rewrites the lists with `--update`. */
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { join } from "node:path"
import { parseArgs } from "node:util"
import { parseSync } from "rolldown/utils"
import { entries, root } from "./entries.ts"

const { values } = parseArgs({ options: { update: { type: "boolean" } } })

/** The values and types that a source file exports. A member of a re-exported module is named like `Limits.layer`. */
function namesOf(file: string): Array<string> {
  const { staticExports } = parseSync(file, readFileSync(file, "utf8")).module
  return staticExports
    .flatMap((statement) => statement.entries)
    .flatMap(({ exportName: { name }, importName, moduleRequest }) => {
      if (moduleRequest === null || !importName.kind.startsWith("All")) return name ?? "default"
      const members = namesOf(createRequire(file).resolve(moduleRequest.value))
      return name === null ? members : members.map((member) => `${name}.${member}`)
    })
}

for (const { name, source, specifier } of entries) {
  const list = join(root, "api", `${name}.txt`)
  const exported = new Set(namesOf(source).toSorted())
  if (values.update) writeFileSync(list, `${[...exported].join("\n")}\n`)
  const listed = new Set(existsSync(list) ? readFileSync(list, "utf8").match(/\S+/g) : [])
  for (const added of exported.difference(listed)) console.error(`${specifier} now exports ${added}.`)
  for (const removed of listed.difference(exported)) console.error(`${specifier} no longer exports ${removed}.`)
  if (exported.symmetricDifference(listed).size > 0) process.exitCode = 1
}

if (process.exitCode) console.error("\nIf you meant to change the public API, run `npm run api -- --update`.")
