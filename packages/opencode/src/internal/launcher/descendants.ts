/** Ends what a process has started. OpenCode puts each shell in a process group of its own, which a signal to OpenCode misses. */
import * as Effect from "effect/Effect"
import { execFile } from "node:child_process"
import { readdir, readFile } from "node:fs/promises"
import { promisify } from "node:util"

/** A process, its parent and its process group. */
type Row = ReadonlyArray<number>

/** A Linux container often has no `ps`. */
const readProc = async (): Promise<ReadonlyArray<Row>> => {
  const pids = (await readdir("/proc")).filter((name) => /^\d+$/.test(name))
  const stats = await Promise.all(pids.map((pid) => readFile(`/proc/${pid}/stat`, "utf8").catch(() => "")))
  return stats.map((stat, index) =>
    [pids[index], ...stat.slice(stat.lastIndexOf(")")).split(" ").slice(2, 4)].map(Number),
  )
}

const readPs = async (): Promise<ReadonlyArray<Row>> => {
  const { stdout } = await promisify(execFile)("ps", ["-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid="])
  return stdout.split("\n").map((line) => line.trim().split(/\s+/).map(Number))
}

/** Kills each process group that a descendant of this process leads. The process itself must still be there. */
export const killDescendants = (root: number): Effect.Effect<void> =>
  Effect.gen(function* () {
    const rows = yield* Effect.tryPromise(process.platform === "linux" ? readProc : readPs)
    const family = new Set([root])
    for (const member of family) {
      for (const [pid, parent, group] of rows) {
        if (pid === undefined || parent !== member) continue
        family.add(pid)
        if (group === pid) yield* Effect.ignore(Effect.try(() => process.kill(-pid, "SIGKILL")))
      }
    }
  }).pipe(Effect.ignore({ log: "Debug" }))
