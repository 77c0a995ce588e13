/** Asks the OpenCode binary for its version, and explains a failure to start it. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { startChild, type Surroundings } from "./child.ts"
import { type Problem, problem } from "./problem.ts"

/** An OpenCode binary, and the name of the flag or option with which the user can choose another. */
export interface Binary extends Surroundings {
  readonly path: string
  readonly setting: string
}

const install = ({ setting }: Binary): string =>
  `Install OpenCode 2 (npm install -g @opencode/cli), or give its path with ${setting}.`

/** Explains Node's error for a binary that could not be started. */
export const cannotRun = (binary: Binary, { code, message }: NodeJS.ErrnoException): Problem => {
  if (code === "ENOENT") return problem(`The OpenCode binary "${binary.path}" was not found. ${install(binary)}`)
  const cause = code === "EACCES" ? "it is not an executable file" : message
  return problem(`The OpenCode binary "${binary.path}" cannot be run: ${cause}. ${install(binary)}`)
}

/** Fails unless the binary runs and is OpenCode 2 or later. */
export const binaryVersion = Effect.fnUntraced(function* (binary: Binary): Effect.fn.Return<string, Problem> {
  const output = yield* startChild(binary, ["--version"]).pipe(
    Effect.tap(({ closeStdin }) => closeStdin),
    Effect.flatMap(({ stdout }) => Stream.mkString(stdout)),
    Effect.scoped,
    Effect.mapError((error) => cannotRun(binary, error)),
    Effect.timeoutOrElse({ duration: "15 seconds", orElse: () => Effect.succeed("") }),
  )
  const unfit = (why: string): Problem => problem(`"${binary.path}" ${why}. ${install(binary)}`)
  const [version, major] = /(\d+)\.\d+\.\d+\S*/.exec(output) ?? []
  if (version === undefined) return yield* unfit("did not print an OpenCode version")
  if (Number(major) < 2) return yield* unfit(`is OpenCode ${version}, which is too old`)
  return version
})
