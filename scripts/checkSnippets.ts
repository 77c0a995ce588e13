/**
 * Compiles every TypeScript fence of the docs, each as a module of its own, against the built package. A fence that the
 * reader is told to save can be imported by that name from the other fences of its page.
 */
import { spawnSync } from "node:child_process"
import { globSync, mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { root } from "./entries.ts"
import { scratch } from "./run.ts"

const fence = /^[ \t]*(`{3,})(?:ts|typescript)\b.*\n([^]*?)^[ \t]*\1[ \t]*$/gm

const snippets = globSync(["*.md", "docs/**/*.md"], { cwd: root }).flatMap((page) => {
  const text = readFileSync(join(root, page), "utf8").replaceAll("\r\n", "\n")
  // Blank lines keep the code at its line in the page, so that the compiler's positions are the page's.
  const padding = (index: number): string => "\n".repeat(text.slice(0, index).split("\n").length)
  return [...text.matchAll(fence)].map((match, index) => ({
    page,
    name: /Save\s+this\s+as\s+`([\w.-]+\.ts)`:\s*$/.exec(text.slice(0, match.index))?.[1] ?? `snippet-${index}.ts`,
    code: padding(match.index) + match[2],
  }))
})

if (snippets.length === 0) throw new Error("No TypeScript fence was found in README.md or docs/.")

const directory = scratch("snippets")
for (const { page, name, code } of snippets) {
  mkdirSync(join(directory, page), { recursive: true })
  writeFileSync(join(directory, page, name), code, { flag: "wx" })
}
const tsconfig = { extends: "../../tsconfig.base.json", compilerOptions: { moduleDetection: "force" } }
writeFileSync(join(directory, "tsconfig.json"), JSON.stringify(tsconfig))

const { status, stdout, error } = spawnSync("tsc", ["--pretty", "false"], { cwd: directory, encoding: "utf8" })
if (error) throw error
process.stderr.write(stdout.replace(/^(\S+\.md)\/[\w.-]+\.ts/gm, "$1"))
if (status === 0) console.log(`${snippets.length} snippets compile`)
else process.exitCode = 1
