/** A long stored session, made by importing many copies of one real turn. */
import { type OpenCodeServer, type Sandbox, type ScriptedModel, startServer } from "@acp-lifetime/e2e"

export interface Stored {
  readonly id: string
  readonly type: string
  readonly time: Readonly<Record<string, number>>
  readonly content?: ReadonlyArray<{ readonly type: string; readonly text?: string; readonly state?: object }>
}

export interface LongSession {
  readonly id: string
  /** Of agent text. */
  readonly characters: number
}

const textLength = (messages: ReadonlyArray<Stored>): number =>
  messages.flatMap(({ content = [] }) => content).reduce((sum, { text = "" }) => sum + text.length, 0)

export async function messagesOf(server: OpenCodeServer, sessionId: string): Promise<Array<Stored>> {
  const messages: Array<Stored> = []
  for (let query = new URLSearchParams({ limit: "200" }); ;) {
    const path = `/api/session/${sessionId}/message?${query.toString()}`
    const { data, cursor } = await server.api<{ data: Array<Stored>; cursor: { next?: string } }>("GET", path)
    messages.push(...data)
    if (data.length < 200 || !cursor.next) return messages
    query = new URLSearchParams({ limit: "200", cursor: cursor.next })
  }
}

/** Runs a turn with one shell call and a reply in a new session, and returns the session's id. */
export async function sampleTurn(server: OpenCodeServer, sandbox: Sandbox, model: ScriptedModel): Promise<string> {
  const location = { directory: sandbox.project }
  const { data } = await server.api<{ data: { id: string } }>("POST", "/api/session", { location })
  const { marker } = model.script([{ tool: "shell", input: { command: "echo output" } }, "A short reply. ".repeat(10)])
  await server.api("POST", `/api/session/${data.id}/prompt`, { text: marker })
  await server.api("POST", `/api/experimental/session/${data.id}/wait`)
  return data.id
}

/** It also spares the sandbox's next server the creation of its database. */
export async function storeLongSession(sandbox: Sandbox, model: ScriptedModel, turns: number): Promise<LongSession> {
  await using server = await startServer(sandbox)
  const sample = await sampleTurn(server, sandbox, model)
  const path = `/api/experimental/session/${sample}/export`
  const { data } = await server.api<{ data: { info: object; messages: Array<Stored> } }>("GET", path)
  const messages = Array.from({ length: turns }, (_, turn) =>
    data.messages.map((message, index) => {
      const shift = (turn + 1 - turns) * 60_000
      const time = Object.fromEntries(Object.entries(message.time).map(([key, at]) => [key, at + shift]))
      return { ...message, id: `msg_${String(turn).padStart(6, "0")}${index}`, time }
    }),
  ).flat()
  const id = `${sample}long`
  await server.api("POST", "/api/experimental/session/import", { info: { ...data.info, id }, messages })
  return { id, characters: textLength(messages) }
}
