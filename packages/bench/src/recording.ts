/** One real turn's events, as a pattern for turns of any size in any session. */
import type { OpenCodeServer, Sandbox, ScriptedModel, ServerEvent } from "@acp-lifetime/e2e"
import { sampleTurn } from "./history.ts"

/** The `data` of an SSE frame, with the agent text that it streams. */
export interface Frame {
  readonly json: string
  readonly characters: number
}

export interface Shape {
  /** Text deltas. */
  readonly chunks: number
  /** Characters in the tool's result. */
  readonly output: number
}

export interface Prompt {
  readonly id: string
  readonly text: string
  readonly metadata?: unknown
}

export type Recording = (sessionId: string, prompt: Prompt, shape: Shape) => Array<Frame>

export const chunk = "word "

export async function record(server: OpenCodeServer, sandbox: Sandbox, model: ScriptedModel): Promise<Recording> {
  const log = await server.events()
  const sample = await sampleTurn(server, sandbox, model)
  await log.waitFor(({ type }) => type === "session.execution.succeeded")
  const firstDelta = log.entries.find(({ type }) => type === "session.text.delta")
  const events = log.entries.filter(
    (event) =>
      event.data.sessionID === sample &&
      event.type !== "session.created" &&
      (event.type !== "session.text.delta" || event === firstDelta),
  )
  let created = Math.max(...events.map((event) => Number(event.created)))

  return (sessionID, { id, text, metadata }, { chunks, output }) => {
    const changes: Readonly<Record<string, object>> = {
      "session.inbox.enqueued": { inboxID: id, item: { type: "user", payload: { text, metadata }, delivery: "steer" } },
      "session.inbox.delivered": { inboxID: id },
      "session.tool.success": { content: [{ type: "text", text: "x".repeat(output) }] },
      "session.text.delta": { delta: chunk },
      "session.text.ended": { text: chunk.repeat(chunks) },
    }
    const frames = (event: ServerEvent): Array<Frame> => {
      const { assistantMessageID: message } = event.data
      const renamed = typeof message === "string" && { assistantMessageID: message + id.slice(-8) }
      const data = { ...event.data, sessionID, ...renamed, ...changes[event.type] }
      const json = JSON.stringify({ ...event, created: ++created, data })
      if (event !== firstDelta) return [{ json, characters: 0 }]
      return Array.from<Frame>({ length: chunks }).fill({ json, characters: chunk.length })
    }
    return events.flatMap(frames)
  }
}
