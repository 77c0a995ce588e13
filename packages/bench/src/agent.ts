/** An ACP client that keeps and checks no frames, since it shares the machine with what it measures. */
import { type Launch, type Message, type SpawnedProcess, spawnLines } from "@acp-lifetime/e2e"
import type { SessionNotification } from "@agentclientprotocol/sdk"
import { Tally } from "./client.ts"

export class Agent implements AsyncDisposable {
  readonly process: SpawnedProcess
  readonly text = new Tally()
  /** All that the agent has written. */
  bytes = 0
  readonly #cwd: string
  readonly #pending = new Map<unknown, PromiseWithResolvers<unknown>>()
  readonly #commands = new Map<string, PromiseWithResolvers<void>>()
  #nextId = 1

  constructor(launch: Launch) {
    this.#cwd = launch.cwd
    this.process = spawnLines(launch, (line) => this.#receive(line))
    void this.process.exited.then(() => {
      for (const { reject } of this.#pending.values()) reject(new Error(`The agent exited. ${this.process.stderr()}`))
    })
  }

  async initialize(): Promise<void> {
    await this.#request("initialize", { protocolVersion: 1, clientCapabilities: {} })
  }

  /** Resolves once the session could take a command, which needs the list of commands. */
  async newSession(): Promise<string> {
    const { sessionId } = (await this.#request("session/new", { cwd: this.#cwd, mcpServers: [] })) as {
      readonly sessionId: string
    }
    await this.#commandsOf(sessionId).promise
    this.#commands.delete(sessionId)
    return sessionId
  }

  async prompt(sessionId: string, text: string): Promise<void> {
    await this.#request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })
  }

  cancel(sessionId: string): void {
    this.process.writeLine(JSON.stringify({ jsonrpc: "2.0", method: "session/cancel", params: { sessionId } }))
  }

  async load(sessionId: string): Promise<void> {
    await this.#request("session/load", { sessionId, cwd: this.#cwd, mcpServers: [] })
  }

  /** For an agent that has loaded `heap.ts`. */
  async heapMegabytes(): Promise<number> {
    this.process.signal("SIGUSR2")
    return Number(await this.#answerTo("heap"))
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.process.closeStdin()
    await this.process.reap()
  }

  #request(method: string, params: object): Promise<unknown> {
    const id = this.#nextId++
    this.process.writeLine(JSON.stringify({ jsonrpc: "2.0", id, method, params }))
    return this.#answerTo(id)
  }

  #answerTo(id: number | string): Promise<unknown> {
    const answer = Promise.withResolvers<unknown>()
    this.#pending.set(id, answer)
    return answer.promise.finally(() => this.#pending.delete(id))
  }

  #commandsOf(sessionId: string): PromiseWithResolvers<void> {
    const commands = this.#commands.get(sessionId) ?? Promise.withResolvers<void>()
    this.#commands.set(sessionId, commands)
    return commands
  }

  #receive(line: string): void {
    this.bytes += Buffer.byteLength(line) + 1
    const { id, method, params, result, error } = JSON.parse(line) as Message
    if (method === undefined) {
      const answer = this.#pending.get(id)
      return error ? answer?.reject(new Error(error.message)) : answer?.resolve(result)
    }
    if (method !== "session/update") return
    const { sessionId, update } = params as SessionNotification
    if (update.sessionUpdate === "available_commands_update") this.#commandsOf(sessionId).resolve()
    else if (update.sessionUpdate === "agent_message_chunk" && update.content.type === "text") {
      this.text.add(update.content.text.length)
    }
  }
}
