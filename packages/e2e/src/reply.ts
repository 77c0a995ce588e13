/** What the scripted model can answer, and how that is written as an OpenAI chat-completion stream. */
import { randomUUID } from "node:crypto"
import type { ServerResponse } from "node:http"
import type { Latch } from "./latch.ts"

export interface TokenUsage {
  readonly input: number
  readonly output: number
  /** Part of `input`. */
  readonly cached?: number
  /** Part of `output`. */
  readonly reasoning?: number
}

/** One piece of a streamed reply. A string is a text chunk. */
export type Step =
  | string
  | { readonly reasoning: string }
  | { readonly tool: string; readonly input: unknown; readonly id?: string }
  /** Pauses the stream until the latch opens or the request is aborted. */
  | { readonly hold: Latch }
  /** Defaults to 10 tokens in and 5 out. */
  | { readonly usage: TokenUsage }
  /** Defaults to `tool_calls` if a tool was called, and to `stop` otherwise. */
  | { readonly finish: "stop" | "length" | "tool_calls" | "content_filter" }
  /** Drops the connection. */
  | { readonly cut: true }

export interface HttpFailure {
  readonly status: number
  readonly body?: unknown
  readonly headers?: Readonly<Record<string, string>>
}

export type Reply = Step | ReadonlyArray<Step> | HttpFailure

/** Writes a reply. `beforeEnd` runs once all of it is written, unless the caller went away first. */
export async function writeReply(response: ServerResponse, reply: Reply, beforeEnd: () => void): Promise<void> {
  if (typeof reply === "object" && "status" in reply) {
    beforeEnd()
    response.writeHead(reply.status, { "content-type": "application/json", ...reply.headers })
    response.end(JSON.stringify(reply.body ?? { error: { message: `Scripted failure ${reply.status}` } }))
    return
  }

  const closed = new Promise<void>((resolve) => response.once("close", resolve))
  const head = { id: `chatcmpl-${randomUUID()}`, object: "chat.completion.chunk", created: 1, model: "scripted" }
  const send = (delta: object, finish: string | null = null, rest: object = {}) => {
    const chunk = { ...head, choices: [{ index: 0, delta, finish_reason: finish }], ...rest }
    response.write(`data: ${JSON.stringify(chunk)}\n\n`)
  }
  let usage: TokenUsage = { input: 10, output: 5 }
  let finish: string | undefined
  let calls = 0

  response.writeHead(200, { "content-type": "text/event-stream" })
  send({ role: "assistant" })
  for (const step of [reply].flat()) {
    if (typeof step === "string") send({ content: step })
    else if ("reasoning" in step) send({ reasoning_content: step.reasoning })
    else if ("tool" in step) {
      const call = { name: step.tool, arguments: JSON.stringify(step.input) }
      const id = step.id ?? `call_${randomUUID().slice(0, 8)}`
      send({ tool_calls: [{ index: calls++, id, type: "function", function: call }] })
    } else if ("hold" in step) await Promise.race([step.hold.wait(), closed])
    else if ("usage" in step) usage = step.usage
    else if ("finish" in step) finish = step.finish
    else {
      beforeEnd()
      response.write("", () => response.destroy())
      return
    }
    if (response.destroyed) return
  }
  send({}, finish ?? (calls > 0 ? "tool_calls" : "stop"), {
    usage: {
      prompt_tokens: usage.input,
      completion_tokens: usage.output,
      total_tokens: usage.input + usage.output,
      prompt_tokens_details: { cached_tokens: usage.cached ?? 0 },
      completion_tokens_details: { reasoning_tokens: usage.reasoning ?? 0 },
    },
  })
  beforeEnd()
  response.end("data: [DONE]\n\n")
}
