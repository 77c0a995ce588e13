/** Tells whether a process is still the one that it was, although the system gives its id to another after it has ended. */
import { execFileSync } from "node:child_process"
import { readFileSync } from "node:fs"

/** A process, with its start in the units of `startOf`. */
export interface Identity {
  readonly pid: number
  readonly start: string
}

/** Whether any process has this id. */
export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM"
  }
}

/** The machine's boot and the tick at which the process started. It is undefined for a process that waits to be reaped. */
function startOnLinux(pid: number): string | undefined {
  const status = readFileSync(`/proc/${pid}/stat`, "utf8")
  const fields = status.slice(status.lastIndexOf(")") + 2).split(" ")
  const boot = readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()
  return fields[0] === "Z" ? undefined : `${boot} ${fields[19]}`
}

/** When a process started, in milliseconds since the epoch. */
export function startTimeOf(pid: number): number {
  const [command, args] =
    process.platform === "win32"
      ? ["powershell", ["-NoProfile", "-Command", `(Get-Process -Id ${pid}).StartTime.ToString('o')`]]
      : ["/bin/ps", ["-o", "lstart=", "-p", String(pid)]]
  const env = { ...process.env, LC_ALL: "C" }
  return Date.parse(execFileSync(command, args, { encoding: "utf8", env, stdio: "pipe", timeout: 5000 }).trim())
}

/** `ps` rounds a start to the second. */
const toleranceMillis = 2000

let own: Identity | undefined

/** The identity of this process. */
export const ownIdentity = (): Identity =>
  (own ??= {
    pid: process.pid,
    start: process.platform === "linux" ? String(startOnLinux(process.pid)) : String(performance.timeOrigin),
  })

/** Whether that very process is still running. If the system will not say when it started, its id alone decides. */
export function isAlive({ pid, start }: Identity): boolean {
  if (!isRunning(pid)) return false
  try {
    if (process.platform === "linux") return startOnLinux(pid) === start
    return !(startTimeOf(pid) > Number(start) + toleranceMillis)
  } catch {
    return isRunning(pid)
  }
}
