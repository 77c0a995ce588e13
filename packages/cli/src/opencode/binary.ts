/** Runs the OpenCode binary for its version or its login, and explains a failure to start it. */
import * as Effect from "effect/Effect"
import type { PlatformError } from "effect/PlatformError"
import type { ChildProcessHandle, ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Stream from "effect/Stream"
import { type Problem, problem } from "../process/problem.ts"
import { spawn } from "../process/spawn.ts"

const install = "Install OpenCode 2 (npm install -g @opencode/cli), or give its path with --opencode-bin."

export const cannotRun =
  (binary: string) =>
  ({ reason }: PlatformError): Problem => {
    if (reason._tag === "NotFound") return problem(`The OpenCode binary "${binary}" was not found. ${install}`)
    const cause = reason._tag === "PermissionDenied" ? "it is not an executable file" : reason.message
    return problem(`The OpenCode binary "${binary}" cannot be run: ${cause}. ${install}`)
  }

/** Fails unless the binary runs and is OpenCode 2 or later. */
export const binaryVersion = Effect.fnUntraced(function* (
  binary: string,
): Effect.fn.Return<string, Problem, ChildProcessSpawner> {
  const output = yield* spawn(binary, ["--version"], { stdin: "ignore", stderr: "ignore", killSignal: "SIGKILL" }).pipe(
    Effect.flatMap(({ stdout }) => Stream.mkString(Stream.decodeText(stdout))),
    Effect.scoped,
    Effect.mapError(cannotRun(binary)),
    Effect.timeoutOrElse({ duration: "15 seconds", orElse: () => Effect.succeed("") }),
  )
  const [version, major] = /(\d+)\.\d+\.\d+\S*/.exec(output) ?? []
  if (version === undefined) return yield* problem(`"${binary}" did not print an OpenCode version. ${install}`)
  if (Number(major) < 2) return yield* problem(`"${binary}" is OpenCode ${version}, which is too old. ${install}`)
  return version
})

/** Waits for a process to end, and describes how it ended. */
export const ending = (child: ChildProcessHandle): Effect.Effect<string> =>
  Effect.match(child.exitCode, { onSuccess: (code) => `exited with code ${code}`, onFailure: () => "was killed" })

/** Runs OpenCode's own login on this terminal, and returns its exit code. */
export const login = (binary: string): Effect.Effect<number, Problem, ChildProcessSpawner> =>
  spawn(binary, ["auth", "login"], {
    stdin: "inherit",
    stdout: "inherit",
    stderr: "inherit",
    // The login stays in this process group, because only the foreground group can read from the terminal.
    detached: false,
  }).pipe(
    Effect.flatMap(({ exitCode }) => exitCode),
    Effect.scoped,
    Effect.mapError(cannotRun(binary)),
  )
