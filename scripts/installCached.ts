/** Installs a tool that must stay out of package.json into `.cache/`. */
import { execFile } from "node:child_process"
import { existsSync } from "node:fs"
import { access, mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises"
import { dirname, join } from "node:path"
import { promisify } from "node:util"

const run = promisify(execFile)

export interface Tool {
  /** The folder under `.cache/`. */
  readonly folder: string
  /** The npm package. */
  readonly name: string
  readonly version: string
  /** The program within the package. */
  readonly bin: string
  /** Set if `bin` is a module to load, such as a plugin, and so cannot be asked for its version. */
  readonly isModule?: boolean
  /** Exact versions for the dependencies that the package names by a range. */
  readonly pinned?: Readonly<Record<string, string>>
}

/** Returns the program's path, installing it from npm on first use. Concurrent calls are safe. */
export async function installCached({ folder, name, version, bin, isModule, pinned }: Tool): Promise<string> {
  if (!/^\w[\w.-]*$/.test(version)) throw new Error(`"${version}" is not a version of ${name}`)
  const programIn = (root: string) => join(root, "node_modules", name, bin)
  const target = join(import.meta.dirname, "..", ".cache", folder, version)
  if (existsSync(programIn(target))) return programIn(target)

  // The install gets its final name only once the program has run, so an interrupted one is never taken as complete.
  await mkdir(dirname(target), { recursive: true })
  const staging = await mkdtemp(`${target}.partial-`)
  try {
    console.error(`Installing ${name}@${version} into ${target}`)
    const manifest = { private: true, dependencies: { [name]: version, ...pinned } }
    await writeFile(join(staging, "package.json"), JSON.stringify(manifest))
    const install = "install --prefix . --ignore-scripts --no-audit --no-fund --no-package-lock"
    await (process.platform === "win32"
      ? run(`npm ${install}`, { cwd: staging, shell: true })
      : run("npm", install.split(" "), { cwd: staging }))
    const env = { PATH: process.env.PATH, HOME: staging, USERPROFILE: staging }
    if (isModule) await access(programIn(staging))
    else if (bin.endsWith(".js")) await run(process.execPath, [programIn(staging), "--version"], { env })
    else await run(programIn(staging), ["--version"], { env })
    if (!existsSync(programIn(target))) await rm(target, { recursive: true, force: true })
    await rename(staging, target).catch((error: unknown) => {
      if (!existsSync(programIn(target))) throw error
    })
    return programIn(target)
  } finally {
    await rm(staging, { recursive: true, force: true })
  }
}
