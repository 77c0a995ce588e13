import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo, Socket } from "node:net"
import { Lifetime } from "@acp-lifetime/core"
import type { SessionServer } from "@acp-lifetime/host"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Unattended } from "@acp-lifetime/unattended"
import { Context, Effect, Layer } from "effect"
import { onTestFinished } from "vitest"
import { type ConnectOptions, connect, type Session, type Transcript } from "../src/index.ts"
import { embedServices } from "../src/internal/embed.ts"

export const directory = "/project"
export const token = "a tökén, with spaces"
export const run = Effect.runPromise

/** An HTTP server on loopback, whose sockets the test can cut. */
export async function listen() {
  const server = createServer((_, response) => response.end("the app's own page"))
  const sockets = new Set<Socket>()
  server.on("connection", (socket) => sockets.add(socket))
  await once(server.listen(0, "127.0.0.1"), "listening")
  const cut = () => sockets.forEach((socket) => socket.destroy())
  onTestFinished(() => {
    server.close()
    cut()
  })
  /** From now on, all that the host writes to the present sockets is lost. */
  const loseAnswers = () => sockets.forEach((socket) => socket.cork())
  return { server, cut, loseAnswers, url: `ws://127.0.0.1:${(server.address() as AddressInfo).port}/sessions` }
}

/** A host on the scripted backend. It has the default `WhenUnattended`, so a lost attachment would end a turn. */
export async function startHost(serve: Partial<SessionServer.Options> = {}, http?: Awaited<ReturnType<typeof listen>>) {
  const { server, ...rest } = http ?? (await listen())
  let backend!: ScriptedBackend.ScriptedBackend["Service"]
  const services = Unattended.layer().pipe(
    Layer.provideMerge(Lifetime.layer),
    Layer.provideMerge(ScriptedBackend.layer()),
    Layer.tap((context) => Effect.sync(() => (backend = Context.get(context, ScriptedBackend.ScriptedBackend)))),
  )
  const embedded = await embedServices(services, { server, authorize: (client) => client.token === token, ...serve })
  onTestFinished(embedded.close)
  async function join(options: ConnectOptions = {}) {
    const client = await connect(rest.url, { token, ...options })
    onTestFinished(client.close)
    return client
  }
  const count = async (method: ScriptedBackend.Method) =>
    (await run(backend.calls)).filter((call) => call.method === method).length
  return { ...rest, backend, embedded, join, count }
}

export async function watchUntil(session: Session, isReached: (transcript: Transcript) => unknown) {
  for await (const transcript of session.watch()) if (isReached(transcript)) return transcript
  throw new Error("The watch ended first.")
}

export const messagesOf = ({ turns }: Transcript) =>
  turns.flatMap(({ items }) => items.flatMap((item) => (item._tag === "Message" ? item.text : [])))

export const guardedTool = ScriptedBackend.tool("shell", {
  permission: { action: "shell", resources: ["rm -r build"] },
})
