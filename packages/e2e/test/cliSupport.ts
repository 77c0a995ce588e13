/** What the tests of the built command share. */
import { execFile } from "node:child_process"
import { once } from "node:events"
import { existsSync, readFileSync } from "node:fs"
import { chmod } from "node:fs/promises"
import { createServer, type RequestListener } from "node:http"
import type { AddressInfo } from "node:net"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { expect } from "vitest"
import { builtCommand, Editor, type Sandbox, type ScriptedModel } from "../src/index.ts"

type Env = Readonly<Record<string, string>>

export interface Outcome {
  readonly code: number | string
  readonly stdout: string
  readonly stderr: string
}

/** Runs a Node script in the sandbox to its end. */
export function runNode(sandbox: Sandbox, args: ReadonlyArray<string>, env: Env = {}): Promise<Outcome> {
  return new Promise((resolve) => {
    const options = { cwd: sandbox.project, env: { ...sandbox.env, ...env }, maxBuffer: Infinity }
    execFile(process.execPath, args, options, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? error?.signal ?? 0, stdout, stderr }),
    ).stdin?.end()
  })
}

export function runCommand(sandbox: Sandbox, args: ReadonlyArray<string>, env?: Env): Promise<Outcome> {
  return runNode(sandbox, [builtCommand, ...args], env)
}

/** An initialized editor on `acp-lifetime opencode --ephemeral` with exactly these flags. */
export async function connect(sandbox: Sandbox, flags: ReadonlyArray<string>, env: Env = {}): Promise<Editor> {
  const args = [builtCommand, "opencode", "--ephemeral", ...flags]
  const editor = new Editor({ command: process.execPath, args, cwd: sandbox.project, env: { ...sandbox.env, ...env } })
  await editor.initialize()
  return editor
}

/** Runs one turn, in a new session unless one is given, and returns the session's id. */
export async function expectTurn(editor: Editor, model: ScriptedModel, session?: string): Promise<string> {
  const sessionId = session ?? (await editor.newSession()).sessionId
  const script = model.script(() => `Reply to ${script.marker}`)
  expect(await editor.prompt(sessionId, script.marker)).toMatchObject({ stopReason: "end_turn" })
  expect(editor.text(sessionId)).toContain(`Reply to ${script.marker}`)
  return sessionId
}

/** Expects `session/new` to fail, with the same line on stderr. */
export async function expectRefusal(editor: Editor, pattern: RegExp): Promise<void> {
  await expect(editor.newSession()).rejects.toThrow(pattern)
  await expect(editor.newSession()).rejects.toThrow(pattern)
  await expect
    .poll(() => editor.process.stderr().trimEnd().split("\n"), eventually)
    .toEqual([expect.stringMatching(pattern)])
}

export async function writeScript(sandbox: Sandbox, path: string, body: string): Promise<string> {
  const file = await sandbox.write(path, `#!/bin/sh\n${body}\n`)
  await chmod(file, 0o755)
  return file
}

export function linesOf(file: string): Array<string> {
  return existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : []
}

export interface Start {
  readonly pid: number
  readonly password: string
  readonly args: string
}

/** A stand-in for the binary that records each start of a server, and then becomes the real one. */
export async function recordedBinary(
  sandbox: Sandbox,
  path: string,
): Promise<{ path: string; starts(): Array<Start> }> {
  const record = `[ "$1" = serve ] && echo "$$|$OPENCODE_PASSWORD|$*" >> "$0.starts"`
  const file = await writeScript(sandbox, path, `${record}\nexec '${sandbox.binary}' "$@"`)
  const parse = (line: string): Start => {
    const [pid, password = "", args = ""] = line.split("|")
    return { pid: Number(pid), password, args }
  }
  return { path: file, starts: () => linesOf(`${file}.starts`).map(parse) }
}

/** An orphan that has exited stays a zombie where nothing reaps it, as in a container. */
export function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0)
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"))
  } catch {
    return false
  }
}

export const eventually = { timeout: 30_000 }

/**
 * Adds a project plugin on the built kit. `/hold FILE` runs one cycle and then waits, and writes the intent of its stop
 * to the file, as the interrupt hook would.
 */
export async function addKitPlugin(sandbox: Sandbox): Promise<void> {
  const kit = fileURLToPath(new URL("../../../dist/lib/plugin/src/index.mjs", import.meta.url))
  await sandbox.write(
    join(".opencode", "plugins", "hold", "index.js"),
    `import { appendFileSync } from "node:fs"
    import { withLifetime } from ${JSON.stringify(kit)}

    export default withLifetime({
      id: "test.hold",
      async setup(ctx) {
        let file
        await ctx.session.hook("interrupt", ({ intent }) => file && appendFileSync(file, "hook " + intent + "\\n"))
        await ctx.command.transform((commands) => {
          commands.add({
            name: "hold",
            async execute({ sessionID, prompt }, { signal }) {
              file = prompt.text
              signal.addEventListener("abort", () => appendFileSync(file, "signal " + signal.reason.intent + "\\n"))
              await ctx.session.prompt({ sessionID, text: prompt.text })
              await new Promise(() => {})
            },
          })
          commands.add({
            name: "fail",
            async execute({ prompt }) {
              throw new Error("Cannot do " + prompt.text)
            },
          })
        })
      },
    })`,
  )
}

export interface Listener extends AsyncDisposable {
  readonly port: number
  readonly url: string
}

export async function listen(handler: RequestListener): Promise<Listener> {
  const server = createServer(handler)
  await once(server.listen(0, "127.0.0.1"), "listening")
  const { port } = server.address() as AddressInfo
  return {
    port,
    url: `http://127.0.0.1:${port}`,
    async [Symbol.asyncDispose]() {
      server.close().closeAllConnections()
      await once(server, "close")
    },
  }
}

export async function freePort(): Promise<number> {
  await using listener = await listen(() => {})
  return listener.port
}
