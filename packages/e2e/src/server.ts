/** A real `opencode serve` on loopback, and a small client for its API. */
import { createInterface } from "node:readline"
import { Readable } from "node:stream"
import { Log } from "./log.ts"
import { type LineProcess, spawnLines } from "./process.ts"
import type { Sandbox } from "./sandbox.ts"

export interface ServerEvent {
  readonly type: string
  readonly data: Readonly<Record<string, unknown>>
  readonly [field: string]: unknown
}

export interface OpenCodeServer extends AsyncDisposable {
  readonly url: string
  readonly process: LineProcess
  /** Calls a path such as `/api/session` and returns the whole JSON body. Rejects unless the status is 2xx. */
  api<A = unknown>(method: string, path: string, body?: unknown): Promise<A>
  /** Waits until the project's plugins have loaded. A listing such as `/api/agent` gives up on them after 5 seconds. */
  loaded(): Promise<void>
  /** Records the server's events from now until it stops. */
  events(): Promise<Log<ServerEvent>>
  close(): Promise<void>
}

export async function startServer(sandbox: Sandbox, { port = 0 } = {}): Promise<OpenCodeServer> {
  const lines = new Log<string>()
  // With `--stdio` the server prints its address and exits when stdin closes, so it cannot outlive a crashed test.
  const args = ["serve", "--stdio", "--hostname", "127.0.0.1", "--port", String(port)]
  const launch = { command: sandbox.binary, args, cwd: sandbox.project, env: sandbox.env }
  const child = spawnLines(launch, (line) => lines.push(line))
  void child.exited.then(() => lines.end(new Error(`opencode serve exited: ${child.stderr()}`)))
  const { url } = JSON.parse(await lines.waitFor((line) => line.startsWith("{"))) as { url: string }

  async function call(method: string, path: string, body?: unknown): Promise<Response> {
    const response = await fetch(new URL(path, url), {
      method,
      headers: {
        authorization: `Basic ${btoa(`opencode:${sandbox.password}`)}`,
        "content-type": "application/json",
        // A pooled socket might be reused just as the server closes it for being idle.
        connection: "close",
      },
      body: body === undefined ? null : JSON.stringify(body),
    })
    if (!response.ok) throw new Error(`${method} ${path} answered ${response.status}: ${await response.text()}`)
    return response
  }

  async function close(): Promise<void> {
    child.closeStdin()
    await child.reap()
  }

  return {
    url,
    process: child,
    async api<A>(method: string, path: string, body?: unknown) {
      const text = await (await call(method, path, body)).text()
      return (text === "" ? undefined : JSON.parse(text)) as A
    },
    async loaded() {
      // Any RPC waits for the plugins, however long they take, and this one then fails for want of a plugin that serves it.
      const location = new URLSearchParams({ "location[directory]": sandbox.project }).toString()
      await call("POST", `/api/rpc/none/hello?${location}`, { input: {} }).catch(() => undefined)
    },
    async events() {
      const log = new Log<ServerEvent>()
      const { body } = await call("GET", "/api/event")
      const end = () => log.end(new Error("The server's event stream ended"))
      createInterface({ input: Readable.from(body ?? []) })
        .on("line", (line) => line.startsWith("data:") && log.push(JSON.parse(line.slice(5)) as ServerEvent))
        .on("error", end)
        .on("close", end)
      await log.waitFor(({ type }) => type === "server.connected")
      return log
    },
    close,
    [Symbol.asyncDispose]: close,
  }
}
