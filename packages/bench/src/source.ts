/** A loopback server whose events come from the benchmark. It keeps the sessions itself, and passes other calls to a real one. */
import { once } from "node:events"
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"
import type { Tally } from "./timing.ts"
import type { Frame, Prompt, Recording, ToolTurn } from "./recording.ts"
import { StoredSessions } from "./stored.ts"

export interface Source extends AsyncDisposable {
  readonly url: string
  /** The session's next prompt. */
  prompt(sessionId: string): Promise<Prompt>
  /** Sends the frames in batches, each once the text of the one before has come out at the other end. */
  play(frames: ReadonlyArray<Frame>, text: Tally): Promise<void>
  /** Stores the turn, and sends its frames as fast as the subscriber takes them. */
  pour(sessionId: string, turn: ToolTurn): Promise<void>
}

/** The number of events in one write. */
const batchSize = 10

export async function startSource(upstream: string, recording: Recording): Promise<Source> {
  const stream = Promise.withResolvers<ServerResponse>()
  const sessions = new StoredSessions(recording.session)
  const prompts = new Map<string, (prompt: Prompt) => void>()

  const server = createServer((incoming: IncomingMessage, response: ServerResponse) => {
    const { url = "/", method, headers } = incoming
    const prompted = /^\/api\/session\/(\w+)\/prompt$/.exec(url)?.[1]
    const stored = sessions.answer(method, url)
    if (stored !== undefined) {
      response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(stored))
    } else if (url === "/api/event") {
      response.writeHead(200, { "content-type": "text/event-stream" })
      response.write(`data: ${JSON.stringify({ type: "server.connected", data: {} })}\n\n`)
      const heartbeat = setInterval(() => response.write(": heartbeat\n\n"), 15_000)
      response.once("close", () => clearInterval(heartbeat))
      stream.resolve(response)
    } else if (prompted !== undefined) {
      void json(incoming).then((body) => {
        response.writeHead(200, { "content-type": "application/json" }).end("{}")
        prompts.get(prompted)?.(body as Prompt)
      })
    } else {
      const forwarded = request(new URL(url, upstream), { method, headers }, (answer) =>
        answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers)),
      )
      incoming.pipe(forwarded.on("error", () => response.destroy()))
    }
  })
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening")

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    prompt: (sessionId) => new Promise((resolve) => prompts.set(sessionId, resolve)),
    async play(frames, text) {
      const response = await stream.promise
      let expected = text.count
      for (let start = 0; start < frames.length; start += batchSize) {
        const batch = frames.slice(start, start + batchSize)
        response.write(batch.map(({ json }) => `data: ${json}\n\n`).join(""))
        for (const { characters } of batch) expected += characters
        await text.reach(expected)
      }
    },
    async pour(sessionId, turn) {
      const response = await stream.promise
      sessions.store(sessionId, turn)
      for (const { json } of turn.frames) if (!response.write(`data: ${json}\n\n`)) await once(response, "drain")
    },
    async [Symbol.asyncDispose]() {
      server.close().closeAllConnections()
      await once(server, "close")
    },
  }
}
