/** What the scripted model can answer, and how that is written as a stream. */
import { randomUUID } from "node:crypto"
import type { ServerResponse } from "node:http"
import type { Dialect, TokenUsage } from "./dialects.ts"
import type { Latch } from "./latch.ts"

export type { TokenUsage }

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
export async function writeReply(
  response: ServerResponse,
  dialect: Dialect,
  reply: Reply,
  beforeEnd: () => void,
): Promise<void> {
  if (typeof reply === "object" && "status" in reply) {
    beforeEnd()
    response.writeHead(reply.status, { "content-type": "application/json", ...reply.headers })
    response.end(JSON.stringify(reply.body ?? { error: { message: `Scripted failure ${reply.status}` } }))
    return
  }

  const closed = new Promise<void>((resolve) => response.once("close", resolve))
  let usage: TokenUsage = { input: 10, output: 5 }
  let finish: string | undefined
  let hasCalledTool = false

  response.writeHead(200, { "content-type": "text/event-stream" })
  const writer = dialect.begin((data, name) => {
    const line = `data: ${typeof data === "string" ? data : JSON.stringify(data)}\n\n`
    response.write(name ? `event: ${name}\n${line}` : line)
  })
  for (const step of [reply].flat()) {
    if (typeof step === "string") writer.text(step)
    else if ("reasoning" in step) writer.reasoning(step.reasoning)
    else if ("tool" in step) {
      hasCalledTool = true
      writer.tool({ id: step.id ?? `call_${randomUUID().slice(0, 8)}`, name: step.tool, input: step.input })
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
  beforeEnd()
  writer.end(finish ?? (hasCalledTool ? "tool_calls" : "stop"), usage)
  response.end()
}
