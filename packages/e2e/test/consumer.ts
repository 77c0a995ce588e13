/** Projects outside the checkout that install the package as a user would. */
import { execFile } from "node:child_process"
import { cp, mkdir, readdir, writeFile } from "node:fs/promises"
import { basename, delimiter, join } from "node:path"
import { pathToFileURL } from "node:url"
import { promisify } from "node:util"
import { root } from "../../../scripts/entries.ts"
import { installCached } from "../../../scripts/installCached.ts"

// What `npm test` adds to the environment would lend the checkout's tools to an install that lacks them.
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(npm_(?!config_)|npm_config_local_prefix|NODE_PATH)/.test(name)),
  ),
  PATH: (process.env.PATH ?? "")
    .split(delimiter)
    .filter((directory) => basename(directory) !== ".bin")
    .join(delimiter),
}

/** Returns the command's stdout. A failure has all of its output. */
export async function run(cwd: string, command: string, ...args: Array<string>): Promise<string> {
  const { stdout } = await promisify(execFile)(command, args, { cwd, env }).catch(
    (error: Error & { stdout: string }) => {
      throw new Error(`${error.message}\n${error.stdout}`)
    },
  )
  return stdout.trim()
}

export function installNode20(): Promise<string> {
  const { platform, arch } = process
  const prefix = platform === "darwin" && arch === "arm64" ? "node-bin" : "node"
  return installCached({ folder: "node", name: `${prefix}-${platform}-${arch}`, version: "20.20.2", bin: "bin/node" })
}

/** Packs the current build, and returns the tarball's path. */
export async function tarball(directory: string): Promise<string> {
  await mkdir(directory)
  await run(root, "npm", "pack", "--ignore-scripts", "--pack-destination", directory)
  return join(directory, ...(await readdir(directory)))
}

/** Commits the sources as they are now to a new repository, and returns its URL. */
export async function repository(directory: string): Promise<string> {
  const generated = new Set([".git", ".cache", "dist", "node_modules"])
  await cp(root, directory, { recursive: true, filter: (path) => path === root || !generated.has(basename(path)) })
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
  await run(directory, "git", "init")
  await run(directory, "git", "add", ".")
  await run(directory, "git", ...author, "commit", "--quiet", "--no-verify", "--message", "Snapshot")
  return `git+${pathToFileURL(directory).href}`
}

/** Makes a project from `fixtures/consumer`, and installs the packages into it. */
export async function createConsumer(directory: string, packages: ReadonlyArray<string>): Promise<void> {
  await cp(join(import.meta.dirname, "fixtures", "consumer"), directory, { recursive: true })
  await writeFile(join(directory, "package.json"), JSON.stringify({ private: true, type: "module" }))
  await run(directory, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", ...packages)
}
