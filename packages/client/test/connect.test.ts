import { once } from "node:events"
import { join } from "node:path"
import { SessionRpc } from "@acp-lifetime/host"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { rolldown } from "rolldown"
import { expect, it } from "vitest"
import { WebSocket } from "ws"
import * as browser from "../src/browser.ts"
import { connect } from "../src/index.ts"
import { directory, listen, messagesOf, run, startHost, token, watchUntil } from "./support.ts"

it("rides out a cut in the middle of a reply", async () => {
  const host = await startHost()
  const session = await (await host.join()).create({ directory })
  const gate = ScriptedBackend.gate()
  await run(host.backend.reply(["Before", gate.wait, " and after"]))
  const result = session.prompt("Hi")
  let isCut = false
  const transcript = await watchUntil(session, (soFar) => {
    if (!isCut && messagesOf(soFar).join() === "Before") {
      isCut = true
      host.cut()
      void run(gate.open)
    }
    return soFar.turns[0]?.outcome
  })
  expect(messagesOf(transcript)).toEqual(["Before and after"])
  expect(await result).toMatchObject({ outcome: { _tag: "Completed" }, reply: "Before and after" })
  expect(await run(host.backend.requests)).toHaveLength(1)
})

it("runs no call twice whose answer was lost, and loses none that was made during the cut", async () => {
  const host = await startHost()
  const client = await host.join()
  const session = await client.create({ directory })
  host.loseAnswers()
  const [created, first] = [client.create({ directory }), session.prompt("One")]
  await run(host.backend.called("create", 2))
  await run(host.backend.emitted("CycleEnded"))
  host.cut()
  await Promise.all([created, first, session.prompt("Two")])
  expect(await host.count("create")).toBe(2)
  expect(await host.count("admit")).toBe(2)
})

it("keeps a run going through a cut", async () => {
  const host = await startHost()
  const rounds: Array<number> = []
  const until = ({ round }: { round: number }) => (rounds.push(round), host.cut(), round === 2)
  expect(await (await host.join()).run({ directory, prompt: "Go", until })).toMatchObject({ outcome: "done" })
  expect(rounds).toEqual([1, 2])
  expect(await host.count("admit")).toBe(2)
})

it("repeats no call on a host that has restarted, and goes on with new ones", async () => {
  const http = await listen()
  const first = await startHost({}, http)
  const client = await first.join()
  http.loseAnswers()
  const lost = client.create({ directory }).catch((error: unknown) => error)
  await run(first.backend.called("create"))
  await first.embedded.close()
  const second = await startHost({}, http)
  expect(await lost).toMatchObject({ reason: "uncertain" })
  expect(await second.count("create")).toBe(0)
  expect(await client.list()).toEqual([])
})

it("gives up on a host that stays away", async () => {
  const host = await startHost()
  const client = await host.join({ reconnectMillis: 1 })
  await host.embedded.close()
  await expect(client.list()).rejects.toThrow(/has been lost/)
})

it("refuses a call that the host would not read, and says why a token could not be had", async () => {
  const host = await startHost()
  const session = await (await host.join()).create({ directory })
  await expect(session.prompt("x".repeat(2.1 * SessionRpc.callBytes))).rejects.toMatchObject({ reason: "too-large" })
  await expect(host.join({ token: () => Promise.reject(new Error("Signed out")) })).rejects.toThrow("Signed out")
})

it("asks the host's check for each socket, and leaves the rest of the server alone", async () => {
  let isSignedIn = true
  const host = await startHost({ authorize: async (client) => isSignedIn && client.token === token })
  await expect(host.join({ token: "wrong" })).rejects.toMatchObject({ reason: "unauthorized" })
  const client = await host.join({ token: async () => token })
  isSignedIn = false
  host.cut()
  await expect(client.list()).rejects.toMatchObject({ reason: "unauthorized" })
  expect(await (await fetch(host.url.replace("ws", "http"))).text()).toBe("the app's own page")
})

it("turns away a page whose origin is not listed", async () => {
  const { url } = await startHost({ authorize: () => true, origins: ["HTTPS://App.example.com/"] })
  const open = (origin: string) => new WebSocket(url, [SessionRpc.protocol], { origin })
  expect((await once(open("https://other.example.com"), "close"))[0]).toBe(SessionRpc.notAdmittedCode)
  const page = open("https://app.example.com")
  await once(page, "open")
  page.send(JSON.stringify({ _tag: "Ping" }))
  expect(String((await once(page, "message"))[0])).toContain("Pong")
})

it("says what is wrong with an address", async () => {
  await expect(connect("localhost:8080")).rejects.toThrow(/must begin with ws/)
  const { url } = await startHost()
  await expect(connect(`${url}/other`)).rejects.toThrow(/No host answers at/)
})

it("works on the standard WebSocket, from a bundle that reaches nothing of Node", async () => {
  const { url } = await startHost()
  await using client = await browser.connect(` ${url.replace("ws", "http")} `, { token })
  expect((await (await client.create({ directory })).prompt("Hi")).reply).toBe("ok")

  async function outsideImportsOf(file: string) {
    const found = new Set<string>()
    const external = (id: string) => /^(effect\/|node:|ws$|cross-spawn$)/.test(id) && Boolean(found.add(id))
    await using bundle = await rolldown({ input: join(import.meta.dirname, "..", "src", file), external })
    await bundle.generate()
    return [...found].filter((id) => !id.startsWith("effect/"))
  }
  expect(await outsideImportsOf("browser.ts")).toEqual([])
  expect(await outsideImportsOf("index.ts")).toContain("node:path")
})
