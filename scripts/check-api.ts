/** Compares the built types with the reports in api/, or rewrites those with `--update`. */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { basename, dirname, join, relative, sep } from "node:path"
import { parseArgs } from "node:util"
import { entries, type Entry, root } from "./entries.ts"
import { reachable } from "./imports.ts"
import { run, scratch } from "./run.ts"

const { values } = parseArgs({ options: { update: { type: "boolean" } } })
const lib = join(root, "dist", "lib")

const declarationsOf = (specifier: string, from: string): string | undefined =>
  specifier.startsWith(".") ? join(dirname(from), specifier.replace(/\.mjs$/, ".d.mts")) : undefined

/** Declarations without comments, imports and the bundler's names for namespaces. */
function readable(file: string): string {
  return readFileSync(file, "utf8")
    .replace(/^\s*\/\*\*[^]*?\*\//gm, "")
    .replace(/^(import .*|\/\/#.*|export \{ \w+_d_exports \};)$/gm, "")
    .replace(/^declare namespace \w+_d_exports \{\n\s*(.*)\n\}$/m, "$1")
    .replace(/\w+_d_exports as /g, "")
    .replace(/_d_exports\b/g, "")
    .replace(/\n\s*\n/g, "\n")
    .trim()
}

// A module that several entry points reach is reported under the first.
const reported = new Set<string>()

function report({ name, specifier }: Entry): string {
  const directory = join(lib, name, "src")
  const [index = "", ...rest] = reachable(join(directory, "index.d.mts"), declarationsOf)
  const files = [index, ...rest.toSorted()].filter((file) => !reported.has(file))
  const sections = files.map((file) => {
    reported.add(file)
    const title = relative(directory, file).replaceAll(sep, "/").replace(".d.mts", "")
    return `## ${title}\n\n\`\`\`ts\n${readable(file)}\n\`\`\`\n`
  })
  return [`# \`${specifier}\`\n\nWritten by \`npm run api -- --update\` from the built types.\n`, ...sections].join(
    "\n",
  )
}

const committed = join(root, "api")
const fresh = values.update ? committed : scratch("api")
mkdirSync(committed, { recursive: true })
const reports = entries.map((entry) => ({ file: join(fresh, `${entry.name}.md`), text: report(entry) }))
for (const { file, text } of reports) writeFileSync(file, text)

const changed = reports.some(({ file, text }) => {
  const known = join(committed, basename(file))
  return !existsSync(known) || readFileSync(known, "utf8").replaceAll("\r\n", "\n") !== text
})
if (changed) {
  console.error("The public API has changed. If released code keeps working, run `npm run api -- --update`.\n")
  process.exitCode = 1
  run("git", ["--no-pager", "diff", "--no-index", "api", relative(root, fresh)])
}
