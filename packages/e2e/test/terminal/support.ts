/** Runs the terminal's subcommands, on pipes or under a real pseudo-terminal. */
import { spawn } from "node:child_process"
import { mkdir, mkdtemp, realpath, rm } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { afterAll, expect } from "vitest"
import { builtCommand, type OpenPrompt, ScriptedAgent } from "../../src/index.ts"
import { eventually } from "../cliSupport.ts"

type Env = Readonly<Record<string, string>>

export interface Place {
  readonly project: string
  readonly env: Env
}

const underPty = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))"

/** What a terminal shows after this output. It knows the few codes that we send, and throws at any other. */
export function screenOf(output: string): string {
  const lines: Array<Array<string>> = [[]]
  let [row, column] = [0, 0]
  // oxlint-disable-next-line no-control-regex
  for (const [token, count = "", code] of output.matchAll(/\u001B\[(\??\d*)([A-Za-z]?)|[^]/gu)) {
    if (code === "A") row -= Number(count)
    else if (code === "C") column += Number(count)
    else if (code === "J") lines.splice(row, Infinity, lines[row]!.slice(0, column))
    else if (code === "m" || count === "?2004" || code === "") continue
    else if (token === "\r") column = 0
    else if (token === "\n") lines[++row] ??= []
    else if (/\p{Cc}/u.test(token)) throw new Error(`The terminal was sent ${JSON.stringify(token)}.`)
    else lines[row]![column++] = token
  }
  return lines.map((line) => line.join("").trimEnd()).join("\n")
}

function launch(command: string, args: ReadonlyArray<string>, { project, env }: Place) {
  const child = spawn(command, args, { cwd: project, env })
  const output = { stdout: "", stderr: "" }
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text: string) => (output[name] += text))
  }
  const ended = new Promise<typeof output & { code: number | string | null }>((resolve) =>
    child.on("close", (code, signal) => resolve({ ...output, code: code ?? signal })),
  )
  return { child, output, ended }
}

/** Starts the command on pipes. */
export function start(place: Place, args: ReadonlyArray<string>, stdin: string | Buffer = "") {
  const started = launch(process.execPath, [builtCommand, ...args], place)
  started.child.stdin.on("error", () => {}).end(stdin)
  return started
}

/** Starts the command in a terminal. `redirect` is a shell line in which `"$@"` is the command. */
export function startInTerminal(place: Place, args: ReadonlyArray<string>, redirect = 'exec "$@"') {
  const words = ["-c", underPty, "sh", "-c", redirect, "sh", process.execPath, builtCommand, ...args]
  const started = launch("python3", words, { ...place, env: { TERM: "xterm", ...place.env } })
  const screen = () => screenOf(started.output.stdout)
  return {
    ...started,
    screen,
    shows: (text: string | RegExp) => expect.poll(screen, eventually).toMatch(text),
    type: (keys: string) => void started.child.stdin.write(keys),
  }
}

/** One host and one scripted agent for all the tests of a file. */
export async function shareHost() {
  const root = await realpath(await mkdtemp(join(tmpdir(), "acp-lifetime-")))
  const project = join(root, "my projéct")
  await mkdir(project)
  const env = {
    PATH: process.env.PATH ?? "",
    HOME: root,
    ACP_LIFETIME_STATE_DIR: join(root, "state"),
    ACP_LIFETIME_NOTIFY: "off",
    ...(process.env.TZ && { TZ: process.env.TZ }),
  }
  const place = { project, env: { ...env, ACP_LIFETIME_NOTIFY: `(cat; echo) >> '${join(root, "notices")}'` } }
  const agent = await ScriptedAgent.start()
  const { command, args } = agent.command()
  const onAgent = ["--", command, ...args]
  const cli = (...words: Array<string>) => start(place, words).ended
  afterAll(async () => {
    await cli("shutdown", "--force")
    await agent[Symbol.asyncDispose]()
    await rm(root, { recursive: true, force: true, maxRetries: 5 })
  })
  return {
    ...place,
    root,
    agent,
    onAgent,
    cli,
    /** Starts a job that nobody follows, and gives its first prompt as the agent has it. */
    async detach(...words: Array<string>) {
      const { code, stdout, stderr } = await cli("run", "--detach", ...words, ...onAgent)
      expect({ code, stderr }).toEqual({ code: 0, stderr: "" })
      return { id: stdout.trim(), prompt: await agent.nextPrompt() }
    },
    /** Ends the next prompt with a reply. */
    reply: async (text: string) => {
      const prompt = await agent.nextPrompt()
      prompt.say(text)
      prompt.end()
      return prompt
    },
    /** Ends the prompt as an agent does, once it has been cancelled. */
    async yieldToCancel(prompt: OpenPrompt) {
      await agent.received.waitFor(
        ({ method, params }) => method === "session/cancel" && params?.sessionId === prompt.sessionId,
      )
      prompt.end("cancelled")
    },
  }
}

/** Asks to run a command, and gives the id of the option that was chosen. */
export async function askPermission({ run, sessionId }: OpenPrompt, title: string, command = title) {
  const options = ["allow_once", "allow_always", "reject_once"].map((kind) => ({ optionId: kind, kind, name: kind }))
  const toolCall = { toolCallId: crypto.randomUUID(), kind: "execute", title, rawInput: { command } }
  const { result } = await run.request("session/request_permission", { sessionId, toolCall, options })
  return (result as { outcome: { optionId?: string } }).outcome.optionId
}

/** Asks for a colour and a count, and gives the response. */
export async function askQuestion({ run, sessionId }: OpenPrompt) {
  const oneOf = ["Red", "Sky blue"].map((title) => ({ const: title.toLowerCase(), title }))
  const properties = { colour: { type: "string", oneOf }, count: { type: "integer", minimum: 1 } }
  const requestedSchema = { type: "object", properties, required: ["colour"] }
  return (
    await run.request("elicitation/create", { sessionId, mode: "form", message: "Which paint?", requestedSchema })
  ).result
}

export const hostile = "a\u001B]0;title\u0007b\u009B2J\r\u202Ec"
