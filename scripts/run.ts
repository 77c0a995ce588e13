/** Runs the tools that the checks are made of. */
import { spawnSync } from "node:child_process"
import { mkdirSync, rmSync } from "node:fs"
import { join } from "node:path"
import { root } from "./entries.ts"

/** Runs a command with its output shown, and ends this script if it fails. */
export function run(command: string, args: ReadonlyArray<string>, env: Record<string, string> = {}): void {
  const { status, error } = spawnSync(command, args, { cwd: root, stdio: "inherit", env: { ...process.env, ...env } })
  if (error) throw error
  if (status !== 0) process.exit(status ?? 1)
}

/** An empty folder under `.cache/`. */
export function scratch(name: string): string {
  const directory = join(root, ".cache", name)
  rmSync(directory, { recursive: true, force: true })
  mkdirSync(directory, { recursive: true })
  return directory
}
