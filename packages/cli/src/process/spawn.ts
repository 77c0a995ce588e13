/** Starts a user's program with Effect's spawner, also if it is one of the `.cmd` files that npm installs on Windows. */
import crossSpawn from "cross-spawn"
import * as Effect from "effect/Effect"
import { type PlatformError, systemError } from "effect/PlatformError"
import * as ChildProcess from "effect/process/ChildProcess"
import type { ChildProcessHandle, ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import type * as Scope from "effect/Scope"

/** What `cross-spawn` would start. On Windows, `file` is the program that it has found. */
interface Parsed {
  readonly command: string
  readonly args: ReadonlyArray<string>
  readonly file: string | undefined
  readonly options: { readonly windowsVerbatimArguments?: boolean }
}

/** Effect's spawner calls Node's `spawn` itself, so only the search and the quoting of `cross-spawn` are used. */
const { _parse: parse } = crossSpawn as unknown as { _parse: (command: string, args: ReadonlyArray<string>) => Parsed }

/** The command that starts the program on this system. */
export function commandFor(
  program: string,
  args: ReadonlyArray<string>,
  options: ChildProcess.CommandOptions,
): ChildProcess.StandardCommand {
  const parsed = parse(program, args)
  if (parsed.file === undefined) return ChildProcess.make(program, args, options)
  if (!parsed.options.windowsVerbatimArguments) return ChildProcess.make(parsed.command, parsed.args, options)
  // The last argument is the line for `cmd.exe`, in the quotes that Node adds again for a shell.
  const line = parsed.args.at(-1)?.slice(1, -1) ?? ""
  return ChildProcess.make(line, [], { ...options, shell: parsed.command })
}

/** Starts the program, which is ended when the scope closes. */
export const spawn = (
  ...command: Parameters<typeof commandFor>
): Effect.Effect<ChildProcessHandle, PlatformError, ChildProcessSpawner | Scope.Scope> =>
  // Node throws some failures to start, such as a loop of symbolic links, and the spawner treats those as defects.
  Effect.catchDefect(commandFor(...command), (cause) =>
    Effect.fail(
      systemError({ _tag: "Unknown", module: "ChildProcess", method: "spawn", description: String(cause), cause }),
    ),
  )
