/** Starts a private OpenCode server with the companion plugin. The server runs until the scope closes. */
import * as Config from "effect/Config"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { HttpClient } from "effect/http/HttpClient"
import * as Option from "effect/Option"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { randomBytes } from "node:crypto"
import { fileURLToPath } from "node:url"
import { stripVTControlCharacters } from "node:util"
import { binaryVersion, cannotRun, ending } from "./binary.ts"
import { withPlugin } from "./configContent.ts"
import { killDescendants } from "./descendants.ts"
import { probe } from "./probe.ts"
import { type Problem, problem } from "../process/problem.ts"
import { spawn } from "../process/spawn.ts"
import type { Started } from "./keepRunning.ts"
import type { Endpoint } from "./target.ts"

/** The built companion plugin, which lies beside the built command. */
export const companion: string = fileURLToPath(new URL("../companion", import.meta.url))

const decodeAddress = Schema.decodeOption(Schema.fromJsonString(Schema.Struct({ url: Schema.String })))

export const startPrivateServer = Effect.fnUntraced(function* (
  binary: string,
): Effect.fn.Return<Started<Endpoint>, Problem, ChildProcessSpawner | HttpClient | Scope.Scope> {
  const content = yield* Config.String("OPENCODE_CONFIG_CONTENT").pipe(Config.withDefault(""), Effect.orDie)
  const config = yield* Effect.fromResult(withPlugin(content, companion))
  const password = Redacted.make(randomBytes(32).toString("base64url"))
  // With `--stdio` the server exits when its stdin closes, which also happens if this process is killed.
  const child = yield* spawn(binary, ["serve", "--stdio", "--hostname", "127.0.0.1", "--port", "0"], {
    env: { OPENCODE_CLIENT: "acp", OPENCODE_PASSWORD: password, OPENCODE_CONFIG_CONTENT: config },
    extendEnv: true,
    forceKillAfter: "1 second",
  }).pipe(Effect.mapError(cannotRun(binary)))

  // Both pipes are read to the end, since a full one would block the server.
  const read = (output: typeof child.stdout, onLine: (line: string) => void) =>
    output.pipe(
      Stream.decodeText(),
      Stream.splitLines,
      Stream.map((line) => stripVTControlCharacters(line).replaceAll(Redacted.value(password), "<redacted>").trim()),
      Stream.filter((line) => line !== ""),
      Stream.runForEach((line) =>
        Effect.sync(() => onLine(line)).pipe(Effect.andThen(Effect.logDebug("opencode:", line))),
      ),
      Effect.ignore,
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
    return yield* problem(`OpenCode ${how} while starting${lastError}. Run "${binary} serve" in a terminal to see why.`)
  })
  const url = yield* Deferred.await(address).pipe(
    Effect.raceFirst(Effect.flatMap(ending(child), failed)),
    Effect.timeoutOrElse({ duration: "45 seconds", orElse: () => failed("hung") }),
  )

  // A closed stdin lets the server stop its plugins and tools in order. A frozen server cannot, so its tools are killed
  // while they can still be found through it. The signal that follows ends the server itself.
  yield* Effect.addFinalizer(() =>
    Stream.run(Stream.empty, child.stdin).pipe(
      Effect.andThen(child.exitCode),
      Effect.timeoutOrElse({ duration: "2 seconds", orElse: () => killDescendants(child.pid) }),
      Effect.ignore,
    ),
  )
  const endpoint = { url: url.replace(/\/$/, ""), password }
  yield* probe(endpoint)
  return {
    value: endpoint,
    lost: Effect.map(ending(child), (how) => problem(`The OpenCode server ${how}. It is started again when needed.`)),
  }
})
