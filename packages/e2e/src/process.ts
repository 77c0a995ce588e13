/** A child process that speaks in lines. */
import { spawn } from "node:child_process"
import { createInterface } from "node:readline"
import type { Readable, Writable } from "node:stream"

export interface Launch {
  readonly command: string
  readonly args: ReadonlyArray<string>
  readonly cwd: string
  readonly env: Readonly<Record<string, string>>
  /** Starts a process group, as Zed does for its agent. */
  readonly detached?: boolean
}

/** An agent that is no process, such as a bridge that runs inside the test. */
export interface InProcess {
  readonly cwd: string
  start(onLine: (line: string) => void): LineProcess
}

export interface Exit {
  readonly code: number | null
  readonly signal: NodeJS.Signals | null
}

export interface LineProcess {
  readonly pid: number | undefined
  /** Resolves when the process has exited and all of its stdout is read. */
  readonly exited: Promise<Exit>
  stderr(): string
  writeLine(line: string): void
  closeStdin(): void
  signal(signal: NodeJS.Signals): void
  /** Waits for the exit, and kills the process if that takes longer than the grace period. */
  reap(): Promise<Exit>
}

export interface SpawnedProcess extends LineProcess {
  /** While this is paused, nothing reads the process's stdout. */
  readonly output: { pause(): void; resume(): void }
}

/** An agent that the test reaches through two streams. Unless `exited` is given, it never counts as exited. */
export const overStreams = (
  input: Writable,
  output: Readable,
  cwd: string,
  exited = new Promise<Exit>(() => {}),
): InProcess => ({
  cwd,
  start(onLine) {
    createInterface({ input: output }).on("line", onLine)
    const writeLine = (line: string): boolean => input.writable && input.write(`${line}\n`)
    const closeStdin = (): void => void input.end()
    return { pid: undefined, exited, stderr: () => "", writeLine, closeStdin, signal() {}, reap: () => exited }
  },
})

const graceMillis = 15_000

export function spawnLines(
  { command, args, cwd, env, detached }: Launch,
  onLine: (line: string) => void,
): SpawnedProcess {
  const child = spawn(command, args, { cwd, env, detached })
  let stderr = ""
  child.stderr.setEncoding("utf8").on("data", (chunk: string) => (stderr += chunk))
  // Writing to a process that has gone is reported through `exited`.
  child.stdin.on("error", () => {})
  const lines = createInterface({ input: child.stdout }).on("line", onLine)
  const drained = new Promise((resolve) => lines.once("close", resolve))
  // Not the `close` event: a server that outlives the process may have inherited its stderr.
  const exited = new Promise<Exit>((resolve) => {
    child.once("exit", (code, signal) => void drained.then(() => resolve({ code, signal })))
    child.once("error", (error) => {
      stderr += error.message
      resolve({ code: null, signal: null })
    })
  })

  return {
    pid: child.pid,
    output: lines,
    exited,
    stderr: () => stderr,
    writeLine: (line) => void child.stdin.write(`${line}\n`),
    closeStdin: () => void child.stdin.end(),
    signal: (signal) => void child.kill(signal),
    reap() {
      const timer = setTimeout(() => child.kill("SIGKILL"), graceMillis)
      return exited.finally(() => clearTimeout(timer))
    },
  }
}
