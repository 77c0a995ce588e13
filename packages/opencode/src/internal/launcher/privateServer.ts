/** Starts a private OpenCode server with the companion plugin. The server runs until the scope closes. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { HttpClient } from "effect/http/HttpClient"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { randomBytes } from "node:crypto"
import { stripVTControlCharacters } from "node:util"
import { type Binary, binaryVersion, cannotRun } from "./binary.ts"
import { startChild } from "./child.ts"
import { companion } from "./companion.ts"
import { withPlugin } from "./configContent.ts"
import { killDescendants } from "./descendants.ts"
import { probe } from "./probe.ts"
import { type Problem, problem } from "./problem.ts"
import { keepRunning, restartSchedule, type Started } from "./keepRunning.ts"
import type { Server } from "../transport/serverAddress.ts"

const decodeAddress = Schema.decodeOption(Schema.fromJsonString(Schema.Struct({ url: Schema.String })))

type Variables = Readonly<Record<string, string | undefined>>

const configVariable = "OPENCODE_CONFIG_CONTENT"

const start = Effect.fnUntraced(function* (
  binary: Binary,
  env: Variables,
): Effect.fn.Return<Started<Server>, Problem, HttpClient | Scope.Scope> {
  const content = { ...(binary.wholeEnv ?? process.env), ...env }[configVariable] ?? ""
  const config = yield* Effect.fromResult(withPlugin(content, companion))
  const password = Redacted.make(randomBytes(32).toString("base64url"))
  // With `--stdio` the server exits when its stdin closes, which also happens if this process is killed.
  const child = yield* startChild(binary, ["serve", "--stdio", "--hostname", "127.0.0.1", "--port", "0"], {
    ...env,
    OPENCODE_CLIENT: "acp",
    OPENCODE_PASSWORD: Redacted.value(password),
    [configVariable]: config,
  }).pipe(Effect.mapError((error) => cannotRun(binary, error)))

  // Both pipes are read to the end, since a full one would block the server.
  const read = (output: typeof child.stdout, onLine: (line: string) => void) =>
    output.pipe(
      Stream.splitLines,
      Stream.map((line) => stripVTControlCharacters(line).replaceAll(Redacted.value(password), "<redacted>").trim()),
      Stream.filter((line) => line !== ""),
      Stream.runForEach((line) =>
        Effect.sync(() => onLine(line)).pipe(Effect.andThen(Effect.logDebug("opencode:", line))),
      ),
      Effect.forkScoped,
    )
  const address = Deferred.makeUnsafe<string>()
  let lastError = ""
  yield* read(child.stdout, (line) => {
    if (Deferred.isDoneUnsafe(address)) return
    Option.map(decodeAddress(line), ({ url }) => Deferred.doneUnsafe(address, Effect.succeed(url)))
  })
  const errors = yield* read(child.stderr, (line) => (lastError = ` (${line.slice(0, 300)})`))

  const failed = Effect.fnUntraced(function* (how: string) {
    // OpenCode 1.x only prints its usage, so the version is the better explanation.
    yield* binaryVersion(binary)
    yield* Effect.timeoutOption(Fiber.await(errors), "200 millis")
    return yield* problem(
      `OpenCode ${how} while starting${lastError}. Run "${binary.path} serve" in a terminal to see why.`,
    )
  })
  const url = yield* Deferred.await(address).pipe(
    Effect.raceFirst(Effect.flatMap(child.ending, failed)),
    Effect.timeoutOrElse({ duration: "45 seconds", orElse: () => failed("hung") }),
  )

  // A closed stdin lets the server stop its plugins and tools in order. A frozen server cannot, so its tools are killed
  // while they can still be found through it. The signal that follows ends the server itself.
  yield* Effect.addFinalizer(() =>
    child.closeStdin.pipe(
      Effect.andThen(child.ending),
      Effect.timeoutOrElse({ duration: "2 seconds", orElse: () => killDescendants(child.pid) }),
    ),
  )
  const endpoint = { url: url.replace(/\/$/, ""), password }
  yield* probe(endpoint)
  const explanation = Effect.map(child.ending, (how) => `The OpenCode server ${how}. It is started again when needed.`)
  // `keepRunning` closes this scope only after it has stopped giving this address to callers.
  const scopeClosing = Latch.makeUnsafe()
  yield* Effect.addFinalizer(() => scopeClosing.open)
  return {
    value: { ...endpoint, ended: Effect.andThen(scopeClosing.await, explanation) },
    lost: Effect.map(explanation, problem),
  }
})

/** Returns an Effect that gives the server's address, and starts the server first if it is not running. */
export const privateServer = (
  binary: Binary,
  env: Variables = {},
): Effect.Effect<Effect.Effect<Server, Problem>, never, HttpClient | Scope.Scope> =>
  keepRunning(start(binary, env), restartSchedule)
