/** Reads what a TypeScript file imports. */
import { readFileSync } from "node:fs"
import { parseSync, Visitor } from "rolldown/utils"

export interface Import {
  readonly specifier: string
  readonly line: number
}

/** Static, dynamic and type imports, and re-exports. */
export function importsOf(file: string): Array<Import> {
  const text = readFileSync(file, "utf8")
  const found: Array<Import> = []
  const add = ({ source }: { source: { start: number; value?: unknown } | null }): void => {
    if (typeof source?.value !== "string") return
    found.push({ specifier: source.value, line: text.slice(0, source.start).split("\n").length })
  }
  new Visitor({
    ImportDeclaration: add,
    ImportExpression: add,
    ExportAllDeclaration: add,
    ExportNamedDeclaration: add,
    TSImportType: add,
  }).visit(parseSync(file, text).program)
  return found
}

/** A file and all that it reaches through the imports that `resolve` turns into a path. */
export function reachable(file: string, resolve: (specifier: string, from: string) => string | undefined): Set<string> {
  const files = new Set([file])
  for (const from of files) {
    for (const { specifier } of importsOf(from)) files.add(resolve(specifier, from) ?? from)
  }
  return files
}
