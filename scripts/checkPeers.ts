/**
 * Type-checks the library and runs its in-memory tests on both ends of the peer range of `effect`, or on the versions
 * given. Every import of `effect` is redirected to a side folder, as OpenCode redirects those of a plugin.
 */
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import manifest from "../package.json" with { type: "json" }
import { libraryPackages, root } from "./entries.ts"
import { run, scratch } from "./run.ts"

const range = manifest.peerDependencies.effect
const given = process.argv.slice(2)

function install(version: string): string {
  const directory = scratch(`peers/${version === range ? "newest" : version}`)
  const dependencies = { effect: version, "@effect/vitest": version }
  writeFileSync(join(directory, "package.json"), JSON.stringify({ private: true, dependencies }))
  // vitest, a peer of @effect/vitest, must stay the checkout's.
  run("npm", ["install", "--prefix", directory, "--legacy-peer-deps", "--ignore-scripts", "--no-audit", "--no-fund"])
  run("npm", ["ls", "--prefix", directory, "--legacy-peer-deps", "effect"])
  return directory
}

function typecheck(directory: string): void {
  // Without the last, empty candidate, a module that this version lacks would be found in the checkout's copy.
  writeFileSync(join(directory, "absent.d.ts"), "")
  const paths = Object.fromEntries(
    ["effect", "@effect/vitest"].flatMap((name) => {
      const dist = `./node_modules/${name}/dist`
      return [
        [name, [`${dist}/index.d.ts`]],
        [`${name}/*`, [`${dist}/*.d.ts`, `${dist}/*/index.d.ts`, "./absent.d.ts"]],
      ]
    }),
  )
  const include = libraryPackages.map((folder) => join(folder, "src"))
  const tsconfig = { extends: join(root, "tsconfig.base.json"), compilerOptions: { paths }, include }
  writeFileSync(join(directory, "tsconfig.json"), JSON.stringify(tsconfig))
  run("tsc", ["--project", directory])
}

for (const version of given.length > 0 ? given : [range.replace("^", ""), range]) {
  const directory = install(version)
  typecheck(directory)
  run("vitest", ["run", "--config", "scripts/peers.vitest.config.ts"], { PEER_DIRECTORY: directory })
}
