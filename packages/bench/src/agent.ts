/** The editor that the benchmark uses. It keeps and checks no frames, since it shares the machine with what it measures. */
import { Editor, type Launch, type Message, type SpawnedProcess } from "@acp-lifetime/e2e"
import type { SessionNotification, StopReason } from "@agentclientprotocol/sdk"
import { Tally } from "./timing.ts"

/** Counts what the agent sends, in place of recording it. */
class CountingEditor extends Editor {
  readonly characters = new Tally()
  bytes = 0
  latestText = ""
  /** The next report of `probes/heap.ts`. */
  heap = Promise.withResolvers<unknown>()
  readonly commands = new Map<string, PromiseWithResolvers<void>>()

  commandsOf(sessionId: string): PromiseWithResolvers<void> {
    const commands = this.commands.get(sessionId) ?? Promise.withResolvers<void>()
    this.commands.set(sessionId, commands)
    return commands
  }

  protected override record({ from, id, method, params, result }: Message & { from: string }, bytes: number): void {
    if (from !== "agent") return
    this.bytes += bytes + 1
    if (id === "heap") this.heap.resolve(result)
    if (method !== "session/update") return
    const { sessionId, update } = params as SessionNotification
    if (update.sessionUpdate === "available_commands_update") this.commandsOf(sessionId).resolve()
    else if (update.sessionUpdate === "agent_message_chunk" && update.content.type === "text") {
      this.latestText = (this.latestText + update.content.text).slice(-500)
      this.characters.add(update.content.text.length)
    }
  }
}

export class Agent implements AsyncDisposable {
  readonly process: SpawnedProcess
  readonly text: Tally
  readonly pid: number
  readonly #editor: CountingEditor

  constructor(launch: Launch) {
    this.#editor = new CountingEditor(launch)
    this.#editor.checksFrames = false
    this.process = this.#editor.process as SpawnedProcess
    this.pid = Number(this.process.pid)
    this.text = this.#editor.characters
  }

  /** For the calls that only one measure makes. */
  get editor(): Editor {
    return this.#editor
  }

  /** The end of the agent's text. */
  get latestText(): string {
    return this.#editor.latestText
  }

  /** The size of all that the agent has written. */
  get bytes(): number {
    return this.#editor.bytes
  }

  async initialize(): Promise<void> {
    await this.#editor.initialize()
  }

  /** Resolves once the session could take a command, which needs the list of commands. */
  async newSession(): Promise<string> {
    const { sessionId } = await this.#editor.newSession()
    await this.#editor.commandsOf(sessionId).promise
    this.#editor.commands.delete(sessionId)
    return sessionId
  }

  /** Fails unless the turn ends in the expected way. */
  async prompt(sessionId: string, text: string, expected: StopReason = "end_turn"): Promise<void> {
    const { stopReason } = await this.#editor.prompt(sessionId, text)
    if (stopReason !== expected) throw new Error(`Expected a turn to end with ${expected}, and got ${stopReason}.`)
  }

  async closeSession(sessionId: string): Promise<void> {
    await this.#editor.request("session/close", { sessionId })
  }

  cancel(sessionId: string): void {
    this.#editor.cancel(sessionId)
  }

  async load(sessionId: string): Promise<void> {
    await this.#editor.loadSession(sessionId)
  }

  /** For an agent that has loaded `probes/heap.ts`. */
  async heapMegabytes(): Promise<number> {
    this.#editor.heap = Promise.withResolvers()
    this.process.signal("SIGUSR2")
    // No frame matches this wait, so it can only fail, which it does when the agent exits.
    return Number(await Promise.race([this.#editor.heap.promise, this.#editor.waitFor(() => false)]))
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#editor.close()
  }
}
