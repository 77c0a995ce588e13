/** One real turn's events, as a pattern for turns of any size in any session. */
import type { OpenCodeServer, Sandbox, ScriptedModel, ServerEvent } from "@acp-lifetime/e2e"
import { messagesOf, sampleTurn, type Stored } from "./longSession.ts"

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

/** A turn of many steps that each call a tool, as the stream shows it and as the server then has it stored. */
export interface ToolTurn {
  /** They are made as they are taken, since together they may be large. */
  readonly frames: Iterable<Frame>
  /** Newest first. */
  readonly messages: ReadonlyArray<Stored>
  readonly time: { readonly busy: number; readonly idle: number }
}

export interface Recording {
  /** The recorded session, as the server answers for it before its first turn. */
  readonly session: { readonly time: object }
  turn(sessionId: string, prompt: Prompt, shape: Shape): Array<Frame>
  toolTurn(sessionId: string, prompt: Prompt, steps: number, output: number): ToolTurn
}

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

  const [idle, reply, toolStep, user] = (await messagesOf(server, sample)) as [Stored, Stored, Stored, Stored]
  const location = { directory: sandbox.project }
  const { data: session } = await server.api<{ data: Recording["session"] }>("POST", "/api/session", { location })

  const changesFor = ({ id, text, metadata }: Prompt, { chunks, output }: Shape): Readonly<Record<string, object>> => ({
    "session.inbox.enqueued": { inboxID: id, item: { type: "user", payload: { text, metadata }, delivery: "steer" } },
    "session.inbox.delivered": { inboxID: id },
    "session.tool.success": { content: [{ type: "text", text: "x".repeat(output) }] },
    "session.text.delta": { delta: chunk },
    "session.text.ended": { text: chunk.repeat(chunks) },
  })

  /** `suffix` makes the ids of the steps differ from those of other turns and steps. */
  const print = (
    event: ServerEvent,
    sessionID: string,
    suffix: string,
    change: object | undefined,
    at: number,
  ): string => {
    const { assistantMessageID: message } = event.data
    const renamed = typeof message === "string" && { assistantMessageID: message + suffix }
    return JSON.stringify({ ...event, created: at, data: { ...event.data, sessionID, ...renamed, ...change } })
  }

  const turn: Recording["turn"] = (sessionId, prompt, shape) => {
    const changes = changesFor(prompt, shape)
    return events.flatMap((event) => {
      const json = print(event, sessionId, prompt.id.slice(-8), changes[event.type], ++created)
      if (event !== firstDelta) return [{ json, characters: 0 }]
      return Array.from<Frame>({ length: shape.chunks }).fill({ json, characters: chunk.length })
    })
  }

  const toolTurn: Recording["toolTurn"] = (sessionId, prompt, steps, output) => {
    const changes = changesFor(prompt, { chunks: 1, output })
    const suffixes = Array.from({ length: steps }, (_, step) => `_${step}`)
    const ofToolStep = (event: ServerEvent): boolean => event.data.assistantMessageID === toolStep.id
    const time = { busy: ++created, idle: ++created }
    const frame = (event: ServerEvent, suffix = ""): Frame => ({
      json: print(event, sessionId, suffix, changes[event.type], event === events.at(-1) ? time.idle : time.busy),
      characters: event === firstDelta ? chunk.length : 0,
    })
    function* frames(): Generator<Frame> {
      const first = events.findIndex(ofToolStep)
      for (const event of events.slice(0, first)) yield frame(event)
      for (const suffix of suffixes) for (const event of events.filter(ofToolStep)) yield frame(event, suffix)
      for (const event of events.slice(first)) if (!ofToolStep(event)) yield frame(event)
    }
    const at = { time: { created: time.busy, completed: time.busy } }
    const content = toolStep.content?.map((part) => ({
      ...part,
      state: { ...part.state, ...changes["session.tool.success"] },
    }))
    const messages = [
      { ...user, ...prompt, ...at },
      ...suffixes.map((suffix) => ({ ...toolStep, ...at, id: toolStep.id + suffix, content: content ?? [] })),
      { ...reply, ...at, content: [{ type: "text", text: chunk }] },
      { ...idle, time: { created: time.idle } },
    ]
    return { frames: frames(), messages: messages.toReversed(), time }
  }

  return { session, turn, toolTurn }
}
