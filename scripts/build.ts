/**
 * Builds `dist/` without disturbing what runs from it: each target is built aside, then moved in file by file.
 * Files of earlier builds stay, since a running command may yet import one, unless `--prune` is given.
 * Names (`lib`, `cli`, `companion`) select targets.
 */
import { mkdir, mkdtemp, readdir, rename, rm } from "node:fs/promises"
import { basename, dirname, join, relative } from "node:path"
import { parseArgs } from "node:util"
import { build, type UserConfig } from "tsdown"
import targets from "../tsdown.config.ts"
import { root } from "./entries.ts"

const { values, positionals } = parseArgs({ options: { prune: { type: "boolean" } }, allowPositionals: true })

async function filesIn(directory: string): Promise<Array<string>> {
  const found = await readdir(directory, { recursive: true, withFileTypes: true })
  return found.filter((entry) => entry.isFile()).map((entry) => relative(directory, join(entry.parentPath, entry.name)))
}

async function moveIn(staging: string, directory: string): Promise<void> {
  // The command's entry goes last, when the chunks that it names are there.
  const files = (await filesIn(staging)).toSorted((a, b) => Number(a === "bin.mjs") - Number(b === "bin.mjs"))
  for (const file of files) {
    await mkdir(dirname(join(directory, file)), { recursive: true })
    await rename(join(staging, file), join(directory, file))
  }
  if (!values.prune) return
  for (const file of await filesIn(directory)) if (!files.includes(file)) await rm(join(directory, file))
}

async function buildTarget(target: UserConfig & { outDir: string }): Promise<void> {
  const staging = await mkdtemp(join(root, ".cache", "build-"))
  try {
    await build({
      ...target,
      config: false,
      cwd: root,
      outDir: staging,
      logLevel: "warn",
      report: false,
      checks: { bundlerTimings: false },
    })
    await moveIn(staging, join(root, target.outDir))
  } catch (error) {
    console.error(`${target.outDir} was not built:`, error instanceof Error ? error.message : error)
    process.exitCode = 1
  } finally {
    await rm(staging, { recursive: true, force: true })
  }
}

const names = targets.map(({ outDir }) => basename(outDir))
const unknown = positionals.find((name) => !names.includes(name))
if (unknown !== undefined) throw new Error(`There is no target "${unknown}". The targets are ${names.join(", ")}.`)

await mkdir(join(root, ".cache"), { recursive: true })
const chosen = targets.filter(({ outDir }) => positionals.length === 0 || positionals.includes(basename(outDir)))
await Promise.all(chosen.map(buildTarget))
