/** A long stored session, made by importing many copies of a few real turns. */
import { type OpenCodeServer, type Reply, type Sandbox, type ScriptedModel, startServer } from "@acp-lifetime/e2e"
import { prose } from "./prose.ts"

export interface Stored {
  readonly id: string
  readonly type: string
  readonly time: Readonly<Record<string, number>>
  readonly content?: ReadonlyArray<{ readonly type: string; readonly text?: string; readonly state?: object }>
}

export interface LongSession {
  readonly id: string
  readonly turns: number
  /** Of agent text. */
  readonly characters: number
}

const textLength = (messages: ReadonlyArray<Stored>): number =>
  messages
    .flatMap(({ content = [] }) => content)
    .reduce((sum, { type, text = "" }) => sum + (type === "text" ? text.length : 0), 0)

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

/** Runs these turns in a new session, and returns the session's id. */
async function runTurns(
  server: OpenCodeServer,
  sandbox: Sandbox,
  model: ScriptedModel,
  turns: ReadonlyArray<ReadonlyArray<Reply>>,
): Promise<string> {
  const location = { directory: sandbox.project }
  const { data } = await server.api<{ data: { id: string } }>("POST", "/api/session", { location })
  for (const replies of turns) {
    await server.api("POST", `/api/session/${data.id}/prompt`, { text: model.script(replies).marker })
    await server.api("POST", `/api/experimental/session/${data.id}/wait`)
  }
  return data.id
}

/** Runs a turn with one shell call and a reply in a new session, and returns the session's id. */
export const sampleTurn = (server: OpenCodeServer, sandbox: Sandbox, model: ScriptedModel): Promise<string> =>
  runTurns(server, sandbox, model, [
    [{ tool: "shell", input: { command: "echo output" } }, "A short reply. ".repeat(10)],
  ])

/** The last words of the turn with this index, by which a reader is seen to have got that turn. */
export const endOfTurn = (index: number): string => `That was turn ${index + 1}.`

const placeholder = "<the reply>"
const path = "notes/größe.md"

const variedTurns: ReadonlyArray<ReadonlyArray<Reply>> = [
  [{ tool: "write", input: { path, content: `${prose(1, 1500)}\nLimit: 10\n${prose(2, 500)}\n` } }, placeholder],
  [[{ reasoning: prose(3, 400) }, placeholder]],
  [
    { tool: "read", input: { path } },
    { tool: "edit", input: { path, oldString: "Limit: 10", newString: "Limit: 20 — 上限" } },
    placeholder,
  ],
  [{ tool: "shell", input: { command: "seq 1 60; echo 'déjà vu'" } }, placeholder],
  [
    [
      { tool: "shell", input: { command: "ls no-such-file" } },
      { tool: "read", input: { path } },
    ],
    placeholder,
  ],
]

/** Imports a session with this many turns into the sandbox's OpenCode. */
export type Importer = (turns: number) => Promise<LongSession>

/** Runs the varied turns. Each copy of one gets ids and a reply of its own. */
export async function importerOn(server: OpenCodeServer, sandbox: Sandbox, model: ScriptedModel): Promise<Importer> {
  const sample = await runTurns(server, sandbox, model, variedTurns)
  const exported = `/api/experimental/session/${sample}/export`
  const { data } = await server.api<{ data: { info: object; messages: Array<Stored> } }>("GET", exported)
  const starts = data.messages.flatMap(({ type }, index) => (type === "user" ? [index] : []))
  const patterns = starts.map((start, index) => JSON.stringify(data.messages.slice(start, starts[index + 1])))
  if (patterns.filter((each) => each.includes(placeholder)).length !== variedTurns.length) {
    throw new Error("A sample turn did not reach its reply.")
  }
  let imported = 0

  return async (turns) => {
    const serial = String(imported++).padStart(5, "0")
    const messages = Array.from({ length: turns }, (_, turn) => {
      const reply = `${prose(turn, 100 + ((turn * 137) % 700))}\n\n${endOfTurn(turn)}`
      const copy = (patterns[turn % patterns.length] ?? "")
        .replaceAll(placeholder, () => JSON.stringify(reply).slice(1, -1))
        .replaceAll('"call_', `"call_${turn}_`)
      return (JSON.parse(copy) as Array<Stored>).map((message, index) => {
        const shift = (turn - turns) * 60_000
        const time = Object.fromEntries(Object.entries(message.time).map(([key, at]) => [key, at + shift]))
        return { ...message, id: `msg_${serial}${String(turn).padStart(6, "0")}${index}`, time }
      })
    }).flat()
    const id = `${sample.slice(0, -serial.length)}${serial}`
    await server.api("POST", "/api/experimental/session/import", { info: { ...data.info, id }, messages })
    return { id, turns, characters: textLength(messages) }
  }
}

/** A model with so large a context that a long session is no reason to compact. */
export const roomyModels = { m: { limit: { context: 10_000_000, output: 8000 } } }

export async function storeLongSession(sandbox: Sandbox, model: ScriptedModel, turns: number): Promise<LongSession> {
  await using server = await startServer(sandbox)
  return await (
    await importerOn(server, sandbox, model)
  )(turns)
}
