/** Raw lines, for what a well-behaved client cannot send, and an agent process that can be measured. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import type { Readable, Writable } from "node:stream"
import { pathToFileURL } from "node:url"
import type { Message } from "../../e2e/src/connection.ts"
import { Editor } from "../../e2e/src/editor.ts"
import { type Exit, type Launch, overStreams } from "../../e2e/src/process.ts"

/** Wraps an `Editor` for tests of bad input. It can write any text, and it returns error responses without throwing. */
export class Wire {
  readonly editor: Editor
  readonly input: Writable
  readonly output: Readable
  readonly cwd: string

  constructor(input: Writable, output: Readable, cwd = "/project", exited?: Promise<Exit>) {
    this.input = input
    this.output = output
    this.cwd = cwd
    this.editor = new Editor(overStreams(input, output, cwd, exited))
    // The editor does not know the requests in raw text, so their responses would count as violations.
    this.editor.checksFrames = false
  }

  /** The size in bytes of each line that the agent has sent. */
  get sizes(): Array<number> {
    return this.editor.frames.flatMap(({ from, bytes }) => (from === "agent" ? bytes : []))
  }

  /** Writes text as it is, and returns the next response. */
  exchange(text: string): Promise<Message> {
    const response = this.editor.waitFor(({ method }) => method === undefined, this.editor.frames.length)
    this.input.write(text)
    return response
  }

  request(method: string, params?: unknown): Promise<Message> {
    return this.editor.responseTo(this.editor.request(method, params), this.editor.frames.length)
  }

  call(method: string, params?: unknown): Promise<unknown> {
    return this.editor.request(method, params)
  }

  async newSession(): Promise<string> {
    return (await this.editor.newSession()).sessionId
  }

  prompt(sessionId: string, text: string): Promise<Message> {
    return this.editor.responseTo(this.editor.prompt(sessionId, text), this.editor.frames.length)
  }

  text(sessionId: string): string {
    return this.editor.text(sessionId)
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
  let errors = ""
  stderr.on("data", (chunk: Buffer) => (errors += chunk.toString()))
  stdin.on("error", () => {})
  const exited = once(child, "exit").then(([code, signal]): Exit => ({ code, signal }))
  const wire = new Wire(stdin, stdout, cwd, exited)
  wire.editor.process.stderr = () => errors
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
