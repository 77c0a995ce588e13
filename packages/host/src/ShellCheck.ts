/**
 * Runs a shell command as the check of a job.
 *
 * @example
 * ```ts
 * import { Unattended } from "acp-lifetime"
 * import { ShellCheck } from "acp-lifetime/host"
 *
 * // This still needs `Lifetime.layer` and `Launches.layer`.
 * const unattended = Unattended.layer({ jobs: { shell: ShellCheck.inLaunch } })
 * ```
 */
import { type ChildProcess, spawn } from "node:child_process"
import { stripVTControlCharacters } from "node:util"
import type { Backend } from "@acp-lifetime/core"
import { killGroupIfOrphaned } from "@acp-lifetime/shared/watchdog"
import type { Job } from "@acp-lifetime/unattended"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { Launches } from "./Launches.ts"

/** Where a check runs. It gets these variables and no others. */
export interface Place {
  readonly cwd: string
  readonly env: Readonly<Record<string, string | undefined>>
}

/** A compiler puts its first error at the start, and a test runner its summary at the end. These are in characters. */
const [keptStart, keptEnd] = [4000, 12_000]
/** How long a check has to end after SIGTERM. */
const grace = "2 seconds"
/** How long the output may stay open after the shell has exited, as it does if the check has left a server running. */
const lastOutput = "500 millis"

const hasGroups = process.platform !== "win32"

function makeOutput(): { readonly add: (text: string) => void; readonly text: () => string } {
  let [start, end, length] = ["", "", 0]
  return {
    add: (text) => {
      const room = keptStart - start.length
      length += text.length
      start += text.slice(0, room)
      end = (end + text.slice(room)).slice(-keptEnd)
    },
    text: () => {
      const leftOut = length - start.length - end.length
      const whole = leftOut > 0 ? `${start}\n[${leftOut} characters are left out here.]\n${end}` : start + end
      return stripVTControlCharacters(whole).trim().toWellFormed()
    },
  }
}

/** Signals the shell and all that it has started. They may have ended already. */
const signal = (child: ChildProcess, name: NodeJS.Signals): Effect.Effect<void> =>
  Effect.ignore(Effect.try(() => (hasGroups && child.pid ? process.kill(-child.pid, name) : child.kill(name))))

/**
 * Gives `true` if the command exits with 0, and otherwise the start and the end of its output. No process of the check
 * outlives this effect. It fails if the shell cannot be started.
 */
export const run: (command: string, place: Place) => Effect.Effect<Job.Finding, { readonly message: string }> =
  Effect.fnUntraced(function* (command, { cwd, env }) {
    const output = makeOutput()
    const exited = Deferred.makeUnsafe<number | string | null, { readonly message: string }>()
    const closed = Deferred.makeUnsafe<void>()
    const notStarted = (cause: unknown) => ({ message: `The check could not be started in ${cwd}. ${String(cause)}` })
    let dismissWatchdog: (() => void) | undefined
    const start = (): ChildProcess => {
      const child = spawn(command, { cwd, env, shell: true, detached: hasGroups, stdio: ["ignore", "pipe", "pipe"] })
      if (hasGroups && child.pid) dismissWatchdog = killGroupIfOrphaned(child.pid)
      for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", output.add)
      return child
        .on("error", (error) => Deferred.doneUnsafe(exited, Effect.fail(notStarted(error))))
        .on("exit", (code, name) => Deferred.doneUnsafe(exited, Effect.succeed(code ?? name)))
        .on("close", () => Deferred.doneUnsafe(closed, Effect.void))
    }
    yield* Effect.acquireRelease(Effect.try({ try: start, catch: notStarted }), (child) =>
      signal(child, "SIGTERM").pipe(
        Effect.andThen(Effect.timeoutOption(Effect.interruptible(Deferred.await(closed)), grace)),
        Effect.andThen(signal(child, "SIGKILL")),
        Effect.andThen(Effect.sync(() => dismissWatchdog?.())),
      ),
    )
    const status = yield* Deferred.await(exited)
    if (status === 0) return true
    yield* Effect.timeoutOption(Deferred.await(closed), lastOutput)
    const ending = typeof status === "number" ? `exited with code ${status}` : `was ended by ${status}`
    return `\`${command}\` ${ending}.\n\n${output.text()}`.trim()
  }, Effect.scoped)

/** Runs a check in a session's directory, with the variables of that session's launch. */
export const inLaunch = Effect.fnUntraced(function* (
  command: string,
  { id, directory }: Backend.SessionInfo,
): Effect.fn.Return<Job.Finding, { readonly message: string }, Launches> {
  const launch = yield* (yield* Launches).of(id)
  if (!launch) return yield* Effect.fail({ message: "The check cannot run, because the session's variables are lost." })
  return yield* run(command, { cwd: directory, env: launch.env })
})
