/**
 * Joins or starts OpenCode's background service. The client's `ensure` is not used, because it kills a service that
 * answers slowly.
 */
import { discover } from "@opencode/client/service"
import * as Effect from "effect/Effect"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Redacted from "effect/Redacted"
import * as Schedule from "effect/Schedule"
import { binaryVersion, cannotRun } from "./binary.ts"
import { type Problem, problem } from "../process/problem.ts"
import { spawn } from "../process/spawn.ts"
import type { Endpoint } from "./target.ts"

const remedy = 'Check it with "opencode service status", or leave out --service.'

const find: Effect.Effect<Endpoint, Problem> = Effect.flatMap(
  Effect.promise(() => discover()),
  (found) =>
    found === undefined
      ? Effect.fail(problem(`OpenCode's background service does not answer. ${remedy}`))
      : Effect.succeed({
          url: found.url.replace(/\/$/, ""),
          password: found.auth && Redacted.make(found.auth.password),
        }),
)

/** The service has a fixed port, so a second service exits if one is already running. */
const start = Effect.fnUntraced(function* (binary: string) {
  const child = yield* spawn(binary, ["serve", "--service"], {
    stdin: "ignore",
    stdout: "ignore",
    stderr: "ignore",
    detached: true,
    windowsHide: true,
  }).pipe(
    // An unreferenced process keeps running after the scope has closed.
    Effect.tap((child) => child.unref),
    Effect.uninterruptible,
    Effect.mapError(cannotRun(binary)),
  )
  const failed = child.exitCode.pipe(
    Effect.orElseSucceed(() => 1),
    // Exit code 0 means that the process found another service, which may still be starting.
    Effect.flatMap((code) => (code === 0 ? Effect.never : binaryVersion(binary))),
    Effect.andThen(Effect.fail(problem(`OpenCode's background service did not start. ${remedy}`))),
  )
  return yield* find.pipe(
    Effect.retry(Schedule.spaced("50 millis")),
    Effect.raceFirst(failed),
    Effect.timeoutOrElse({ duration: "30 seconds", orElse: () => find }),
  )
}, Effect.scoped)

export const joinService = (binary: string): Effect.Effect<Endpoint, Problem, ChildProcessSpawner> =>
  Effect.catch(find, () => start(binary))
