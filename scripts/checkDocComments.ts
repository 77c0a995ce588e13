/** Checks that every export of a public module has a doc comment. A type may share that of the value of the same name. */
import { globSync, readFileSync } from "node:fs"
import { join, relative } from "node:path"
import { libraryPackages, root } from "./entries.ts"

const declaration = /^(?<before>.*)\n(?=export (?:const|class|function|interface|type) (?<name>\w+))/gm

for (const file of libraryPackages.flatMap((folder) => globSync(join(folder, "src", "[A-Z]*.ts")))) {
  const exports = Array.from(readFileSync(file, "utf8").matchAll(declaration), ({ groups }) => groups ?? {})
  const documented = new Set(exports.filter(({ before }) => before?.endsWith("*/")).map(({ name }) => name))
  for (const name of new Set(exports.map(({ name }) => name)).difference(documented)) {
    console.error(`${relative(root, file)}: the export ${name} has no doc comment`)
    process.exitCode = 1
  }
}
