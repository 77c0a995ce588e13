/** The hosts of 0.1.0 after an upgrade. A stand-in speaks that release's protocol on its socket, beside a journal in its format. */
import { once } from "node:events"
import { mkdirSync, readdirSync, writeFileSync } from "node:fs"
import { createServer } from "node:net"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { expect, it, onTestFinished } from "vitest"
import { startWorld, type World } from "../wrap/support.ts"

const sessionId = "earlier-session"

async function startEarlierHost(world: World, state: string, clients: number) {
  const directory = join(world.root, "state", "background-0123456789ab")
  mkdirSync(join(directory, "journal"), { recursive: true })
  const record = join(directory, "journal", `acp-lifetime%2ejournal%2eturns%2e${sessionId}.json`)
  writeFileSync(record, JSON.stringify({ version: 1, queue: [], ended: [], stopIsUnconfirmed: false }))
  const session = { sessionId, directory: world.project, state, waitingFor: [], queue: [], clients }
  function answer({ _tag, force }: { readonly _tag: string; readonly force?: boolean }): object {
    if (_tag === "Status") return { _tag, pid: 4242, version: "0.1.0", clients, sessions: [session] }
    if (_tag === "Stop") return ((session.state = "idle"), { _tag: "Stopped" })
    if (session.state !== "idle" && !force) return { _tag: "Refused", message: `Work is running in ${sessionId}.` }
    server.close()
    return { _tag: "Exiting" }
  }
  const server = createServer((socket) =>
    createInterface({ input: socket }).once("line", (line) =>
      socket.end(`${JSON.stringify(answer(JSON.parse(line)))}\n`),
    ),
  )
  await once(server.listen(join(directory, "host-1.sock")), "listening")
  onTestFinished(() => void server.close())
  return { directory, isRunning: () => server.listening, journal: () => readdirSync(join(directory, "journal")) }
}

it("leaves one that is at work alone, names it as the owner, reaches it, and moves its journal once it has gone", async () => {
  const world = await startWorld()
  const earlier = await startEarlierHost(world, "running", 0)
  const { editor, id } = await world.open([])
  await world.turn(editor, id, "Hello")
  await expect(editor.loadSession(sessionId)).rejects.toThrow(/earlier version \(process 4242\)/)
  expect([earlier.isRunning(), earlier.journal().length]).toEqual([true, 1])
  expect(JSON.parse((await world.command("ps", "--json")).stdout)).toContainEqual(
    expect.objectContaining({ sessionId, state: "running" }),
  )

  expect(await world.command("shutdown")).toMatchObject({ code: 1, stderr: expect.stringContaining(sessionId) })
  expect((await world.command("stop", "earlier")).stdout).toBe(`Stopped ${sessionId}.\n`)
  expect(await world.command("shutdown")).toMatchObject({ code: 0 })
  await world.open([])
  expect([earlier.isRunning(), earlier.journal()]).toEqual([false, []])
})

it.each([
  ["ends one that is unused", 0],
  ["keeps one that has an editor", 1],
])("%s", async (_, clients) => {
  const world = await startWorld()
  const earlier = await startEarlierHost(world, "idle", clients)
  await world.open([])
  expect([earlier.isRunning(), earlier.journal().length]).toEqual([clients > 0, clients])
})

it("holds a session to the cap that one with an editor still keeps", async () => {
  const world = await startWorld()
  const { editor: first, id } = await world.open()
  await world.turn(first, id, "Hello")
  await first.close()
  const earlier = await startEarlierHost(world, "idle", 1)
  const budget = { version: 2, caps: [{ cap: { unit: "milliseconds", value: 60_000 }, spent: 60_000 }] }
  writeFileSync(
    join(earlier.directory, "journal", `acp-lifetime%2ejournal%2ebudget%2e${id}.json`),
    JSON.stringify(budget),
  )

  const editor = world.editor([])
  await editor.initialize()
  await editor.loadSession(id)
  await editor.prompt(id, "/budget")
  expect(editor.text(id)).toContain("used up")
  expect([earlier.isRunning(), earlier.journal().length]).toEqual([true, 2])
})
