import { mkdtemp, rm } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { type Launch, type LineProcess, spawnLines } from "@acp-lifetime/e2e"
import { onTestFinished } from "vitest"

/** How to run an example as a user would, on the built package. */
export const example = (name: string, cwd: string, env: Launch["env"] = {}): Launch => ({
  command: process.execPath,
  args: [join(import.meta.dirname, "..", "src", name, "main.ts")],
  cwd,
  env,
})

/** An empty directory, removed after the test. */
export async function emptyDirectory(): Promise<string> {
  const directory = await mkdtemp(join(tmpdir(), "exemple é "))
  onTestFinished(() => rm(directory, { recursive: true, force: true }))
  return directory
}

/** Starts a program, which does not outlive the test. */
export function run(launch: Launch, onLine: (line: string) => void): LineProcess {
  const program = spawnLines(launch, onLine)
  onTestFinished(() => program.signal("SIGKILL"))
  return program
}
