/** Compiles every TypeScript fence of the docs, each as a module of its own, against the built package. */
import { spawnSync } from "node:child_process"
import { globSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { root } from "./entries.ts"
import { scratch } from "./run.ts"

const fence = /^[ \t]*(`{3,})(?:ts|typescript)\b.*\n([^]*?)^[ \t]*\1[ \t]*$/gm

const snippets = globSync(["*.md", "docs/**/*.md"], { cwd: root }).flatMap((page) => {
  const text = readFileSync(join(root, page), "utf8").replaceAll("\r\n", "\n")
  // Blank lines keep the code at its line in the page, so that the compiler's positions are the page's.
  const padding = (index: number): string => "\n".repeat(text.slice(0, index).split("\n").length)
  return [...text.matchAll(fence)].map((match) => ({ page, code: padding(match.index) + match[2] }))
})

if (snippets.length === 0) throw new Error("No TypeScript fence was found in README.md or docs/.")

const directory = scratch("snippets")
snippets.forEach(({ code }, index) => writeFileSync(join(directory, `snippet-${index}.ts`), code))
const tsconfig = { extends: "../../tsconfig.base.json", compilerOptions: { moduleDetection: "force" } }
writeFileSync(join(directory, "tsconfig.json"), JSON.stringify(tsconfig))

const { status, stdout, error } = spawnSync("tsc", ["--pretty", "false"], { cwd: directory, encoding: "utf8" })
if (error) throw error
process.stderr.write(stdout.replace(/^snippet-(\d+)\.ts/gm, (name, index) => snippets[Number(index)]?.page ?? name))
if (status === 0) console.log(`${snippets.length} snippets compile`)
else process.exitCode = 1
