/** One session as a v2 client holds it, and the rules that each update must keep. */
import { Buffer } from "node:buffer"
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"

type Named<Kind> = Kind extends string ? (`_${string}` extends Kind ? never : Kind) : never
type KindOf<Each> = Each extends { readonly sessionUpdate: infer Kind } ? Named<Kind> : never

/** The name of a kind of `session/update` that the schema has. */
export type UpdateKind = KindOf<V2.SessionUpdate>

/** The `session/update` of this kind. */
export type Update<Kind extends UpdateKind = UpdateKind> = Extract<V2.SessionUpdate, { readonly sessionUpdate: Kind }>

/** A message, with every upsert and chunk applied. */
export interface ChatMessage {
  readonly role: "user" | "agent" | "thought"
  readonly messageId: string
  readonly text: string
}

/** A terminal, with every upsert and chunk applied. */
export interface Terminal {
  readonly output: string
  readonly exitStatus: V2.TerminalExitStatus | undefined
}

type MessageUpdate = Update<`${"user_message" | "agent_message" | "agent_thought"}${"" | "_chunk"}`>

const textOf = (block: V2.ContentBlock): string => (block.type === "text" ? (block as V2.TextContent).text : "")
const isFinal = (status: unknown): boolean => status === "completed" || status === "failed" || status === "cancelled"
const terminalsOf = (work: ReadonlyArray<V2.BackgroundWork>): ReadonlyArray<string> =>
  work.flatMap((item) => (item.type === "terminal" ? (item as V2.BackgroundTerminal).terminalId : []))
const anchorRoles: Readonly<Record<string, string>> = {
  user_message: "user",
  agent_message: "agent",
  agent_thought: "thought",
}

export class View {
  readonly id: string
  readonly parent: View | undefined
  readonly messages: Map<string, ChatMessage> = new Map()
  readonly subagents: Set<string> = new Set()
  state: Update<"state_update"> | undefined
  readonly #terminals = new Map<string, { bytes: Buffer; exitStatus: Terminal["exitStatus"] }>()
  readonly #statuses = new Map<string, string>()
  readonly #anchors = new Map<string, string>()
  #listed: ReadonlyArray<V2.BackgroundWork> | undefined
  /** While a replay is under way, the messages that it has begun. */
  #replayed: Set<string> | undefined

  constructor(id: string, parent?: View) {
    this.id = id
    this.parent = parent
  }

  get root(): View {
    return this.parent?.root ?? this
  }

  get isAtWork(): boolean {
    return this.state?.state === "running" || this.state?.state === "requires_action"
  }

  terminal(terminalId: string): Terminal | undefined {
    const terminal = this.#terminals.get(terminalId)
    return terminal && { output: terminal.bytes.toString(), exitStatus: terminal.exitStatus }
  }

  /** The client has asked for the history, and so holds no tool call, terminal or cursor of before as it was. */
  beginReplay(): void {
    this.#replayed = new Set()
    for (const items of [this.#statuses, this.#terminals, this.#anchors]) items.clear()
    this.#listed &&= []
  }

  /** What is wrong if the session is idle while a terminal or a tool call is open, and is not listed as background work. */
  get leftOpen(): string | undefined {
    const listed = this.#listed
    if (!listed || this.state?.state !== "idle") return undefined
    for (const [id, { exitStatus }] of this.#terminals) {
      if (!exitStatus && !terminalsOf(listed).includes(id))
        return `the session is idle while the terminal ${id} is open`
    }
    for (const [id, status] of this.#statuses) {
      const isListed = listed.some(
        (item) => item.type === "tool_call" && (item as V2.BackgroundToolCall).toolCallId === id,
      )
      if (!isFinal(status) && !isListed) return `the session is idle while the tool call ${id} is open`
    }
    return undefined
  }

  /** Applies an update, and returns the rule that it breaks. */
  apply(update: Update): string | undefined {
    switch (update.sessionUpdate) {
      case "user_message":
      case "user_message_chunk":
        return this.#message("user", update)
      case "agent_message":
      case "agent_message_chunk":
        return this.#message("agent", update)
      case "agent_thought":
      case "agent_thought_chunk":
        return this.#message("thought", update)
      case "tool_call_update":
        return this.#toolCall(update)
      case "terminal_update":
      case "terminal_output_chunk":
        return this.#terminal(update)
      case "state_update":
        return this.#state(update)
      case "cursor_update":
        return this.#cursor(update)
      case "subagent_update":
        return void this.subagents.add(update.sessionId)
      case "replay_complete":
        return (this.#replayed = undefined)
      default:
        return undefined
    }
  }

  #message(role: ChatMessage["role"], { messageId, content }: MessageUpdate): string | undefined {
    const key = `${role} ${messageId}`
    const before = this.messages.get(key)?.text ?? ""
    if (content === undefined) return undefined
    const isChunk = content !== null && !Array.isArray(content)
    this.messages.set(key, {
      role,
      messageId,
      text: isChunk ? before + textOf(content) : (content ?? []).map(textOf).join(""),
    })
    // A live chunk may still be on its way when the client asks for a replay, which begins with a whole message.
    if (isChunk)
      return this.#replayed?.size && !this.#replayed.has(key)
        ? `the replay adds to the message ${messageId} without emptying it`
        : undefined
    this.#replayed?.add(key)
    return undefined
  }

  #toolCall({ toolCallId, status, title }: Update<"tool_call_update">): string | undefined {
    const before = this.#statuses.get(toolCallId)
    this.#statuses.set(toolCallId, status ?? before ?? "pending")
    if (before === undefined)
      return title || this.#replayed ? undefined : `the tool call ${toolCallId} begins without a title`
    if (this.#replayed || status === undefined || status === before) return undefined
    return isFinal(before) || status === "pending"
      ? `the tool call ${toolCallId} goes from ${before} to ${status}`
      : undefined
  }

  #terminal(update: Update<"terminal_update" | "terminal_output_chunk">): string | undefined {
    const { terminalId } = update
    const { bytes = Buffer.alloc(0), exitStatus } = this.#terminals.get(terminalId) ?? {}
    const data = update.sessionUpdate === "terminal_update" ? update.output?.data : update.data
    const decoded = data === undefined ? undefined : Buffer.from(data, "base64")
    this.#terminals.set(
      terminalId,
      update.sessionUpdate === "terminal_update"
        ? { bytes: decoded ?? bytes, exitStatus: update.exitStatus ?? exitStatus }
        : { bytes: Buffer.concat([bytes, decoded ?? bytes]), exitStatus },
    )
    return decoded?.toString("base64") === data ? undefined : `the output of the terminal ${terminalId} is not base64`
  }

  #state(update: Update<"state_update">): string | undefined {
    const before = this.#listed
    const listed = (update.background as ReadonlyArray<V2.BackgroundWork> | null | undefined) ?? undefined
    this.state = update
    this.#listed = listed
    if (!listed) return before && "a state_update has no list of background work, though an earlier one had"
    // This state was on its way when the client asked for the replay, and names what the client held until then.
    if (this.#replayed) return undefined
    for (const id of terminalsOf(listed))
      if (!this.#terminals.has(id)) return `the terminal ${id} is listed before it is announced`
    for (const item of listed) {
      const id = item.type === "subagent" ? (item as V2.BackgroundSubagent).sessionId : undefined
      if (id !== undefined && !this.subagents.has(id)) return `the subagent ${id} is listed before it is announced`
    }
    return undefined
  }

  #cursor({ cursorId, anchor }: Update<"cursor_update">): string | undefined {
    const before = this.#anchors.get(cursorId)
    if (!anchor)
      return before === undefined && !this.#replayed ? `the cursor ${cursorId} begins without an anchor` : undefined
    this.#anchors.set(cursorId, JSON.stringify(anchor))
    if (before !== undefined && before !== JSON.stringify(anchor)) return `the cursor ${cursorId} has moved`
    const role = anchorRoles[anchor.type]
    const isHeld = role === undefined || this.messages.has(`${role} ${(anchor as V2.CursorMessageAnchor).messageId}`)
    return isHeld ? undefined : `the cursor ${cursorId} is anchored to a message that the client does not hold`
  }
}
