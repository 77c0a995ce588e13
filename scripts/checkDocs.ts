/** Checks the links of the docs, the files that they name, and their commands, against the help of the built command. */
import { execFileSync } from "node:child_process"
import { existsSync, globSync, readFileSync } from "node:fs"
import { join, sep } from "node:path"
import manifest from "../package.json" with { type: "json" }
import { commandFaults } from "./docs/commands.ts"
import { linkFaults, namedFileFaults } from "./docs/links.ts"
import { parsePage } from "./docs/page.ts"
import { root } from "./entries.ts"
import { scratch } from "./run.ts"

const home = scratch("docs")

const help = (...words: Array<string>): string =>
  execFileSync(process.execPath, [join(root, manifest.bin["acp-lifetime"]), ...words, "--help"], {
    encoding: "utf8",
    env: { HOME: home, ACP_LIFETIME_STATE_DIR: home, NO_COLOR: "1" },
  })

/** A line of the help that lists a flag begins with its names, as in `--follow, -f`. */
const flagsIn = (text: string): Set<string> =>
  new Set([...text.matchAll(/^ {2}(--[\w-]+(?:, -[\w-]+)*)/gm)].flatMap(([, names = ""]) => names.split(", ")))

const overview = help()
const subcommands = /^SUBCOMMANDS\n((?: {2}.*\n)+)/m.exec(overview)?.[1]?.match(/(?<=^ {2})\w+/gm) ?? []
const known = {
  flags: new Map([["", flagsIn(overview)], ...subcommands.map((name) => [name, flagsIn(help(name))] as const)]),
  scripts: new Set(Object.keys(manifest.scripts)),
}

const pages = globSync(["*.md", "docs/**/*.md", "packages/**/README.md"], {
  cwd: root,
  exclude: ["**/node_modules"],
}).map((path) => parsePage(path.replaceAll(sep, "/"), readFileSync(join(root, path), "utf8")))
const exists = (path: string): boolean => existsSync(join(root, path))

const faults = [
  ...linkFaults(pages, exists),
  ...pages.flatMap((page) => [...namedFileFaults(page, exists), ...commandFaults(page, known)]),
]
for (const fault of faults) console.error(fault)
if (faults.length === 0) console.log(`The links and commands of ${pages.length} pages are right`)
else process.exitCode = 1
