/** Runs the OpenCode binary that `--opencode-bin` names, for its version or its login. */
import * as Launcher from "@acp-lifetime/opencode/Launcher"
import * as Effect from "effect/Effect"
import type { PlatformError } from "effect/PlatformError"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import type { Problem } from "../process/problem.ts"
import { spawn } from "../process/spawn.ts"

/** The binary as the launcher takes it. */
export const fromFlag = (path: string): Launcher.Binary => ({ path, setting: "--opencode-bin" })

/** Explains why Effect's spawner could not start the binary. */
export const cannotRun =
  (binary: string) =>
  ({ reason }: PlatformError): Problem =>
    Launcher.cannotRun(fromFlag(binary), reason.cause instanceof Error ? reason.cause : new Error(reason.message))

/** Fails unless the binary runs and is OpenCode 2 or later. */
export const binaryVersion = (binary: string): Effect.Effect<string, Problem> =>
  Launcher.binaryVersion(fromFlag(binary))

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
