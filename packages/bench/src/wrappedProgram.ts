/** An ACP agent for `wrap` that costs next to nothing. Each prompt is an `Order` as JSON. It keeps no history of its own. */
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { createInterface } from "node:readline"
import { setTimeout } from "node:timers/promises"
import { type Order, outputsOf, replyOf } from "./orders.ts"

interface Params {
  readonly sessionId: string
  readonly prompt: ReadonlyArray<{ readonly text: string }>
}

async function send(message: object): Promise<void> {
  if (!process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`)) await once(process.stdout, "drain")
}

async function runTurn({ sessionId, prompt }: Params): Promise<object> {
  const order = JSON.parse(prompt[0]?.text ?? "") as Order
  const update = (update: object) => send({ method: "session/update", params: { sessionId, update } })
  for (const text of outputsOf(order)) {
    const toolCallId = randomUUID()
    await update({
      sessionUpdate: "tool_call",
      toolCallId,
      title: "Run the tests",
      kind: "execute",
      status: "in_progress",
    })
    const content = [{ type: "content", content: { type: "text", text } }]
    await update({ sessionUpdate: "tool_call_update", toolCallId, status: "completed", content })
  }
  for (const text of replyOf(order)) {
    await update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } })
    if (order.gapMillis) await setTimeout(order.gapMillis)
  }
  return { stopReason: "end_turn" }
}

const handlers: Readonly<Record<string, (params: Params) => object | Promise<object>>> = {
  initialize: () => ({
    protocolVersion: 1,
    agentInfo: { name: "bench", version: "1" },
    agentCapabilities: { sessionCapabilities: { resume: {}, close: {} } },
  }),
  "session/new": () => ({ sessionId: randomUUID() }),
  "session/resume": () => ({}),
  "session/close": () => ({}),
  "session/prompt": runTurn,
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line) as { id?: unknown; method: string; params: Params }
  if (id === undefined) continue
  const handler = handlers[method]
  await send(handler ? { id, result: await handler(params) } : { id, error: { code: -32601, message: "Not found" } })
}
