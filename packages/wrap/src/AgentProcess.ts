/**
 * The process of an ACP agent, in a process group of its own. This module loads no part of Effect, so a command can start
 * its agent before it has loaded anything else, and hand it to `AcpBackend.layer` as `started`.
 */
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process"
import { existsSync } from "node:fs"
import { delimiter, resolve as resolvePath } from "node:path"
import { PassThrough, pipeline, type Readable, type Writable } from "node:stream"
import { killGroupIfOrphaned } from "@acp-lifetime/shared/watchdog"
import crossSpawn from "cross-spawn"

/** How to start an agent. Each argument reaches the program as it is, also through a `.cmd` file on Windows. */
export interface Launch {
  readonly command: string
  readonly args?: ReadonlyArray<string> | undefined
  /** The whole environment. It defaults to this process's. */
  readonly env?: Readonly<Record<string, string | undefined>> | undefined
  readonly cwd?: string | undefined
  /** Gets the agent's standard error, in the place of this process's. */
  readonly onStderr?: ((text: string) => void) | undefined
}

/** An agent that has been started. Its standard error also goes to this process's. */
export interface AgentProcess {
  readonly stdin: Writable
  readonly stdout: Readable
  /**
   * Resolves to how the agent ended, such as "exited with code 1", once its process group has been killed and its
   * output has ended.
   */
  readonly ended: Promise<string>
  /** The end of its standard error. */
  readonly stderr: () => string
  /** Kills its process group. */
  readonly kill: () => void
}

const stderrLength = 2000

/** A process that has left the group may hold the pipes open, so the last output is waited for no longer than this. */
const lastOutputMillis = 200

/** Windows has no process groups. The id of a process that has exited may be another's by now, so it is left alone. */
function killTree(child: ChildProcessWithoutNullStreams): void {
  if (child.exitCode !== null || child.signalCode !== null) return
  spawn("taskkill", ["/pid", String(child.pid), "/T", "/F"], { stdio: "ignore", windowsHide: true }).on("error", () =>
    child.kill(),
  )
}

const causes: Readonly<Record<string, string>> = {
  EACCES: "is not a program that you may run",
  ENOTDIR: "was not found, as a part of its path is a file and no folder",
  ELOOP: "was not found, as its symbolic links form a loop",
  ENOEXEC: "is not a program for this machine",
  E2BIG: "could not be started, as its arguments and variables are too long",
}

const programExists = ({ command, cwd = "", env = process.env }: Launch): boolean =>
  (/[/\\]/.test(command) ? [""] : (env.PATH ?? "").split(delimiter)).some((directory) =>
    existsSync(resolvePath(cwd, directory, command)),
  )

function whyNotStarted({ code = "", message }: NodeJS.ErrnoException, launch: Launch): string {
  const { command, cwd } = launch
  if (cwd !== undefined && !existsSync(cwd)) return `could not be started in ${cwd}, which does not exist`
  if (code !== "ENOENT") return causes[code] ?? `could not be started (${message})`
  if (programExists(launch)) {
    return "needs an interpreter that was not found. Check its first line, which must not end in CRLF"
  }
  return /\s/.test(command.trim())
    ? "was not found. No shell reads the command, so give the program and each argument apart"
    : "was not found. Install it, or give its full path"
}

const neverStarted = (why: string): AgentProcess => ({
  stdin: new PassThrough().resume(),
  stdout: new PassThrough().end(),
  ended: Promise.resolve(why),
  stderr: () => "",
  kill: () => {},
})

const hasGroups = process.platform !== "win32"

/** Starts an agent. It never throws: if the program cannot be started, `ended` gives the cause. */
export function start(launch: Launch): AgentProcess {
  const { command, args = [], cwd, env } = launch
  try {
    // Node throws some failures to start, and emits the others.
    const child = crossSpawn(command, args, { cwd, env, detached: hasGroups, windowsHide: true })
    return watch(child as ChildProcessWithoutNullStreams, launch)
  } catch (error) {
    return neverStarted(whyNotStarted(error as NodeJS.ErrnoException, launch))
  }
}

function watch(child: ChildProcessWithoutNullStreams, launch: Launch): AgentProcess {
  const { pid, stdin } = child
  // Node discards a child's unread output when it exits, and an agent may exit before its reader has loaded.
  const stdout = pipeline(child.stdout, new PassThrough(), () => {})
  const callOff = hasGroups && pid !== undefined ? killGroupIfOrphaned(pid) : undefined
  let stderr = ""
  let isGone = false
  // A write to an agent that has died is reported by its exit.
  stdin.on("error", () => {})
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-stderrLength)
    if (launch.onStderr) launch.onStderr(text)
    else if (!process.stderr.writableNeedDrain) process.stderr.write(text)
  })

  const kill = (): void => {
    if (pid === undefined || isGone) return
    // On Windows the agent may be a child of the `cmd.exe` that runs its `.cmd` file.
    if (!hasGroups) return killTree(child)
    try {
      process.kill(-pid, "SIGKILL")
    } catch {
      // Nothing is left of the group.
    }
  }

  const ended = new Promise<string>((resolve) => {
    child.once("error", (error) => resolve(whyNotStarted(error, launch)))
    child.once("exit", (code, signal) => {
      // A child of the command inherits the pipes, and would go on working and writing to them.
      kill()
      isGone = true
      callOff?.()
      const end = (): void => resolve(signal ? `was killed by ${signal}` : `exited with code ${code}`)
      child.once("close", end)
      setTimeout(end, lastOutputMillis).unref()
    })
  })
  return { stdin, stdout, ended, kill, stderr: () => stderr.toWellFormed().trim() }
}
