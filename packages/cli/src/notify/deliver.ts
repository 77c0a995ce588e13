/** Delivers the inbox's notices to the user. A program that hangs or fails holds up nothing, and is logged. */
import { spawn } from "node:child_process"
import { homedir } from "node:os"
import { Inbox } from "@acp-lifetime/host"
import { safeLine } from "@acp-lifetime/shared/terminalText"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type Notifier, notifierFor, type Variables } from "./notifier.ts"

const deadlineSeconds = 30
const mostAtOnce = 32
const stderrLength = 500

/** Fails with what went wrong. An interruption ends the program, and all that it has started. */
const run = ({ command, args, input, isOptional }: Notifier, env: Variables): Effect.Effect<void, string> =>
  Effect.callback((resume) => {
    const child = spawn(command, args, { env, cwd: homedir(), detached: true, stdio: ["pipe", "ignore", "pipe"] })
    let stderr = ""
    child.on("error", ({ code, message }: NodeJS.ErrnoException) =>
      resume(isOptional && code === "ENOENT" ? Effect.void : Effect.fail(`could not be started. ${message}`)),
    )
    // What a command has left in the background may keep its standard error open, so only a failure waits for that text.
    child.on("exit", (code) => code === 0 && resume(Effect.void))
    child.on("close", (code, signal) =>
      resume(Effect.fail(`ended with ${signal ?? `code ${code}`}. ${safeLine(stderr)}`)),
    )
    child.stderr?.setEncoding("utf8").on("data", (text: string) => (stderr = (stderr + text).slice(-stderrLength)))
    // A command need not read its input.
    child.stdin?.on("error", () => {}).end(input)
    return Effect.ignore(Effect.try(() => child.pid && process.kill(-child.pid, "SIGKILL")))
  })

/** Delivers one notice with these variables. */
export function deliver(notice: Inbox.Notice, env: Variables): Effect.Effect<void> {
  const notifier = notifierFor(notice, env, process.platform)
  if (!notifier) return Effect.void
  return run(notifier, env).pipe(
    Effect.catchDefect((defect) => Effect.fail(`could not be started. ${String(defect)}`)),
    Effect.timeoutOrElse({
      duration: `${deadlineSeconds} seconds`,
      orElse: () => Effect.fail(`did not finish within ${deadlineSeconds} seconds, and was ended.`),
    }),
    Effect.catch((what) =>
      Effect.logWarning(
        `The notice "${notice.event}" of ${notice.sessionId} was lost. ${notifier.name} ${what}`.trim(),
      ),
    ),
  )
}

/** Delivers every notice until the scope closes. `variablesOf` gives the variables of a session's user. */
export const deliverNotices = Effect.fnUntraced(function* (
  variablesOf: (sessionId: string) => Effect.Effect<Variables>,
): Effect.fn.Return<void, never, Inbox.Inbox | Scope.Scope> {
  const { notices } = yield* Inbox.Inbox
  yield* notices.pipe(
    Stream.mapEffect((notice) => Effect.flatMap(variablesOf(notice.sessionId), (env) => deliver(notice, env)), {
      concurrency: mostAtOnce,
      unordered: true,
    }),
    Stream.runDrain,
    Effect.forkScoped({ startImmediately: true }),
  )
})
