import { Lifetime, Sessions } from "@acp-lifetime/core"
import { Inbox } from "@acp-lifetime/host"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Unattended } from "@acp-lifetime/unattended"
import { Context, Effect, Layer, Stream } from "effect"
import { expect, it, onTestFinished } from "vitest"
import { type Client, connect, type ConnectOptions, type Entry } from "../src/index.ts"
import { embedServices } from "../src/internal/embed.ts"
import { directory, guardedTool, listen, run, watchUntil } from "./support.ts"

async function startHost() {
  const { server, url, cut } = await listen()
  const told: Array<string> = []
  let backend!: ScriptedBackend.ScriptedBackend["Service"]
  const listener = Inbox.Inbox.use(({ notices }) =>
    Stream.runForEach(notices, ({ event, title }) => Effect.sync(() => told.push(`${title}: ${event}`))),
  )
  const services = Layer.effectDiscard(Effect.forkScoped(listener, { startImmediately: true })).pipe(
    Layer.provideMerge(Inbox.layer()),
    Layer.provideMerge(Unattended.layer()),
    Layer.provideMerge(Lifetime.layer),
    Layer.provideMerge([ScriptedBackend.layer(), Layer.succeed(Sessions.WhenUnattended, "continue")]),
    Layer.tap((context) => Effect.sync(() => (backend = Context.get(context, ScriptedBackend.ScriptedBackend)))),
  )
  const embedded = await embedServices(services, { server, authorize: () => true })
  onTestFinished(embedded.close)
  async function join(options?: ConnectOptions) {
    const client = await connect(url, options)
    onTestFinished(client.close)
    return client
  }
  return { backend, told, join, cut, embedded }
}

async function listUntil(client: Client, isReached: (entry: Entry) => boolean) {
  for await (const entries of client.watch()) if (entries.some(isReached)) return entries
  throw new Error("The watch ended first.")
}

it("a watch of the list goes on across a cut, and ends with its signal", async () => {
  const { join, cut, embedded } = await startHost()
  const ending = new AbortController()
  const lists = (await join()).watch({ signal: ending.signal })[Symbol.asyncIterator]()
  expect((await lists.next()).value).toEqual([])
  cut()
  const { sessionId } = await embedded.run({ directory, prompt: "Hello" })
  let entries: ReadonlyArray<Entry> = []
  while (!entries[0]?.outcome) entries = (await lists.next()).value
  expect(entries).toMatchObject([{ id: sessionId, sessionId, title: "Hello", outcome: "done" }])
  ending.abort()
  while (!(await lists.next()).done);
})

it("a client follows its work, but not once its socket is gone, nor if it says that it does not", async () => {
  const { backend, told, join, cut, embedded } = await startHost()
  const terminal = await join({ reconnectMillis: 0 })
  await terminal.run({ directory, prompt: "Followed" })

  const page = await join({ isFollowing: false })
  const shown = await page.create({ directory })
  const hasEnded = watchUntil(shown, ({ turns }) => turns[1]?.outcome)
  await shown.prompt("On a page")
  await expect.poll(() => told, { timeout: 10_000 }).toEqual(["On a page: done"])
  await shown.prompt("Again")
  await hasEnded

  await run(backend.reply(guardedTool))
  await (await terminal.create({ directory })).submit("Cut off")
  await listUntil(embedded, ({ state }) => state === "waiting")
  expect(told).not.toContain("Cut off: waiting")
  cut()
  await expect.poll(() => told, { timeout: 10_000 }).toEqual(["On a page: done", "On a page: done", "Cut off: waiting"])
})
