import { once } from "node:events"
import { Host, WebSocketServer } from "@acp-lifetime/host"
import { createWebSocketStream } from "@agentclientprotocol/sdk/experimental/ws-client"
import * as Acp from "@agentclientprotocol/sdk/unstable"
import { Effect, Layer, Redacted } from "effect"
import { expect, it } from "vitest"
import { WebSocket } from "ws"
import { isLoopback } from "@acp-lifetime/bridge/webSocket/loopback"
import { bearer, eventually, initializeOn, startStage, token } from "./support.ts"

it("serves the SDK's own WebSocket client", async () => {
  await using stage = await startStage()
  const stream = createWebSocketStream(stage.url(), { WebSocket, headers: { Authorization: `Bearer ${token}` } })
  const { stopReason } = await Acp.client().connectWith(stream, async (agent) => {
    await agent.request("initialize", { protocolVersion: 1 })
    const { sessionId } = await agent.request("session/new", { cwd: "/project", mcpServers: [] })
    return agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text: "Hello" }] })
  })
  expect(stopReason).toBe("end_turn")
  await expect.poll(stage.clients, eventually).toBe(0)
})

it("lets nobody in without the token, and serves nothing but its WebSocket", async () => {
  await using stage = await startStage()
  for (const client of [
    {},
    bearer("wrong"),
    bearer(`${token}x`),
    bearer(token.slice(1)),
    bearer(token.toUpperCase()),
  ]) {
    expect(await stage.open(client)).toBe(401)
  }
  expect(await stage.open({}, [], `${stage.url()}?token=${token}`)).toBe(401)
  expect(await stage.open(bearer(token), [], `${stage.url()}/other`)).toBe(404)
  expect((await fetch(stage.url().replace("ws", "http"), { method: "POST" })).status).toBe(426)
  expect(await stage.clients()).toBe(0)
  expect(await initializeOn(await stage.open({ headers: { authorization: `bearer  ${token}` } }))).toBe(1)
})

it("refuses a web page unless its origin is allowed, and takes an allowed one's token as a subprotocol", async () => {
  await using stage = await startStage({ origins: ["HTTPS://App.Example:443/"], failedLogins: 2 })
  for (const origin of ["https://other.example", "null", "http://app.example", "https://app.example:8443"]) {
    expect(await stage.open({ ...bearer(token), origin })).toBe(403)
    expect(await stage.open({ origin })).toBe(403)
  }
  const browser = { origin: "https://app.example" }
  const offer = (text: string) => ["acp", `bearer.${Buffer.from(text).toString("base64url")}`]
  expect(await stage.open(browser, offer("wrong"))).toBe(401)
  const socket = await stage.open(browser, offer(token))
  expect(socket).toMatchObject({ protocol: "acp" })
  expect(await initializeOn(socket)).toBe(1)
})

it.each([
  { kind: "a short token's holder too", own: token, locked: 429 },
  { kind: "never a long token's holder", own: "x".repeat(32), locked: 1 },
])("locks an address out for a minute after ten failed logins, and $kind", async ({ own, locked }) => {
  await using stage = await startStage({ token: Redacted.make(own) })
  for (let attempt = 0; attempt < 10; attempt++) expect(await stage.open(bearer("wrong"))).toBe(401)
  await stage.adjust("59 seconds")
  expect(await stage.open(bearer("wrong"))).toBe(429)
  expect(await initializeOn(await stage.open(bearer(own)))).toBe(locked)
  await stage.adjust("1 second")
  expect(await stage.open(bearer("wrong"))).toBe(401)
  expect(await initializeOn(await stage.open(bearer(own)))).toBe(1)
})

it("refuses a connection past the limit, and takes one again when another has gone", async () => {
  await using stage = await startStage({ connections: 2 })
  const [first] = [await stage.open(), await stage.open()]
  expect(await stage.open()).toBe(503)
  ;(first as WebSocket).close()
  await expect.poll(stage.clients, eventually).toBe(1)
  expect(await initializeOn(await stage.open())).toBe(1)
})

it("closes a connection for a frame that is too large, and goes on serving the others", async () => {
  await using stage = await startStage({ frameBytes: 1000 })
  const [greedy, other] = [(await stage.open()) as WebSocket, await stage.open()]
  greedy.send("x".repeat(1001))
  expect((await once(greedy, "close"))[0]).toBe(1009)
  expect(await initializeOn(other)).toBe(1)
})

it("drops a peer that does not answer a ping, and keeps one that does", async () => {
  await using stage = await startStage()
  const dead = (await stage.open({ ...bearer(token), autoPong: false })) as WebSocket
  const alive = (await stage.open()) as WebSocket
  await Promise.all([once(dead, "ping"), once(alive, "ping"), stage.adjust("15 seconds")])
  expect(await initializeOn(alive)).toBe(1)
  await Promise.all([once(dead, "close"), once(alive, "ping"), stage.adjust("15 seconds")])
  await expect.poll(stage.clients, eventually).toBe(1)
})

it("does not start with a token, origin, certificate or address that it cannot use", async () => {
  await using stage = await startStage()
  const reasonFor = (options: Partial<WebSocketServer.Options>) =>
    WebSocketServer.listen({ host: "127.0.0.1", port: 0, token: Redacted.make(token), ...options }).pipe(
      Effect.flip,
      Effect.map(({ reason }) => reason),
      Effect.scoped,
      Effect.provide(Layer.mock(Host.Host, {})),
      Effect.runPromise,
    )
  expect(await reasonFor({ token: Redacted.make("") })).toBe("token")
  expect(await reasonFor({ token: Redacted.make("clé") })).toBe("token")
  for (const origin of ["*", "null", "app.example", "localhost:5173", "https://*.example"]) {
    expect(await reasonFor({ origins: [origin] })).toBe("origin")
  }
  expect(await reasonFor({ host: "0.0.0.0" })).toBe("unencrypted")
  expect(await reasonFor({ tls: { cert: "no", key: Redacted.make("no") } })).toBe("tls")
  expect(await reasonFor({ port: Number(new URL(stage.url()).port) })).toBe("address")
})

it("takes only this machine's own names for loopback", () => {
  const own = ["localhost", "LOCALHOST", "127.0.0.1", "127.8.9.1", "::1", "[::1]"]
  const others = ["", "0.0.0.0", "::", "127.example", "localhost.example", "128.0.0.1"]
  expect([...own, ...others].filter(isLoopback)).toEqual(own)
})
