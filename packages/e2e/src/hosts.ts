/** Ends the background hosts that a test has started. */
import { execFile } from "node:child_process"
import { readdir } from "node:fs/promises"
import { join } from "node:path"
import { promisify } from "node:util"

/** The built `acp-lifetime` command. */
export const builtCommand = join(import.meta.dirname, "..", "..", "..", "dist", "cli", "bin.mjs")

/** Ends each host whose state directory lies beneath `root`, with its work and its agents. */
export async function endHosts(root: string): Promise<void> {
  const paths = await readdir(root, { recursive: true }).catch(() => [])
  const states = new Set(paths.flatMap((path) => /^(.*)\/host\/host-\d+\.sock$/.exec(path)?.[1] ?? []))
  for (const state of states) {
    const env = { HOME: root, ACP_LIFETIME_STATE_DIR: join(root, state) }
    await promisify(execFile)(process.execPath, [builtCommand, "shutdown", "--force"], { env })
  }
}
