/** Checks that imports between packages run in the directions that CONTRIBUTING.md gives. */
import { globSync } from "node:fs"
import { posix, sep } from "node:path"
import { root } from "./entries.ts"
import { importsOf } from "./imports.ts"

const effect = /^effect(\/|$)/
const effectWithoutHttp = /^effect(\/(?!http)|$)/
const node = /^node:/
const sdk = /^@agentclientprotocol\/sdk(\/|$)/
const workspace = (...names: Array<string>): RegExp => new RegExp(`^@acp-lifetime/(${names.join("|")})$`)
const published = /^acp-lifetime(\/|$)/
const thirdParty = /^(?!@?acp-lifetime(\/|$))/

/** All that each package's `src/` may import. */
const allowed: Readonly<Record<string, ReadonlyArray<RegExp>>> = {
  core: [effect],
  rpc: [effect],
  acp: [effect, node, workspace("core"), sdk],
  host: [effect, node, workspace("core", "acp"), sdk, /^ws$/],
  opencode: [effect, node, workspace("core", "rpc"), /^@opencode\/client(\/|$)/],
  plugin: [effectWithoutHttp, node, workspace("core", "rpc"), /^@opencode\/plugin(\/|$)/],
  testing: [effect, node, workspace("core", "acp"), sdk],
  cli: [thirdParty, workspace("core", "acp", "host", "host/Bridge", "host/WebSocketClient", "opencode", "rpc")],
  examples: [thirdParty, published, workspace("e2e")],
  e2e: [thirdParty],
  bench: [thirdParty, published, workspace("e2e")],
}

function problem(file: string, specifier: string): string | undefined {
  const [, name = "", folder] = file.split("/")
  const rules = allowed[name]
  if (rules === undefined) return `packages/${name} has no rule in scripts/check-imports.ts`
  if (specifier.startsWith(".")) {
    const [top, other, ...rest] = posix.join(posix.dirname(file), specifier).split("/")
    if (top !== "packages" || other === name) return undefined
    if (rest.includes("internal")) return `that is private to packages/${other}`
    return folder === "src" ? `import packages/${other} by its name` : undefined
  }
  if (folder !== "src" || rules.some((rule) => rule.test(specifier))) return undefined
  return `packages/${name} may not depend on that`
}

for (const path of globSync("packages/*/**/*.{ts,mts,js,mjs}", { cwd: root, exclude: ["**/node_modules"] })) {
  const file = path.replaceAll(sep, "/")
  for (const { specifier, line } of importsOf(`${root}/${file}`)) {
    const reason = problem(file, specifier)
    if (reason === undefined) continue
    console.error(`${file}:${line} imports "${specifier}": ${reason}`)
    process.exitCode = 1
  }
}
