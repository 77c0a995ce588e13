/** Installs the OpenCode binary that the end-to-end tests, the demo and the benchmark run. */
import { execFile } from "node:child_process"
import { existsSync } from "node:fs"
import { mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises"
import { join } from "node:path"
import { promisify } from "node:util"

const run = promisify(execFile)
const windows = process.platform === "win32"
const cache = join(import.meta.dirname, "..", ".cache", "opencode")

/** The pinned version, unless `OPENCODE_TEST_VERSION` names another. */
export const opencodeVersion = process.env.OPENCODE_TEST_VERSION || "2.2.5"

function platformPackage(): string {
  if (!["linux", "darwin", "win32"].includes(process.platform) || !["x64", "arm64"].includes(process.arch)) {
    throw new Error(`OpenCode has no build for ${process.platform} on ${process.arch}`)
  }
  const report = process.report.getReport() as { header: { glibcVersionRuntime?: string } }
  const musl = process.platform === "linux" && report.header.glibcVersionRuntime === undefined
  return `@opencode/cli-${windows ? "windows" : process.platform}-${process.arch}${musl ? "-musl" : ""}`
}

/** Returns the binary's path, installing it from npm on first use. Concurrent calls are safe. */
export async function installOpenCode(version = opencodeVersion): Promise<string> {
  if (!/^\w[\w.-]*$/.test(version)) throw new Error(`"${version}" is not an OpenCode version`)
  const name = platformPackage()
  const binaryIn = (root: string) => join(root, "node_modules", name, "bin", windows ? "opencode.exe" : "opencode")
  const target = join(cache, version)
  if (existsSync(binaryIn(target))) return binaryIn(target)

  // The install gets its final name only once the binary has run, so an interrupted one is never taken as complete.
  await mkdir(cache, { recursive: true })
  const staging = await mkdtemp(`${target}.partial-`)
  try {
    console.error(`Installing ${name}@${version} into ${target}`)
    await writeFile(join(staging, "package.json"), JSON.stringify({ private: true, dependencies: { [name]: version } }))
    const install = "install --prefix . --ignore-scripts --no-audit --no-fund --no-package-lock"
    await (windows
      ? run(`npm ${install}`, { cwd: staging, shell: true })
      : run("npm", install.split(" "), { cwd: staging }))
    await run(binaryIn(staging), ["--version"], {
      env: { PATH: process.env.PATH, HOME: staging, USERPROFILE: staging },
    })
    if (!existsSync(binaryIn(target))) await rm(target, { recursive: true, force: true })
    await rename(staging, target).catch((error: unknown) => {
      if (!existsSync(binaryIn(target))) throw error
    })
    return binaryIn(target)
  } finally {
    await rm(staging, { recursive: true, force: true })
  }
}

if (import.meta.main) console.log(await installOpenCode())
