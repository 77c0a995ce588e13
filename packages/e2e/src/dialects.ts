/** The providers' protocols in which the scripted model can be called: how each is read, and how each streams a reply. */
import { randomUUID } from "node:crypto"

export interface ChatMessage {
  readonly role: string
  readonly content?: string | ReadonlyArray<{ readonly type: string; readonly text?: string }> | null
  readonly [field: string]: unknown
}

export interface ChatBody {
  readonly model: string
  readonly messages: ReadonlyArray<ChatMessage>
  readonly tools?: ReadonlyArray<{ readonly function: { readonly name: string; readonly parameters?: unknown } }>
  readonly [field: string]: unknown
}

export interface TokenUsage {
  readonly input: number
  readonly output: number
  /** Part of `input`. */
  readonly cached?: number
  /** Part of `output`. */
  readonly reasoning?: number
}

/** Streams one reply. */
export interface ReplyWriter {
  text(text: string): void
  reasoning(text: string): void
  tool(call: { readonly id: string; readonly name: string; readonly input: unknown }): void
  /** `finish` is a finish reason of OpenAI's chat completions. */
  end(finish: string, usage: TokenUsage): void
}

/** Sends one server-sent event. */
type Send = (data: object | string, name?: string) => void

export interface Dialect {
  /** The request as a chat completion's, so that scripts read all dialects alike. */
  read(body: never): ChatBody
  begin(send: Send): ReplyWriter
}

const chat: Dialect = {
  read: (body: ChatBody) => body,
  begin(send) {
    const head = { id: `chatcmpl-${randomUUID()}`, object: "chat.completion.chunk", created: 1, model: "scripted" }
    const chunk = (delta: object, finish: string | null = null, rest: object = {}): void =>
      send({ ...head, choices: [{ index: 0, delta, finish_reason: finish }], ...rest })
    let calls = 0
    chunk({ role: "assistant" })
    return {
      text: (content) => chunk({ content }),
      reasoning: (text) => chunk({ reasoning_content: text }),
      tool: ({ id, name, input }) =>
        chunk({
          tool_calls: [{ index: calls++, id, type: "function", function: { name, arguments: JSON.stringify(input) } }],
        }),
      end(finish, usage) {
        chunk({}, finish, {
          usage: {
            prompt_tokens: usage.input,
            completion_tokens: usage.output,
            total_tokens: usage.input + usage.output,
            prompt_tokens_details: { cached_tokens: usage.cached ?? 0 },
            completion_tokens_details: { reasoning_tokens: usage.reasoning ?? 0 },
          },
        })
        send("[DONE]")
      },
    }
  },
}

type Part = { readonly text?: string }

/** A part that is no text, such as an image or a tool's result, is shown to scripts as its JSON. */
const messageOf = (role: string, parts: string | ReadonlyArray<Part>): ChatMessage => ({
  role,
  content: typeof parts === "string" ? parts : parts.map((part) => part.text ?? JSON.stringify(part)).join("\n"),
})

const toolsOf = (tools: ReadonlyArray<{ readonly name?: string }> = []): NonNullable<ChatBody["tools"]> =>
  tools.map(({ name = "" }) => ({ function: { name } }))

/** OpenAI's Responses API, which Codex calls. */
const responses: Dialect = {
  read: (body: { model: string; input: Array<{ role?: string; content?: Array<Part> }>; tools?: [] }) => ({
    model: body.model,
    messages: body.input.map((item) => messageOf(item.role ?? "tool", item.content ?? [item as Part])),
    tools: toolsOf(body.tools),
  }),
  begin(send) {
    const id = `resp_${randomUUID()}`
    const event = (type: string, fields: object): void => send({ type, ...fields }, type)
    let message: { id: string; text: string } | undefined
    const itemOf = ({ id, text }: { id: string; text: string }) => ({
      type: "message",
      role: "assistant",
      id,
      content: [{ type: "output_text", text }],
    })
    const endMessage = (): void => {
      if (message) event("response.output_item.done", { item: itemOf(message) })
      message = undefined
    }
    event("response.created", { response: { id } })
    return {
      text(delta) {
        if (!message) event("response.output_item.added", { item: itemOf((message = { id: `msg_${id}`, text: "" })) })
        message.text += delta
        event("response.output_text.delta", { item_id: message.id, delta })
      },
      reasoning(text) {
        const item = { type: "reasoning", id: `rs_${id}`, summary: [] }
        event("response.output_item.added", { item })
        event("response.reasoning_summary_text.delta", { item_id: item.id, summary_index: 0, delta: text })
        event("response.output_item.done", { item: { ...item, summary: [{ type: "summary_text", text }] } })
      },
      tool({ id, name, input }) {
        endMessage()
        const item = { type: "function_call", call_id: id, name, arguments: JSON.stringify(input) }
        event("response.output_item.done", { item })
      },
      end(_, { input, output }) {
        endMessage()
        const usage = { input_tokens: input, output_tokens: output, total_tokens: input + output }
        event("response.completed", { response: { id, usage } })
      },
    }
  },
}

/** Anthropic's Messages API. */
const messages: Dialect = {
  read: (body: { model: string; messages: Array<{ role: string; content: string | Array<Part> }>; tools?: [] }) => ({
    model: body.model,
    messages: body.messages.map(({ role, content }) => messageOf(role, content)),
    tools: toolsOf(body.tools),
  }),
  begin(send) {
    const event = (type: string, fields: object = {}): void => send({ type, ...fields }, type)
    let index = -1
    let open: string | undefined
    const close = (): void => (open ? event("content_block_stop", { index }) : undefined)
    const add = (block: { type: string } & Record<string, unknown>, delta: object): void => {
      if (open !== block.type || open === "tool_use") {
        close()
        event("content_block_start", { index: ++index, content_block: block })
      }
      open = block.type
      event("content_block_delta", { index, delta })
    }
    const usage = { input_tokens: 10, output_tokens: 0 }
    const message = { id: `msg_${randomUUID()}`, type: "message", role: "assistant", model: "scripted", content: [] }
    event("message_start", { message: { ...message, usage } })
    return {
      text: (text) => add({ type: "text", text: "" }, { type: "text_delta", text }),
      reasoning: (thinking) =>
        add({ type: "thinking", thinking: "", signature: "" }, { type: "thinking_delta", thinking }),
      tool: ({ id, name, input }) =>
        add(
          { type: "tool_use", id, name, input: {} },
          { type: "input_json_delta", partial_json: JSON.stringify(input) },
        ),
      end(finish, { input, output }) {
        close()
        const delta = { stop_reason: finish === "tool_calls" ? "tool_use" : "end_turn" }
        event("message_delta", { delta, usage: { input_tokens: input, output_tokens: output } })
        event("message_stop")
      },
    }
  },
}

/** Google's Gemini API. */
const gemini: Dialect = {
  read: (body: {
    contents: Array<{ role: string; parts: Array<Part> }>
    tools?: Array<{ functionDeclarations?: [] }>
  }) => ({
    model: "gemini",
    messages: body.contents.map(({ role, parts }) => messageOf(role === "model" ? "assistant" : role, parts)),
    tools: toolsOf(body.tools?.[0]?.functionDeclarations),
  }),
  begin(send) {
    const part = (each: object): void => send({ candidates: [{ content: { role: "model", parts: [each] } }] })
    return {
      text: (text) => part({ text }),
      reasoning: (text) => part({ text, thought: true }),
      tool: ({ name, input }) => part({ functionCall: { name, args: input } }),
      end: (_, { input, output }) =>
        send({
          candidates: [{ content: { role: "model", parts: [{ text: "" }] }, finishReason: "STOP" }],
          usageMetadata: { promptTokenCount: input, candidatesTokenCount: output, totalTokenCount: input + output },
        }),
    }
  },
}

/** The dialect that a request's path belongs to, if it asks for a streamed reply at all. */
export function dialectOf(url: string): Dialect | undefined {
  const [path = ""] = url.split("?")
  if (path.endsWith("/chat/completions")) return chat
  if (path.endsWith("/responses")) return responses
  if (path.endsWith("/messages")) return messages
  return path.endsWith(":streamGenerateContent") ? gemini : undefined
}
