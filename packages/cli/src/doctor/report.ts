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

/** The arguments and the environment with which an editor should start this command. */
export interface Setting {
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

const showSetting = ({ args, env }: Setting): Effect.Effect<void> => {
  const agent = { type: "custom", command: process.execPath, args: [resolve(process.argv[1] ?? ""), ...args], env }
  const json = JSON.stringify({ agent_servers: { "acp-lifetime": agent } }, null, 2)
  return Console.log(`\nFor Zed's settings.json, or without "type" for JetBrains' acp.json:\n${json}`)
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
    if (hasPassed) yield* showSetting(setting)
    return hasPassed
  }).pipe(
    // A failure is part of the report, so it is not logged as well, unless the user asked for debug logs.
    Effect.updateService(References.MinimumLogLevel, (level) => (level === "Info" ? "Fatal" : level)),
  )
