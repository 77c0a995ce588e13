/** The sessions of the replay source. A real server would need minutes to store 400 MB of output. */
import type { Stored } from "./longSession.ts"
import type { Recording, ToolTurn } from "./recording.ts"

const noPage = { data: [], cursor: {} }

export class StoredSessions {
  readonly #pattern: Recording["session"]
  readonly #turns = new Map<string, Pick<ToolTurn, "messages" | "time">>()
  #count = 0

  constructor(pattern: Recording["session"]) {
    this.#pattern = pattern
  }

  store(sessionId: string, { messages, time }: ToolTurn): void {
    this.#turns.set(sessionId, { messages, time })
  }

  /** The body that OpenCode would answer with, or `undefined` for a route that only the real server knows. */
  answer(method: string | undefined, url: string): object | undefined {
    const { pathname, searchParams } = new URL(url, "http://source")
    const [, , resource, id, part, item] = pathname.split("/")
    if (resource === "location") return {}
    if (resource !== "session") return undefined
    if (id === undefined)
      return method === "POST" ? this.#session(`ses_${String(++this.#count).padStart(26, "0")}`) : noPage
    if (method !== "GET") return undefined
    if (id === "active") return { data: {} }
    if (part === undefined) return this.#session(id)
    if (part !== "message") return { data: [] }
    const messages = this.#turns.get(id)?.messages ?? []
    return item === undefined ? pageOf(messages, searchParams) : { data: messages.find(({ id }) => id === item) }
  }

  #session(id: string): object {
    return { data: { ...this.#pattern, id, time: { ...this.#pattern.time, ...this.#turns.get(id)?.time } } }
  }
}

function pageOf(messages: ReadonlyArray<Stored>, query: URLSearchParams): object {
  const start = Number(query.get("cursor"))
  const end = start + Number(query.get("limit"))
  return { data: messages.slice(start, end), cursor: { next: String(end) } }
}
