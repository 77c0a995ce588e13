import { once } from "node:events"
import { copyFileSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs"
import { type IncomingMessage, request } from "node:http"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { text } from "node:stream/consumers"
import { Lifetime } from "@acp-lifetime/core"
import { Pairings, SessionRpc, WebServer } from "@acp-lifetime/host"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Effect, Layer, ManagedRuntime, Scope } from "effect"
import { TestClock } from "effect/testing"
import { expect, it, onTestFinished } from "vitest"
import { WebSocket } from "ws"

type Headers = Record<string, string>

async function start(options: Partial<WebServer.Options> = {}) {
  const folder = mkdtempSync(join(tmpdir(), "web-"))
  for (const name of ["index.html", "page.js", "page.css", "icon.svg"]) writeFileSync(join(folder, name), name)
  const file = join(folder, "state", "browsers.json")
  const pairings = Pairings.make(file)
  const runtime = ManagedRuntime.make(
    Lifetime.layer.pipe(Layer.provideMerge(ScriptedBackend.layer()), Layer.provideMerge(TestClock.layer())),
  )
  onTestFinished(() => runtime.dispose().then(() => rmSync(folder, { recursive: true })))
  const run = runtime.runPromise
  const listening = WebServer.listen({ host: "127.0.0.1", port: 0, pairings, files: folder, ...options })
  const server = await run(Scope.provide(listening, runtime.scope))
  const address = `127.0.0.1:${server.port}`

  async function send(method: string, path: string, headers: Headers = {}) {
    const sent = request(`http://${address}`, { method, path, headers, agent: false }).end()
    const [response] = (await once(sent, "response")) as [IncomingMessage]
    return { status: response.statusCode, headers: response.headers, body: await text(response) }
  }
  const invite = async () => (await run(server.link)).split("#pair=")[1]!
  const pair = (secret: string, headers?: Headers) =>
    send("POST", "/pair", { authorization: `Bearer ${secret}`, ...headers })

  /** Gives the socket once the host has answered a call on it, or else the code with which it was closed. */
  function open(credential: string, headers?: Headers): Promise<WebSocket | number> {
    const socket = new WebSocket(`ws://${address}/sessions`, [SessionRpc.protocol], {
      headers: { authorization: `Bearer ${credential}`, ...headers },
    })
    socket.on("open", () => socket.send('{"_tag":"Ping"}'))
    return new Promise((resolve) => socket.on("message", () => resolve(socket)).on("close", resolve))
  }
  return { server, file, pairings, run, send, invite, pair, open }
}

it("pairs one browser with a link, for five minutes", async () => {
  const { run, invite, pair, open } = await start()
  const [first, second] = [await invite(), await invite()]
  expect(await open(first)).toBe(SessionRpc.notAdmittedCode)
  await run(TestClock.adjust("299 seconds"))
  const answers = await Promise.all([pair(first), pair(first)])
  expect(answers.filter(({ status }) => status === 200)).toHaveLength(1)
  expect(await open(answers.find(({ status }) => status === 200)!.body)).toBeInstanceOf(WebSocket)
  await run(TestClock.adjust("1 second"))
  expect(await pair(second)).toMatchObject({ status: 401 })
  expect(await open("")).toBe(SessionRpc.notAdmittedCode)
})

it("stores only a digest, in a private file, and lists a browser that pairs again once", async () => {
  const { run, file, pairings, invite, pair, open } = await start()
  const userAgent = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) Version/18.0 Mobile Safari/604.1"
  const { body: credential, headers } = await pair(await invite(), { "user-agent": userAgent })
  expect(headers["set-cookie"]).toBeUndefined()
  expect((await pair(await invite(), { "acp-lifetime-credential": credential })).body).toBe(credential)
  expect(await run(pairings.list)).toMatchObject([{ name: "Safari on iPhone" }])
  expect(readFileSync(file, "utf8")).not.toContain(credential)
  expect(statSync(file).mode & 0o777).toBe(0o600)
  expect(await open(JSON.parse(readFileSync(file, "utf8")).browsers[0].digest)).toBe(SessionRpc.notAdmittedCode)

  copyFileSync(join(import.meta.dirname, "fixtures", "browsers-v1.json"), file)
  expect(await run(pairings.list)).toEqual([{ id: "0a1b2c3d", name: "Safari on iPhone", pairedAt: 1798761600000 }])
  expect(await open("the-fixture-credential")).toBeInstanceOf(WebSocket)
})

it("cuts a revoked browser's sockets, and no other's", async () => {
  const { run, pairings, invite, pair, open } = await start()
  const [lost, kept] = [(await pair(await invite())).body, (await pair(await invite())).body]
  const [lostSocket, keptSocket] = [(await open(lost)) as WebSocket, (await open(kept)) as WebSocket]
  const [first] = await run(pairings.list)
  await Promise.all([once(lostSocket, "close"), run(pairings.revoke(first!.id))])
  expect(await open(lost)).toBe(SessionRpc.notAdmittedCode)
  keptSocket.send('{"_tag":"Ping"}')
  await once(keptSocket, "message")
  const unused = await invite()
  await Promise.all([once(keptSocket, "close"), run(pairings.revokeAll)])
  expect(await pair(unused)).toMatchObject({ status: 401 })
})

it("checks Origin and Host, and serves no other file", async () => {
  const { server, send, invite, pair, open } = await start({ publicUrl: " HTTPS://Agents.Example.com:443/ " })
  expect(server.url).toBe("https://agents.example.com/")
  const secret = await invite()
  const foreign: Array<Headers> = [
    { origin: "http://127.0.0.1:1" },
    { origin: "null" },
    { host: `rebound.example:${server.port}` },
  ]
  for (const headers of foreign) {
    expect(await pair(secret, headers)).toMatchObject({ status: 403, body: expect.stringContaining("public URL") })
  }
  const proxied = { origin: "https://agents.example.com", host: "agents.example.com:443" }
  const credential = (await pair(secret, proxied)).body
  for (const headers of foreign) expect(await open(credential, headers)).toBe(SessionRpc.notAdmittedCode)
  expect(await open(credential, proxied)).toBeInstanceOf(WebSocket)

  const page = await send("GET", "/")
  expect(page.body).toBe("index.html")
  expect(page.headers["content-security-policy"]).toMatch(/^default-src 'none';.*frame-ancestors 'none'/)
  expect(await send("GET", "/", { "if-none-match": page.headers.etag! })).toMatchObject({ status: 304 })
  for (const path of ["/state/browsers.json", "/../page.js", "/pair"]) {
    expect(await send("GET", path)).toMatchObject({ status: 404 })
  }
})

it("limits failed logins, which lock no owner of a link out", async () => {
  const { run, invite, pair, open } = await start({ failedLogins: 2 })
  await pair("wrong", { origin: "https://other.example" })
  await open("wrong")
  expect([(await pair("wrong")).status, (await pair("wrong")).status]).toEqual([401, 429])
  expect(await pair(await invite())).toMatchObject({ status: 200 })
  await run(TestClock.adjust("1 minute"))
  expect(await pair("wrong")).toMatchObject({ status: 401 })
})

it.each([
  [{ host: "0.0.0.0" }, "unencrypted"],
  [{ publicUrl: "http://agents.example.com" }, "unencrypted"],
  [{ publicUrl: "https://example.com/agents" }, "origin"],
  [{ publicUrl: "ftp://example.com" }, "origin"],
  [{ files: join(import.meta.dirname, "fixtures") }, "files"],
])("refuses to start with %j", async (options, reason) => {
  await expect(start(options)).rejects.toMatchObject({ reason })
})

it("names a damaged file, and replaces it when all are revoked", async () => {
  const { run, file, pairings, invite, pair } = await start()
  await pair(await invite())
  writeFileSync(file, "{")
  expect((await run(Effect.flip(pairings.list))).message).toContain(file)
  await run(pairings.revokeAll)
  expect(await run(pairings.list)).toEqual([])
})
