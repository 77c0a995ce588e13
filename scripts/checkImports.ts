/**
 * Checks the layout that CONTRIBUTING.md describes: which packages may import which, that no files import each other in
 * a circle, and how source files are named.
 */
import { globSync } from "node:fs"
import { posix, sep } from "node:path"
import { root } from "./entries.ts"
import { importsOf } from "./imports.ts"

const effect = /^effect(\/|$)/
const effectWithoutHttp = /^effect(\/(?!http)|$)/
const node = /^node:/
const sdk = /^@agentclientprotocol\/sdk(\/|$)/
const workspace = (...names: Array<string>): RegExp => new RegExp(`^@acp-lifetime/(${names.join("|")})(/|$)`)
const published = /^acp-lifetime(\/|$)/
const thirdParty = /^(?!@?acp-lifetime(\/|$))/

/** All that each package's `src/` may import. */
const allowed: Readonly<Record<string, ReadonlyArray<RegExp>>> = {
  shared: [effect, node],
  core: [effect, workspace("shared")],
  model: [effect, workspace("shared", "core")],
  unattended: [effect, workspace("shared", "core")],
  wrap: [effect, node, workspace("shared", "core", "model", "acp"), sdk, /^cross-spawn$/],
  published: [workspace("core", "model", "unattended", "acp", "wrap")],
  rpc: [effect],
  acp: [effect, node, workspace("shared", "core", "unattended"), sdk],
  bridge: [node, workspace("shared"), /^ws$/],
  host: [effect, node, workspace("shared", "bridge", "core", "unattended", "acp"), sdk, /^ws$/],
  client: [effect, node, workspace("shared", "bridge", "core", "unattended", "wrap", "host", "opencode"), /^ws$/],
  opencode: [
    effect,
    node,
    workspace("shared", "core", "rpc"),
    /^@opencode\/client(\/|$)/,
    /^(cross-spawn|jsonc-parser)$/,
  ],
  plugin: [effectWithoutHttp, node, workspace("shared", "core", "rpc"), /^@opencode\/plugin(\/|$)/],
  testing: [effect, node, workspace("shared", "core", "model", "acp", "rpc"), sdk, /^@opencode\/plugin\//],
  cli: [
    thirdParty,
    workspace("shared", "bridge", "client", "core", "unattended", "acp", "wrap", "host", "opencode", "rpc"),
  ],
  web: [
    /^acp-lifetime\/client$/,
    workspace("shared", "unattended/Job"),
    /^(preact(\/|$)|markdown-it$|effect\/TextDiff$)/,
  ],
  examples: [thirdParty, published, workspace("e2e")],
  e2e: [thirdParty, workspace("testing")],
  bench: [thirdParty, published, workspace("e2e")],
}

function problem(file: string, specifier: string): string | undefined {
  const [, name = "", folder] = file.split("/")
  const rules = allowed[name]
  if (rules === undefined) return `packages/${name} has no rule in scripts/checkImports.ts`
  if (specifier.startsWith(".")) {
    const [top, other, ...rest] = posix.join(posix.dirname(file), specifier).split("/")
    if (top !== "packages" || other === name) return undefined
    if (rest.includes("internal")) return `that is private to packages/${other}`
    return folder === "src" ? `import packages/${other} by its name` : undefined
  }
  const owner = /^@acp-lifetime\/([^/]+)\/internal(\/|$)/.exec(specifier)?.[1]
  if (owner !== undefined) return `that is private to packages/${owner}`
  if (folder !== "src" || rules.some((rule) => rule.test(specifier))) return undefined
  return `packages/${name} may not depend on that`
}

/** The packages whose `src/` holds public modules, which are PascalCase. */
const withPublicModules = [
  "core",
  "model",
  "unattended",
  "acp",
  "wrap",
  "bridge",
  "host",
  "opencode",
  "plugin",
  "testing",
]
/** The only other files at the top of such a `src/`. */
const entryFiles = ["index.ts", "companion.ts"]

function problemWithName(file: string): string | undefined {
  const [, name = "", , ...path] = file.split("/")
  // The examples are laid out as users' own projects would be.
  if (name === "examples") return undefined
  if (withPublicModules.includes(name) && path.length === 1 && !entryFiles.includes(path.join())) {
    return /^[A-Z][A-Za-z0-9]*\.ts$/.test(path.join())
      ? undefined
      : "a public module must be PascalCase, and any other file belongs in internal/"
  }
  const isCamelCase = path.every((part) => /^[a-z][A-Za-z0-9]*(\.tsx?)?$/.test(part))
  return isCamelCase ? undefined : "a folder, or a file that is no public module, must be camelCase"
}

/** The files of its own package that each source file imports, types included. */
const localImports = new Map<string, Array<string>>()

for (const path of globSync("packages/*/**/*.{ts,tsx,mts,js,mjs}", { cwd: root, exclude: ["**/node_modules"] })) {
  const file = path.replaceAll(sep, "/")
  const imports = importsOf(`${root}/${file}`)
  if (file.split("/")[2] === "src") {
    const reason = problemWithName(file)
    if (reason !== undefined) {
      console.error(`${file}: ${reason}`)
      process.exitCode = 1
    }
    const relative = imports.filter(({ specifier }) => specifier.startsWith("."))
    localImports.set(
      file,
      relative.map(({ specifier }) => posix.join(posix.dirname(file), specifier)),
    )
  }
  for (const { specifier, line } of imports) {
    const reason = problem(file, specifier)
    if (reason === undefined) continue
    console.error(`${file}:${line} imports "${specifier}": ${reason}`)
    process.exitCode = 1
  }
}

const checked = new Set<string>()

/** Reports each import that leads back to a file on the way to it. */
function findCircles(file: string, way: ReadonlyArray<string>): void {
  if (way.includes(file)) {
    console.error(
      `These files import each other in a circle:\n  ${[...way.slice(way.indexOf(file)), file].join("\n  ")}`,
    )
    process.exitCode = 1
  } else if (!checked.has(file)) {
    for (const imported of new Set(localImports.get(file))) findCircles(imported, [...way, file])
    checked.add(file)
  }
}

for (const file of localImports.keys()) findCircles(file, [])
