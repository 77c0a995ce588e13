/** Runs a program for as long as a scope lasts. It needs no platform package, because `effect` is the library's only peer. */
import spawn from "cross-spawn"
import * as Data from "effect/Data"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { ChildProcessWithoutNullStreams } from "node:child_process"
import { PassThrough, type Readable } from "node:stream"

/** Why a program could not be started, with Node's code for the cause. */
export class NotStarted extends Data.TaggedError("NotStarted")<Pick<NodeJS.ErrnoException, "code" | "message">> {}

const notStarted = ({ code, message }: NodeJS.ErrnoException): NotStarted => new NotStarted({ code, message })

/** A running program. */
export interface Child {
  readonly pid: number
  readonly stdout: Stream.Stream<string>
  readonly stderr: Stream.Stream<string>
  readonly closeStdin: Effect.Effect<void>
  /** Waits for the process to end, and describes how it ended. */
  readonly ending: Effect.Effect<string>
}

const isWindows = process.platform === "win32"

/** Reading starts at once, because Node discards the unread output of a process that has ended. */
const textOf = (output: Readable): Stream.Stream<string> => {
  const chunks = output.setEncoding("utf8").pipe(new PassThrough({ encoding: "utf8" }))
  const iterator: AsyncIterator<string> = chunks[Symbol.asyncIterator]()
  // The iterator's own `return` would wait for the next chunk, and so hold up an interruption.
  const withoutReturn = { [Symbol.asyncIterator]: () => ({ next: () => iterator.next() }) }
  return Stream.ignore(Stream.fromAsyncIterable(withoutReturn, (error) => error))
}

const signalGroup = (pid: number, signal: NodeJS.Signals): Effect.Effect<void> =>
  Effect.ignore(
    Effect.try(() =>
      isWindows
        ? spawn.sync("taskkill", ["/pid", String(pid), "/T", "/F"], { windowsHide: true })
        : process.kill(-pid, signal),
    ),
  )

/** Where a program runs. The defaults are this process's. */
export interface Surroundings {
  readonly cwd?: string | undefined
  readonly wholeEnv?: Readonly<Record<string, string | undefined>> | undefined
}

/** Starts the program in a process group of its own, with `env` added to the variables of its surroundings. The scope ends the group. */
export const startChild = Effect.fnUntraced(function* (
  { path: program, cwd, wholeEnv = process.env }: Surroundings & { readonly path: string },
  args: ReadonlyArray<string>,
  env: Readonly<Record<string, string | undefined>> = {},
): Effect.fn.Return<Child, NotStarted, Scope.Scope> {
  const options = { cwd, env: { ...wholeEnv, ...env }, detached: !isWindows, windowsHide: true }
  // Node throws some failures to start, such as a loop of symbolic links, and emits the others.
  const child = yield* Effect.try({
    try: () => spawn(program, args, options) as ChildProcessWithoutNullStreams,
    catch: (error) => notStarted(error as NodeJS.ErrnoException),
  })
  const { pid } = child
  if (pid === undefined) {
    return yield* Effect.callback<never, NotStarted>(
      (resume) => void child.once("error", (e) => resume(Effect.fail(notStarted(e)))),
    )
  }
  const ended = Deferred.makeUnsafe<string>()
  const end = (how: string): void => void Deferred.doneUnsafe(ended, Effect.succeed(how))
  child.on("exit", (code) => end(code === null ? "was killed" : `exited with code ${code}`))
  // On Windows, `cross-spawn` reports a missing program in this way, in place of the exit.
  child.on("error", ({ message }) => end(`failed (${message})`))
  // Closing the input of a process that has ended is no error.
  child.stdin.on("error", () => {})
  const ending = Deferred.await(ended)
  yield* Effect.addFinalizer(
    Effect.fnUntraced(function* () {
      // Windows has no process groups, and may already have given the id of an ended process to another.
      if (!isWindows || !Deferred.isDoneUnsafe(ended)) yield* signalGroup(pid, "SIGTERM")
      yield* Effect.timeoutOrElse(ending, {
        duration: "1 second",
        orElse: () => Effect.andThen(signalGroup(pid, "SIGKILL"), ending),
      })
      for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.destroy()
    }),
  )
  const closeStdin = Effect.sync(() => void child.stdin.end())
  return { pid, stdout: textOf(child.stdout), stderr: textOf(child.stderr), closeStdin, ending }
}, Effect.uninterruptible)
