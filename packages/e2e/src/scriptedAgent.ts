/**
 * An ACP agent whose every frame a test decides. Each start is a real process, which only relays its stdio to the test. By
 * default it keeps sessions as text and replays them at a load, and leaves each prompt open for the test to answer.
 */
import { once } from "node:events"
import { type AddressInfo, createServer, type Socket } from "node:net"
import { createInterface } from "node:readline"
import { type Message, RpcError } from "./connection.ts"
import { Log } from "./log.ts"

type Fields = Readonly<Record<string, unknown>>

/** The process. It also starts a child in its process group, and writes one line to its stderr. */
const relay = `
const child = require("node:child_process").spawn("sleep", ["600"], { stdio: "ignore" })
const [port, ...args] = process.argv.slice(1)
const socket = require("node:net").connect({ port: Number(port), host: "127.0.0.1", noDelay: true })
console.error("Last words of " + process.pid)
socket.write(JSON.stringify({ pid: process.pid, childPid: child.pid, args }) + "\\n")
process.stdin.pipe(socket).on("close", () => (child.kill(), process.exit())).pipe(process.stdout)`

/** A message that the agent has received. */
export interface Received extends Message {
  readonly params?: Fields
  readonly run: AgentRun
}

/** A prompt that the agent has received. */
export interface OpenPrompt extends Received {
  /** Its text blocks, joined. */
  readonly text: string
  readonly sessionId: string
  update(update: Fields): void
  say(text: string): void
  end(stopReason?: string, rest?: Fields): void
}

/** Gives the result of a request, or throws an `RpcError`. With `undefined` the request stays open. */
export type AgentHandler = (params: Fields, run: AgentRun) => unknown

/** One process of the agent. */
export class AgentRun {
  readonly pid: number
  readonly childPid: number
  readonly args: ReadonlyArray<string>
  readonly closed: Promise<unknown>
  readonly #socket: Socket
  readonly #received: Log<Received>
  #nextId = 0

  constructor(socket: Socket, received: Log<Received>, greeting: string) {
    const { pid, childPid, args } = JSON.parse(greeting) as AgentRun
    this.pid = pid
    this.childPid = childPid
    this.args = args
    this.closed = new Promise((resolve) => socket.once("close", resolve))
    this.#socket = socket
    this.#received = received
  }

  write(text: string): void {
    this.#socket.write(text)
  }

  send(message: Message): void {
    this.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`)
  }

  update(sessionId: unknown, update: Fields): void {
    this.send({ method: "session/update", params: { sessionId, update } })
  }

  /** Resolves with the whole response. */
  request(method: string, params: unknown): Promise<Message> & { readonly id: string } {
    const id = `${this.pid}.${this.#nextId++}`
    this.send({ id, method, params })
    return Object.assign(
      this.#received.waitFor((message) => message.id === id && message.method === undefined),
      { id },
    )
  }
}

/** A chunk of the agent's reply. */
export const chunkOf = (text: string): Fields => ({
  sessionUpdate: "agent_message_chunk",
  content: { type: "text", text },
})

export class ScriptedAgent implements AsyncDisposable {
  readonly runs = new Log<AgentRun>()
  /** All that any of its processes has received. */
  readonly received = new Log<Received>()
  /** The answer to `initialize`. */
  introduction: Fields = {
    protocolVersion: 1,
    agentInfo: { name: "scripted", version: "1.2.3" },
    agentCapabilities: { loadSession: true, sessionCapabilities: { close: {} } },
  }
  readonly #history = new Map<unknown, Array<Fields>>()
  readonly #sockets = new Set<Socket>()
  readonly #server = createServer({ noDelay: true }, (socket) => this.#serve(socket))
  readonly #handlers = new Map<string, AgentHandler>([
    ["initialize", () => this.introduction],
    ["session/new", () => ({ sessionId: crypto.randomUUID() })],
    ["session/load", ({ sessionId }, run) => this.#replay(sessionId, run)],
    ["session/close", () => ({})],
    ["session/prompt", () => undefined],
  ])
  #promptsTaken = 0

  static async start(): Promise<ScriptedAgent> {
    const agent = new ScriptedAgent()
    await once(agent.#server.listen(0, "127.0.0.1"), "listening")
    return agent
  }

  /** The command that starts a process, with further arguments that it only reports. */
  command(...args: ReadonlyArray<string>): { readonly command: string; readonly args: ReadonlyArray<string> } {
    const { port } = this.#server.address() as AddressInfo
    return { command: process.execPath, args: ["-e", relay, "--", String(port), ...args] }
  }

  handle(method: string, handler: AgentHandler): void {
    this.#handlers.set(method, handler)
  }

  /** The messages with this method so far. */
  all(method: string): Array<Received> {
    return this.received.entries.filter((message) => message.method === method)
  }

  /** Waits for the message with this method that has this index among them. */
  async nth(method: string, index = 0): Promise<Received> {
    let seen = 0
    return this.received.waitFor((message) => message.method === method && seen++ === index)
  }

  /** Waits for the first prompt that no earlier call has returned. */
  async nextPrompt(): Promise<OpenPrompt> {
    const message = await this.nth("session/prompt", this.#promptsTaken++)
    const { run, id = null } = message
    const { sessionId, prompt } = message.params as { sessionId: string; prompt: Array<{ text?: string }> }
    const history = this.#history.get(sessionId) ?? []
    this.#history.set(sessionId, history)
    history.push(...prompt.map((content) => ({ sessionUpdate: "user_message_chunk", content })))
    const update = (each: Fields): void => (history.push(each), run.update(sessionId, each))
    return {
      ...message,
      sessionId,
      text: prompt.map(({ text }) => text ?? "").join(""),
      update,
      say: (text) => update(chunkOf(text)),
      end: (stopReason = "end_turn", rest) => run.send({ id, result: { stopReason, ...rest } }),
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const socket of this.#sockets) socket.destroy()
    await this.#server[Symbol.asyncDispose]()
  }

  #replay(sessionId: unknown, run: AgentRun): Fields {
    const history = this.#history.get(sessionId)
    if (!history) throw new RpcError({ code: -32002, message: "No such session" })
    for (const update of history) run.update(sessionId, update)
    return {}
  }

  #serve(socket: Socket): void {
    this.#sockets.add(socket.on("error", () => {}))
    let run: AgentRun | undefined
    createInterface({ input: socket })
      .on("error", () => {})
      .on("line", (line) => {
        if (!run) return this.runs.push((run = new AgentRun(socket, this.received, line)))
        const message: Received = { ...(JSON.parse(line) as Omit<Received, "run">), run }
        this.received.push(message)
        if (message.method !== undefined && message.id !== undefined) this.#answer(message, message.method, message.id)
      })
  }

  #answer({ run, params = {} }: Received, method: string, id: Exclude<Message["id"], undefined>): void {
    const handler = this.#handlers.get(method)
    if (!handler) return run.send({ id, error: { code: -32601, message: "Method not found" } })
    try {
      const result = handler(params, run)
      if (result !== undefined) run.send({ id, result })
    } catch (error) {
      const { code, message, data } = error as RpcError
      run.send({ id, error: { code, message, data } })
    }
  }
}
