/** A scripted model on loopback. Scripts are chosen by marker, so many tests can share one. */
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { createServer, type IncomingMessage, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"
import { type ChatBody, type ChatMessage, dialectOf } from "./dialects.ts"
import { Log } from "./log.ts"
import { type Reply, writeReply } from "./reply.ts"

export type { ChatBody, ChatMessage }

export interface ModelRequest {
  readonly body: ChatBody
  readonly messages: ReadonlyArray<ChatMessage>
  /** The text of the last message, whatever its role. */
  readonly last: string
  /** `performance.now()` on arrival. */
  readonly time: number
  /** `aborted` if the caller hung up before the reply was complete. */
  readonly outcome: Promise<"completed" | "aborted">
}

/** Replies in order, one for each request, or a function of the request and its index within the script. */
export type Replies = ReadonlyArray<Reply> | ((request: ModelRequest, index: number) => Reply | Promise<Reply>)

export interface Script {
  /** Put this in a prompt. A request goes to the script whose marker is in its latest marked user message. */
  readonly marker: string
  readonly requests: ReadonlyArray<ModelRequest>
  /** Waits for the script's request with this index. */
  request(index?: number): Promise<ModelRequest>
}

export interface ScriptOptions {
  /** Defaults to a unique word. */
  readonly marker?: string
  /** Claims requests by content instead, ahead of all markers and of the automatic title. */
  readonly when?: (request: ModelRequest) => boolean
}

export interface ScriptedModel extends AsyncDisposable {
  /** The provider's `baseURL`. */
  readonly url: string
  /** Every request but those for a title. */
  readonly requests: ReadonlyArray<ModelRequest>
  script(replies: Replies, options?: ScriptOptions): Script
  close(): Promise<void>
}

/** The title that every session is given. */
export const scriptedTitle = "Scripted title"

export function messageText({ content }: ChatMessage): string {
  return typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? "").join("\n")
}

interface Entry extends ScriptOptions {
  readonly marker: string
  readonly replies: Replies
  readonly log: Log<ModelRequest>
}

// OpenCode does not retry a 400, so a request that no script expects fails its turn at once.
const unscripted = (message: string): Reply => ({ status: 400, body: { error: { message } } })

const asksForTitle = ({ body, messages }: ModelRequest) =>
  !body.tools?.length &&
  messages.some((message) => message.role === "system" && /\btitle\b/i.test(messageText(message)))

export async function startModel(): Promise<ScriptedModel> {
  const requests: Array<ModelRequest> = []
  const scripts: Array<Entry> = []

  function byMarker({ messages }: ModelRequest): Entry | undefined {
    for (const message of messages.toReversed()) {
      if (message.role !== "user") continue
      const text = messageText(message)
      const script = scripts.findLast(({ marker }) => text.includes(marker))
      if (script) return script
    }
    return undefined
  }

  async function answer(request: ModelRequest): Promise<Reply> {
    const claimed = scripts.findLast(({ when }) => when?.(request))
    if (!claimed && asksForTitle(request)) return scriptedTitle
    requests.push(request)
    const script = claimed ?? byMarker(request)
    if (!script) return unscripted(`No script matches: ${request.last.slice(0, 200)}`)
    const index = script.log.entries.length
    script.log.push(request)
    if (typeof script.replies === "function") return script.replies(request, index)
    return script.replies[index] ?? unscripted(`Script ${script.marker} has no reply at index ${index}`)
  }

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const outcome = Promise.withResolvers<"completed" | "aborted">()
    response.once("close", () => outcome.resolve("aborted"))
    const dialect = dialectOf(incoming.url ?? "")
    if (!dialect) return void response.writeHead(404).end()
    const body = dialect.read((await json(incoming)) as never)
    const last = messageText(body.messages.at(-1) ?? { role: "user" })
    const request = { body, messages: body.messages, last, time: performance.now(), outcome: outcome.promise }
    const reply = await answer(request).catch((error: unknown) => unscripted(`The script threw: ${String(error)}`))
    await writeReply(response, dialect, reply, () => outcome.resolve("completed"))
  }

  // An idle socket is never closed, so that OpenCode cannot reuse one just as it ends.
  const server = createServer(
    { keepAliveTimeout: 0 },
    (incoming, response) => void serve(incoming, response).catch(() => response.destroy()),
  )
  await once(server.listen(0, "127.0.0.1"), "listening")

  async function close(): Promise<void> {
    const closed = new Promise((resolve) => server.close(resolve))
    server.closeAllConnections()
    await closed
  }

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    requests,
    script(replies, { marker = `script-${randomUUID().slice(0, 8)}`, ...options } = {}) {
      const log = new Log<ModelRequest>()
      scripts.push({ ...options, marker, replies, log })
      return { marker, requests: log.entries, request: (index = 0) => log.waitFor(() => true, index) }
    },
    close,
    [Symbol.asyncDispose]: close,
  }
}
