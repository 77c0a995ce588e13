/** A bridge to a server that is no host of ours works, or gives the editor an error. */
import { once } from "node:events"
import { createServer, type RequestListener, type Server } from "node:http"
import type { AddressInfo, Socket } from "node:net"
import { WebSocketClient } from "@acp-lifetime/host"
import { createNodeWebSocketUpgradeHandler } from "@agentclientprotocol/sdk/experimental/node"
import { AcpServer } from "@agentclientprotocol/sdk/experimental/server"
import * as Acp from "@agentclientprotocol/sdk/unstable"
import { expect, it, onTestFinished } from "vitest"
import { type ServerOptions, type WebSocket, WebSocketServer } from "ws"
import { Latch } from "../../e2e/src/latch.ts"
import { bridged, token } from "./support.ts"

async function editorOn(server: Server, answerMillis?: number) {
  const sockets: Array<Socket> = []
  await once(server.on("connection", (socket) => sockets.push(socket)).listen(0, "127.0.0.1"), "listening")
  const url = `ws://127.0.0.1:${(server.address() as AddressInfo).port}/acp`
  const editor = bridged(WebSocketClient.connect({ url, token, answerMillis }))
  const cut = () => sockets.forEach((socket) => socket.destroy())
  onTestFinished(async () => {
    await editor.close()
    cut()
    server.close()
  })
  return { editor, cut }
}

const choosesNone: ServerOptions = { handleProtocols: () => false }
const choosesLast: ServerOptions = { handleProtocols: (offered) => [...offered].at(-1)! }

it.each([
  ["the first subprotocol", {}],
  ["no subprotocol", choosesNone],
])("works with the SDK's server, which chooses %s, and repeats no prompt after a cut", async (_, options) => {
  const prompts: Array<unknown> = []
  const held = new Latch()
  const agent = Acp.agent()
    .onRequest("initialize", () => ({ protocolVersion: 1 }))
    .onRequest("session/new", () => ({ sessionId: "s" }))
    .onRequest("session/resume", () => ({}))
    .onRequest("session/prompt", async ({ params }) => {
      if (prompts.push(Object(params.prompt[0]).text) === 2) await held.wait()
      return { stopReason: "end_turn" }
    })
  const webSockets = new WebSocketServer({ noServer: true, ...options })
  const upgrade = createNodeWebSocketUpgradeHandler(new AcpServer({ agent }), webSockets)
  const { editor, cut } = await editorOn(createServer().on("upgrade", upgrade))
  await editor.initialize()
  await editor.newSession()
  expect(await editor.prompt("s", "One")).toEqual({ stopReason: "end_turn" })

  const second = editor.prompt("s", "Two")
  await held.reached
  cut()
  await expect(second).rejects.toThrow(/The connection to .* has closed/)
  await editor.prompt("s", "Three")
  expect(prompts).toEqual(["One", "Two", "Three"])
})

const http = (listener: RequestListener) => () => createServer(listener)
const webSocket =
  (onSocket: (socket: WebSocket) => void, options: ServerOptions = {}) =>
  () => {
    const server = createServer()
    new WebSocketServer({ server, ...options }).on("connection", onSocket)
    return server
  }

it.each([
  ["never answers the upgrade", http(() => {})],
  ["accepts and stays silent", webSocket(() => {})],
  ["chooses the link's subprotocol and stays silent", webSocket(() => {}, choosesLast)],
  ["answers with other text", webSocket((socket) => socket.on("message", () => socket.send("Hello")))],
])("gives up on a server that %s", async (_, server) => {
  const { editor } = await editorOn(server(), 200)
  await expect(editor.initialize()).rejects.toThrow(/The server at .* in 0\.2 s\. Check the address/)
})

it.each([
  ["speaks plain HTTP", http((_, response) => response.end("Hello")), /HTTP 200/],
  ["hangs up at the first message", webSocket((socket) => socket.on("message", () => socket.close(1003))), /code 1003/],
  ["chooses the link's subprotocol and hangs up", webSocket((socket) => socket.close(1003), choosesLast), /code 1003/],
])("names the fault of a server that %s", async (_, server, cause) => {
  const { editor } = await editorOn(server())
  await expect(editor.initialize()).rejects.toThrow(cause)
})
