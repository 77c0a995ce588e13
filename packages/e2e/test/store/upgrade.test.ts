/** A state directory that release 3759213 has written, which `writeFirstRelease.ts` has saved. */
import { once } from "node:events"
import * as fs from "node:fs"
import { createServer } from "node:net"
import { dirname, join } from "node:path"
import { Effect, Layer } from "effect"
import { KeyValueStore } from "effect/persistence"
import { expect, it, onTestFinished } from "vitest"
import * as Journal from "../../../core/src/Journal.ts"
import * as FileStore from "../../../host/src/FileStore.ts"
import * as StoreMigration from "../../../host/src/StoreMigration.ts"
import type { Editor } from "../../src/index.ts"
import * as OnOpenCode from "../host/support.ts"
import { startWorld, type World } from "../wrap/support.ts"
import firstRelease from "./first-release.json" with { type: "json" }

const files: Readonly<Record<string, string>> = firstRelease
const wrappedHost = Object.keys(files)
  .find((path) => path.startsWith("background-"))!
  .split("/")[0]!

/** The journals' records, each with its host's folder. */
const records = Object.entries(files).flatMap(([path, text]) => {
  const [, host, name, id] =
    /^(.*)\/journal\/acp-lifetime\.journal\.([^.]+)\.(.*)\.json$/.exec(decodeURIComponent(path)) ?? []
  return host && name && id ? [{ path, host, name, id, record: JSON.parse(text) as unknown }] : []
})

/** Loops are made due a day from now, as they were when the files were written. */
const dueTomorrow = (text: string): string => text.replace(/"nextAt":[\d.]+/, `"nextAt":${Date.now() + 86_400_000}`)

function restore({ root, project }: World, isWanted: (path: string) => boolean = () => true): string {
  const state = join(root, "state")
  for (const [path, text] of Object.entries(files).filter(([path]) => isWanted(path))) {
    fs.mkdirSync(dirname(join(state, path)), { recursive: true })
    fs.writeFileSync(join(state, path), dueTomorrow(text.replaceAll("/ROOT/project", project)))
  }
  return state
}

const read = (state: string, id: string, name: string): Promise<unknown> =>
  Journal.Journal.use((journal) => journal.read(id, name)).pipe(
    Effect.provide(Layer.provide(Journal.layer, FileStore.layer(join(state, "store")))),
    Effect.runPromise,
  )

const migrate = (state: string, host: string): Promise<void> =>
  Effect.runPromise(StoreMigration.journal(join(state, host, "journal"), join(state, "store")))

const withoutTimes = (record: unknown): string => JSON.stringify(record).replace(/"nextAt":[\d.]+/, "")

async function load(world: World, id: string, flags: ReadonlyArray<string> = []): Promise<Editor> {
  world.agent.handle("session/load", () => ({}))
  const editor = world.editor(flags)
  await editor.initialize()
  await editor.loadSession(id)
  return editor
}

it("opens whole in the host, with its history, queue, loop, budget and goal", async () => {
  const world = await startWorld()
  const state = restore(world)
  const editor = await load(world, "Ephemeral-1")
  expect(editor.text("Ephemeral-1")).toMatch(/A slow reply\.\s*A quick reply\./)
  expect(JSON.stringify(editor.updates("Ephemeral-1", "tool_call"))).toContain("Café ☕")
  const listed = await editor.request<{ sessions: Array<{ sessionId: string }> }>("session/list", {})
  expect(listed.sessions.map(({ sessionId }) => sessionId).toSorted()).toEqual(["Ephemeral-1", "looping", "working"])

  const names = ["budget", "goal", "local-commands", "loops", "request-1", "request-2", "turns"]
  expect([...new Set(records.map(({ name }) => name))].toSorted()).toEqual(names)
  for (const { host, name, id, record } of records) {
    expect(withoutTimes(await read(state, id, name))).toBe(withoutTimes(record))
    if (host !== wrappedHost) expect(await read(state, id, "agent")).toMatchObject({ agent: "opencode" })
    expect(fs.readdirSync(join(state, host, "journal"))).toEqual([])
  }

  await editor.loadSession("looping")
  await editor.prompt("looping", "/loop")
  await editor.prompt("looping", "/budget")
  expect(editor.text("looping")).toMatch(/Hello to you\.[^]*The build is green\.[^]*Check the build[^]*of 4d 4h spent/)

  await editor.loadSession("working")
  expect(editor.text("working")).toMatch(/Shipping[^]*was cut off/)
  expect((await world.agent.nextPrompt()).text).toBe("Queued behind the goal")
})

it("gives a session on the real OpenCode its budget, its loop and its queue", async () => {
  const world = await OnOpenCode.startWorld()
  onTestFinished(() => world.close())
  // The saved files have no database of OpenCode's, so their records are given to a session that is made here.
  const maker = world.editor(["--ephemeral"])
  await maker.initialize()
  const { sessionId } = await maker.newSession()
  await maker.close()
  const journal = join(world.stateDirectory, "background", "journal")
  for (const { name, path } of records.filter(({ host }) => host === "background")) {
    await KeyValueStore.KeyValueStore.use((store) =>
      store.set(`acp-lifetime.journal.${name}.${sessionId}`, dueTomorrow(files[path]!)),
    ).pipe(Effect.provide(FileStore.layer(journal)), Effect.runPromise)
  }

  world.model.script(() => "The queued prompt has run.", { when: ({ last }) => last.includes("Queued on OpenCode") })
  world.model.script(() => "Hello.", { when: ({ last }) => last.includes("script-") })
  const editor = world.editor([])
  await editor.initialize()
  await editor.loadSession(sessionId)
  await editor.waitForText(sessionId, "The queued prompt has run.")
  for (const command of ["/loop", "/budget"]) await editor.prompt(sessionId, command)
  expect(editor.text(sessionId)).toMatch(/script-facbdfc9[^]*of 4d 4h spent/)
  expect(fs.readdirSync(journal)).toEqual([])
})

it("has all of its work listed as paused, and none of it runs", async () => {
  const world = await startWorld()
  restore(world)
  await load(world, "Ephemeral-1")
  const paused = async () =>
    (JSON.parse((await world.command("ps", "--json")).stdout) as Array<{ sessionId: string; state: string }>)
      .flatMap(({ sessionId, state }) => (state === "paused" ? sessionId : []))
      .toSorted()
  await expect.poll(paused, { timeout: 30_000 }).toEqual([...new Set(records.map(({ id }) => id))].toSorted())
  expect(world.agent.all("session/prompt")).toEqual([])
})

it("can be read from a terminal before any editor has opened it, which starts no agent", async () => {
  const world = await startWorld()
  restore(world)
  expect((await world.command("log", "looping")).stdout).toContain("Hello to you.")
  expect((await world.command("send", "looping", "Go on")).stderr).toContain("Open the session in your editor")
  expect(world.agent.runs.entries).toEqual([])
})

it("is left alone while its host runs, whose work is named, and is taken once that host has gone", async () => {
  const world = await startWorld()
  const state = restore(world)
  const status = { _tag: "Status", pid: 4242, sessions: [{ sessionId: "working", state: "running" }] }
  const oldHost = createServer((socket) => socket.resume().end(`${JSON.stringify(status)}\n`))
  onTestFinished(() => void oldHost.close())
  await once(oldHost.listen(join(state, wrappedHost, "host-1.sock")), "listening")

  const editor = await load(world, "Ephemeral-1")
  await expect(editor.loadSession("working")).rejects.toThrow(/earlier version \(process 4242\)/)
  const left = records.filter(({ host }) => host === wrappedHost)
  expect(fs.readdirSync(join(state, wrappedHost, "journal"))).toHaveLength(left.length)

  await once(oldHost.close(), "close")
  await expect
    .poll(async () => JSON.parse((await world.command("ps", "--json")).stdout), { timeout: 30_000 })
    .toContainEqual(expect.objectContaining({ sessionId: "working", state: "paused" }))
  await editor.loadSession("working")
  expect((await world.agent.nextPrompt()).text).toBe("Queued behind the goal")
})

it("gains what an old wrapper appends later, and gives back a copy that is lost, but not a session that is deleted", async () => {
  const world = await startWorld()
  const log = "sessions/acp-lifetime.Ephemeral-1"
  const length = (JSON.parse(files[`${log}.head`]!) as { data: { length: number } }).data.length
  const state = restore(world, (path) => ![1, 2].some((back) => path === `${log}.${length - back}`))
  fs.writeFileSync(join(state, `${log}.head`), JSON.stringify({ version: 1, data: { length: length - 2 } }))
  const first = await load(world, "Ephemeral-1", ["--ephemeral"])
  expect(first.text("Ephemeral-1").trim()).toBe("A slow reply.")
  await first.close()

  restore(world, (path) => path.startsWith(log))
  const second = await load(world, "Ephemeral-1", ["--ephemeral"])
  expect(second.text("Ephemeral-1")).toContain("A quick reply.")
  await second.request("session/delete", { sessionId: "Ephemeral-1" })

  fs.rmSync(join(state, "store", "sessions", "looping.history"))
  const third = await load(world, "looping", ["--ephemeral"])
  expect(third.text("looping")).toContain("Hello to you.")
  expect(JSON.stringify(await third.request("session/list", {}))).not.toContain("Ephemeral-1")
  expect(fs.readdirSync(join(state, "sessions")).filter((name) => name.includes("Ephemeral-1"))).toEqual([])
})

it("is moved once by migrations that overlap or were interrupted, and two hosts' work on one session is added up", async () => {
  const state = restore(await startWorld())
  const [first, second] = ["background", "listening"].map((host) => records.find((each) => each.host === host)!.id)
  const nameIn = (path: string) =>
    path.replace(/%2eses_.*/, /%2eses_.*/.exec(records.find(({ id }) => id === first)!.path)![0])
  const moved = records.filter(({ id }) => id === second)
  for (const { path } of moved) fs.renameSync(join(state, path), join(state, nameIn(path)))
  await Promise.all([1, 2, 3].map(() => migrate(state, "background")))
  await Promise.all([1, 2, 3].map(() => migrate(state, "listening")))
  // A migration that is killed before it has removed the old files leaves them to be found again.
  for (const { path, record } of moved) fs.writeFileSync(join(state, nameIn(path)), JSON.stringify(record))
  await migrate(state, "listening")

  const { queue } = (await read(state, first!, "turns")) as { queue: Array<{ requestNumber: number }> }
  const requests = await Promise.all(queue.map(({ requestNumber }) => read(state, first!, `request-${requestNumber}`)))
  const queued = records.filter(({ host, name }) => host !== wrappedHost && name === "request-2")
  expect(requests).toEqual(queued.map(({ record }) => record))
  expect(fs.readdirSync(join(state, "listening", "journal"))).toContainEqual(expect.stringMatching(/loops.*\.kept$/))
})

it("loses no other session to a damaged file, which is kept", async () => {
  const world = await startWorld()
  const state = restore(world)
  const turns = join(state, records.find(({ id, name }) => id === "working" && name === "turns")!.path)
  const history = join(state, "sessions", "acp-lifetime.looping.2")
  for (const path of [turns, history]) fs.writeFileSync(path, '{"vers')
  const editor = await load(world, "Ephemeral-1")
  for (const id of ["working", "looping"]) await expect(editor.loadSession(id)).rejects.toThrow(/damaged/)
  expect([`${turns}.kept`, history].map((path) => fs.readFileSync(path, "utf8"))).toEqual(['{"vers', '{"vers'])
})
