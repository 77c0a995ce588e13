/** `tap.ts LOG COMMAND…` runs an agent for an editor, and appends each frame of both directions to LOG. */
import { spawn } from "node:child_process"
import { appendFileSync } from "node:fs"
import { createInterface } from "node:readline"
import type { Readable, Writable } from "node:stream"

const [log = "", command = "", ...args] = process.argv.slice(2)
const agent = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] })

function tap(from: "editor" | "agent", source: Readable, target: Writable): void {
  createInterface({ input: source }).on("line", (line) => {
    appendFileSync(log, `${JSON.stringify({ from, ...(JSON.parse(line) as object) })}\n`)
  })
  source.pipe(target)
}

tap("editor", process.stdin, agent.stdin)
tap("agent", agent.stdout, process.stdout)
agent.on("exit", (code) => process.exit(code ?? 1))
