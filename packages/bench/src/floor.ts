/** The floor: a bare HTTP client on a real server, with no agent between. */
import { type Log, type Sandbox, type ServerEvent, startServer } from "@acp-lifetime/e2e"
import { type Client, Tally } from "./client.ts"
import { messagesOf, textLength } from "./history.ts"

const terminal = /^session\.execution\.(succeeded|failed|interrupted)$/

export async function startFloor(sandbox: Sandbox): Promise<Client> {
  const server = await startServer(sandbox)
  const events: Log<ServerEvent> = await server.events()
  const text = new Tally()
  const running = new Map<unknown, () => void>()
  const at = new URLSearchParams({ "location[directory]": sandbox.project }).toString()

  // It matches no event, so it sees each until the stream ends.
  events
    .waitFor(({ type, data }) => {
      if (type === "session.text.delta") text.add(String(data.delta).length)
      else if (terminal.test(type)) running.get(data.sessionID)?.()
    })
    .catch(() => {})

  /** This route waits until the directory and its commands are loaded. After some seconds it asks to be called again. */
  const loaded = (): Promise<unknown> =>
    server.api("GET", `/api/agent?${at}`).catch((error: Error) => {
      if (!error.message.includes("did not finish activating")) throw error
      return loaded()
    })

  return {
    text,
    async newSession() {
      const [{ data }] = await Promise.all([
        server.api<{ data: { id: string } }>("POST", "/api/session", { location: { directory: sandbox.project } }),
        loaded(),
      ])
      return data.id
    },
    async prompt(sessionId, text) {
      const ended = new Promise<void>((resolve) => running.set(sessionId, resolve))
      await Promise.all([ended, server.api("POST", `/api/session/${sessionId}/prompt`, { text })])
    },
    cancel: (sessionId) => void server.api("POST", `/api/session/${sessionId}/interrupt`),
    load: async (sessionId) => text.add(textLength(await messagesOf(server, sessionId))),
    [Symbol.asyncDispose]: () => server.close(),
  }
}
