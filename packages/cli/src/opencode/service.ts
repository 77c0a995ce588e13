/**
 * Joins or starts OpenCode's background service. The client's `ensure` is not used, because it kills a service that
 * answers slowly.
 */
import { discover } from "@opencode/client/service"
import * as Effect from "effect/Effect"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Redacted from "effect/Redacted"
import * as Schedule from "effect/Schedule"
import { homedir } from "node:os"
import { join } from "node:path"
import { binaryVersion, cannotRun } from "./binary.ts"
import { type Problem, problem } from "../process/problem.ts"
import { spawn } from "../process/spawn.ts"
import type { Endpoint, Surroundings } from "./target.ts"

const remedy = 'Check it with "opencode service status", or leave out --service.'

/** Where the service of a user with these variables registers itself. */
const registrationIn = (env: Readonly<Record<string, string | undefined>>): string =>
  join(env.XDG_STATE_HOME || join(env.HOME || homedir(), ".local", "state"), "opencode", "service.json")

const findIn = (place: Surroundings | undefined): Effect.Effect<Endpoint, Problem> =>
  Effect.flatMap(
    Effect.promise(() => discover(place && { file: registrationIn(place.env) })),
    (found) =>
      found === undefined
        ? Effect.fail(problem(`OpenCode's background service does not answer. ${remedy}`))
        : Effect.succeed({
            url: found.url.replace(/\/$/, ""),
            password: found.auth && Redacted.make(found.auth.password),
          }),
  )

/** The service has a fixed port, so a second service exits if one is already running. */
const start = Effect.fnUntraced(function* (binary: string, place: Surroundings | undefined) {
  const find = findIn(place)
  const child = yield* spawn(binary, ["serve", "--service"], {
    ...place,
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

export const joinService = (
  binary: string,
  place?: Surroundings,
): Effect.Effect<Endpoint, Problem, ChildProcessSpawner> => Effect.catch(findIn(place), () => start(binary, place))
