/** The real Chromium, without a window, and the built command in a sandbox for it to reach. */
import { execFile } from "node:child_process"
import { existsSync } from "node:fs"
import { delimiter, dirname, join } from "node:path"
import { promisify } from "node:util"
import type { Browser } from "playwright-core"
import { builtCommand } from "./hosts.ts"
import type { Sandbox } from "./sandbox.ts"

/** Starts the program that `CHROMIUM` names, or else the `chromium` on `PATH`. */
export async function launchBrowser(): Promise<Browser> {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"))
  const executablePath = process.env.CHROMIUM || onPath.find((path) => existsSync(path))
  if (!executablePath) throw new Error("Install Chromium, or put the path of a Chromium or Chrome in CHROMIUM.")
  const { chromium } = await import("playwright-core")
  // Playwright's own flags already turn off Chromium's background networking, updates and sync.
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] })
}

/** Runs the built command with the sandbox's home and OpenCode, and gives its standard output. It rejects on a failure. */
export async function inSandbox(sandbox: Sandbox, args: ReadonlyArray<string>, cwd = sandbox.project): Promise<string> {
  const env = { ...sandbox.env, PATH: [dirname(sandbox.binary), sandbox.env.PATH].join(delimiter) }
  const running = promisify(execFile)(process.execPath, [builtCommand, ...args], { cwd, env })
  running.child.stdin?.end()
  return (await running).stdout.trim()
}
