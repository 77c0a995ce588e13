/** A client of raw lines, for what a well-behaved one cannot send, and an agent process that can be measured. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import { createInterface } from "node:readline"
import type { Readable, Writable } from "node:stream"
import { pathToFileURL } from "node:url"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import type { Message } from "../../e2e/src/connection.ts"
import { Log } from "../../e2e/src/log.ts"
import type { Launch } from "../../e2e/src/process.ts"

export class Wire {
  readonly log = new Log<Message>()
  readonly input: Writable
  readonly output: Readable
  readonly cwd: string
  /** The length of each line that the agent has sent. */
  readonly sizes: Array<number> = []
  #nextId = 1

  constructor(input: Writable, output: Readable, cwd = "/project") {
    this.input = input
    this.output = output
    this.cwd = cwd
    createInterface({ input: output }).on("line", (line) => {
      this.sizes.push(line.length)
      this.log.push(JSON.parse(line) as Message)
    })
  }

  /** Writes text as it is, and returns the next response that matches. */
  exchange(text: string, matches: (response: Message) => boolean = () => true): Promise<Message> {
    const response = this.log.waitFor((each) => each.method === undefined && matches(each), this.log.entries.length)
    this.input.write(text)
    return response
  }

  request(method: string, params?: unknown): Promise<Message> {
    const id = this.#nextId++
    return this.exchange(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`, (each) => each.id === id)
  }

  async call<A = unknown>(method: string, params?: unknown): Promise<A> {
    const { result, error } = await this.request(method, params)
    if (error) throw new Error(`${method} failed: ${error.message}`)
    return result as A
  }

  async newSession(): Promise<string> {
    return (await this.call<Acp.NewSessionResponse>("session/new", { cwd: this.cwd, mcpServers: [] })).sessionId
  }

  prompt(sessionId: string, text: string): Promise<Message> {
    return this.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })
  }

  updates(sessionId: string): Array<Acp.SessionUpdate> {
    return this.log.entries
      .filter(({ method }) => method === "session/update")
      .map(({ params }) => params as Acp.SessionNotification)
      .flatMap((params) => (params.sessionId === sessionId ? [params.update] : []))
  }

  text(sessionId: string): string {
    return this.updates(sessionId)
      .map((it) => (it.sessionUpdate === "agent_message_chunk" && it.content.type === "text" ? it.content.text : ""))
      .join("")
  }
}

export interface Measure {
  /** Bytes in use after a collection, buffers included. */
  readonly heap: number
  readonly sockets: number
  /** Zero in the built command, which has its own copy of Effect. */
  readonly fibers: number
}

export interface AgentProcess extends AsyncDisposable {
  readonly wire: Wire
  measure(): Promise<Measure>
}

const probe = pathToFileURL(join(import.meta.dirname, "fixtures", "probe.ts")).href

/** Starts an agent with its heap capped, and initializes it. */
export async function spawnAgent({ command, args, cwd, env }: Launch, heapMegabytes: number): Promise<AgentProcess> {
  const flags = [`--max-old-space-size=${heapMegabytes}`, "--expose-gc", "--import", probe]
  const child = spawn(command, [...flags, ...args], { cwd, env, stdio: ["pipe", "pipe", "pipe", "ipc"] })
  const [stdin, stdout, stderr] = [child.stdin!, child.stdout!, child.stderr!]
  const wire = new Wire(stdin, stdout, cwd)
  let errors = ""
  stderr.on("data", (chunk: Buffer) => (errors += chunk.toString()))
  stdin.on("error", () => {})
  const exited = once(child, "exit").then(() => wire.log.end(new Error(`The agent exited. ${errors}`)))
  await wire.call("initialize", { protocolVersion: 1 })
  return {
    wire,
    async measure() {
      child.send("measure")
      return (await once(child, "message"))[0] as Measure
    },
    async [Symbol.asyncDispose]() {
      stdout.resume()
      stdin.end()
      await exited
    },
  }
}
