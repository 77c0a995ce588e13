/** Prints the report of `doctor`, for OpenCode and for wrapped agents alike. */
import { existsSync } from "node:fs"
import { delimiter, resolve } from "node:path"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import { describeHosts } from "../host/manage.ts"

export interface Finding {
  readonly status: "ok" | "note" | "FAIL"
  readonly subject: string
  readonly text: string
}

/** A report that is being printed. */
export interface Report {
  readonly add: (finding: Finding) => Effect.Effect<void>
  readonly hasPassed: () => boolean
}

/** How the user should start this command. */
export interface Setting {
  /** The arguments of a first `run`, which must not hold a secret. */
  readonly firstRun: ReadonlyArray<string>
  /** The arguments and the environment for an editor. */
  readonly args: ReadonlyArray<string>
  readonly env?: Readonly<Record<string, string>> | undefined
}

/** A program's full path, if `PATH` has it. An editor that is started from the desktop lacks the shell's `PATH`. */
export const locate = (program: string): string =>
  (process.env.PATH ?? "")
    .split(delimiter)
    .map((directory) => resolve(program.includes("/") ? "" : directory, program))
    .find((path) => existsSync(path)) ?? program

const checkHosts: Effect.Effect<ReadonlyArray<Finding>> = Effect.promise(() =>
  describeHosts().then(
    (lines) => lines.map((text): Finding => ({ status: "note", subject: "host", text })),
    ({ message }: Error) => [{ status: "FAIL", subject: "host", text: message }],
  ),
)

const quoted = (word: string): string => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)

/** The prompt of the `run` that the report suggests. */
export const firstPrompt = "What does this project do?"

const showSetting = ({ firstRun, args, env }: Setting): Effect.Effect<void> => {
  const agent = { type: "custom", command: process.execPath, args: [resolve(process.argv[1] ?? ""), ...args], env }
  const json = JSON.stringify({ agent_servers: { "acp-lifetime": agent } }, null, 2)
  return Console.log(
    `\nNothing is broken. To try it from this terminal:\n  acp-lifetime run ${firstRun.map(quoted).join(" ")}\n\n` +
      `To use it in an editor, add this to Zed's settings.json, or without "type" to JetBrains' acp.json:\n${json}`,
  )
}

/** Runs the checks. If they pass, the report ends with the hosts and the editor's setting. Returns whether all passed. */
export const printReport = <R>(
  check: (report: Report) => Effect.Effect<void, never, R>,
  setting: Setting,
): Effect.Effect<boolean, never, R> =>
  Effect.gen(function* () {
    let hasPassed = true
    const add = ({ status, subject, text }: Finding): Effect.Effect<void> => {
      hasPassed &&= status !== "FAIL"
      return Console.log(`${status.padEnd(5)} ${subject.padEnd(7)} ${text}`)
    }
    yield* check({ add, hasPassed: () => hasPassed })
    if (hasPassed) yield* Effect.forEach(yield* checkHosts, add)
    yield* hasPassed ? showSetting(setting) : Console.log("\nMend what is marked FAIL, and run this command again.")
    return hasPassed
  }).pipe(
    // A failure is part of the report, so it is not logged as well, unless the user asked for debug logs.
    Effect.updateService(References.MinimumLogLevel, (level) => (level === "Info" ? "Fatal" : level)),
  )
