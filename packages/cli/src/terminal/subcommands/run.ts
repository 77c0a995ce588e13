/** `acp-lifetime run` */
import { openSync, statSync } from "node:fs"
import { ReadStream } from "node:tty"
import type { Client, JobOptions, Session } from "@acp-lifetime/client"
import { messageOf } from "@acp-lifetime/shared/messageOf"
import { expandHome, resolvePath } from "@acp-lifetime/shared/paths"
import { safeLine } from "@acp-lifetime/shared/terminalText"
import * as Result from "effect/Result"
import { parseCaps } from "../../commandLine/caps.ts"
import { onHangUp, onInterrupt } from "../leaving.ts"
import { connectToHost } from "../openSession.ts"
import { countOf, promptOf, UsageError } from "../parse.ts"
import { printJson, printResult } from "../result.ts"
import type { Input } from "../syntax.ts"
import type { LiveView } from "../view/liveView.ts"
import { commandFor } from "../view/style.ts"

type Flags = Input<"run">["flags"]

const orRefuse = <A>(parsed: Result.Result<A, string>): A =>
  Result.getOrThrowWith(parsed, (message) => new UsageError(message))

function checkCombination({ flags, rest, agent }: Input<"run">): void {
  const refuseIf = (isWrong: unknown, message: string): void => {
    if (isWrong) throw new UsageError(message)
  }
  refuseIf(rest.length > 0, `Put the prompt in quotes, and an agent after --, as in: run "Fix the typo" -- codex-acp`)
  refuseIf(agent && !agent[0]?.trim(), "Give an agent's command after --, or leave the -- out to use OpenCode.")
  refuseIf(flags.detach && flags.ephemeral, "--detach needs the host, and --ephemeral uses none. Give only one.")
  orRefuse(parseCaps(flags.budget ?? []))
  refuseIf(flags["max-rounds"] && !flags.until, "--max-rounds needs --until.")
  refuseIf(
    agent && (flags["opencode-bin"] ?? flags.server ?? flags.service),
    "--opencode-bin, --server and --service choose an OpenCode, so they do not go with an agent after --.",
  )
}

function directoryOf(typed = "."): string {
  const directory = resolvePath(typed)
  if (statSync(directory, { throwIfNoEntry: false })?.isDirectory()) return directory
  throw new UsageError(`--cwd: ${directory} is not a folder.`)
}

async function jobOf({ flags, first, agent }: Input<"run">): Promise<JobOptions> {
  const [program, ...args] = agent ?? []
  return {
    directory: directoryOf(flags.cwd),
    agent: program === undefined ? "opencode" : [expandHome(program.trim()), ...args],
    allow: flags.allow,
    caps: flags.budget,
    options: flags.model === undefined ? undefined : { model: flags.model },
    until: flags.until,
    maxRounds: countOf("max-rounds", flags["max-rounds"]),
    prompt: await promptOf(first),
  }
}

/** The flags of OpenCode's launch. A password in the server's address moves into this process's variables. */
async function launchFlagsOf({ "opencode-bin": binary, server, service }: Flags): Promise<Record<string, string>> {
  if (!(binary ?? server ?? service)) return {}
  const { launchFor, parseTarget } = await import("../../opencode/target.ts")
  const { flags, env } = launchFor(orRefuse(parseTarget({ binary, server, service })))
  Object.assign(process.env, env)
  return flags
}

async function clientFor(flags: Flags, launchFlags: Record<string, string>): Promise<Client> {
  // Windows has no host.
  const usesHost = !flags.ephemeral && (flags.detach || process.platform !== "win32")
  if (usesHost) return connectToHost({ flags: launchFlags, isFollowing: !flags.detach })
  return (await import("../ephemeral.ts")).embedHost(launchFlags, flags["log-level"])
}

/** Where the user can be asked. If the prompt was piped in, that is the terminal itself. */
function keyboardInput(): ReadStream | undefined {
  if (!process.stderr.isTTY) return undefined
  if (process.stdin.isTTY) return process.stdin
  try {
    return new ReadStream(openSync("/dev/tty", "r"))
  } catch {
    return undefined
  }
}

async function runAttended(client: Client, job: JobOptions, flags: Flags): Promise<number> {
  const live = process.stderr.isTTY ? await import("../view/liveView.ts") : undefined
  const input = keyboardInput()
  let setSession: (session: Session) => void
  const started = new Promise<Session>((resolve) => (setSession = resolve))
  let view: LiveView | undefined
  job.signal?.addEventListener("abort", () => view?.note("Cancelling. A second Ctrl-C leaves at once."))
  const running = client.run({
    ...job,
    // The view asks the user, and sends the answer itself.
    onRequest: input && (() => new Promise(() => {})),
    onStart: (session) => {
      setSession(session)
      view = live?.showLive(session, { output: process.stderr, input })
      // If the session cannot be followed, the run fails too and says why.
      view?.watching.catch(() => {})
    },
  })
  if (!flags.ephemeral) onHangUp(Promise.race([started, running]))
  const result = await running
  const isReplyShown = await view?.finish(result)
  const code = await printResult(await started, result, {
    json: flags.json,
    isReplyShown,
    isEphemeral: flags.ephemeral,
  })
  if (result.outcome === "refused" && !input) {
    process.stderr.write("No terminal was there to ask. Permit it with --allow, or use --detach and answer it later.\n")
  }
  return code
}

async function runDetached(client: Client, job: JobOptions, { json }: Flags): Promise<number> {
  const starting = client.start(job)
  onHangUp(starting)
  const { id } = await starting
  if (job.signal?.aborted) throw job.signal.reason
  if (json) printJson({ sessionId: id })
  else process.stdout.write(`${safeLine(id)}\n`)
  if (process.stderr.isTTY) process.stderr.write(`The work goes on. To follow it: ${commandFor("attach", id)}\n`)
  return 0
}

/** The host says which kinds of cap an agent can keep, and this adds the flags for them. */
function withRemedy(error: unknown, { budget = [] }: Flags): unknown {
  const kinds = /Cap (tokens or time|time) instead\.$/.exec(messageOf(error))?.[1]
  if (!kinds) return error
  const units = orRefuse(parseCaps(budget)).map(({ unit }) => unit)
  const refused = budget.filter(
    (_, index) => units[index] === "dollars" || (kinds === "time" && units[index] === "tokens"),
  )
  const others = [
    ...(kinds !== "time" && !units.includes("tokens") ? ["--budget '500k tokens'"] : []),
    ...(units.includes("milliseconds") ? [] : ["--budget 10m"]),
  ]
  const flags = refused.map((cap) => `--budget '${cap}'`).join(" and ")
  const remedy =
    others.length > 0 ? `Replace ${flags} with, for instance, ${others.join(" or ")}.` : `Leave out ${flags}.`
  return new UsageError(`${messageOf(error)}\nNothing was started. ${remedy}`)
}

export async function run(input: Input<"run">): Promise<number> {
  const { flags } = input
  checkCombination(input)
  const launchFlags = await launchFlagsOf(flags)
  const cancel = new AbortController()
  const job = { ...(await jobOf(input)), signal: cancel.signal }
  onInterrupt(() => cancel.abort(new Error("The work was cancelled before it began.")))
  try {
    return await (flags.detach ? runDetached : runAttended)(await clientFor(flags, launchFlags), job, flags)
  } catch (error) {
    const outcome = cancel.signal.aborted ? "cancelled" : "failed"
    const reason = messageOf(error)
    if (flags.json) printJson({ sessionId: null, outcome, reason, reply: "", usage: null, cost: null })
    if (outcome === "failed") throw withRemedy(error, flags)
    process.stderr.write(`acp-lifetime: cancelled: ${safeLine(reason)}\n`)
    return 130
  }
}
