import * as fs from "node:fs"
import { dirname, join } from "node:path"
import { afterAll, afterEach, beforeAll, expect, it } from "vitest"
import { builtCommand, choose, type Editor, Latch, scriptedTitle } from "../../src/index.ts"
import { expectTurn, isRunning } from "../cliSupport.ts"
import { begin, endTurn, isAsk, jobText, kill, said, soon, stages, startWorld, type World } from "./support.ts"

let world: World
beforeAll(async () => {
  world = await startWorld()
})
afterEach(() => world.closeEditors())
afterAll(() => world.close())

const file = (...path: Array<string>) => join(world.stateDirectory, "host", ...path)
const row = async (id: string) => (await world.ps()).find(({ sessionId }) => sessionId === id)

async function open(flags: ReadonlyArray<string> = [], entry?: string): Promise<Editor> {
  const editor = world.editor(flags, {}, entry)
  await editor.initialize()
  return editor
}

async function killHost(): Promise<void> {
  const pid = world.hostPids().at(-1)!
  process.kill(pid, "SIGKILL")
  await expect.poll(() => isRunning(pid), soon).toBe(false)
}

it("says so when no host runs, and starts none for a flag that it does not know", async () => {
  expect(await world.command("ps")).toEqual({ code: 0, stdout: "No host is running.\n", stderr: "" })
  expect(await world.command("stop", "ses_1")).toMatchObject({ code: 1, stderr: expect.stringContaining("ses_1") })
  await expect(world.editor(["--persist", "--presist"]).initialize()).rejects.toThrow(/--presist/)
  expect(await world.command("shutdown")).toMatchObject({ code: 0, stdout: "No background host is running.\n" })
})

it("gives ten editors that start at once one host, past a stale socket, which only the user can reach", async () => {
  fs.mkdirSync(file(), { recursive: true })
  fs.writeFileSync(file("host-3.sock"), "", { mode: 0o600 })
  const editors = await Promise.all(Array.from({ length: 10 }, () => open()))
  await Promise.all(editors.map((editor) => expectTurn(editor, world.model)))
  expect([world.hostPids().length, world.binary.starts().length]).toEqual([1, 1])
  const names = fs.readdirSync(world.stateDirectory, { recursive: true, encoding: "utf8" })
  expect(names).toEqual(expect.arrayContaining(["host/host-4.sock", "host/host.log", "store"]))
  expect(names.filter((name) => fs.statSync(file("..", name)).mode & 0o077)).toEqual([])
})

it("finishes a command and its queue when the editor is killed at any stage, and shows the next editor all of it once", async () => {
  const runs = await Promise.all(
    stages.map(async (stage) => {
      const editor = await open()
      const run = await begin(world, editor, stage)
      await kill(editor)
      return run
    }),
  )
  const asking = runs.find(({ job }) => job.stage === "asking")!
  expect(await row(asking.id)).toMatchObject({
    title: scriptedTitle,
    directory: world.sandbox.project,
    state: "waiting",
    clients: 0,
    waitingFor: [expect.stringContaining("echo ran")],
    queue: [asking.queued.marker],
    cost: expect.any(Number),
  })
  await Promise.all(
    runs.map(async ({ id, job, queued }) => {
      // One job is picked up in mid-reply, and the others run as far as they can with no editor.
      if (job.stage !== "last reply") job.release()
      if (job.stage !== "last reply" && job.stage !== "asking") await queued.request()
      const editor = await open()
      editor.onPermission(choose("allow_once"))
      await editor.loadSession(id)
      job.release()
      await editor.waitForText(id, "Queued.")
      expect(said(editor, id), job.stage).toBe(`${jobText}Queued.`)
      expect([job.notes(), job.calls(), queued.requests.length]).toEqual([["start", "gap", "end"], job.allCalls, 1])
      expect(editor.frames.filter(({ method }) => isAsk(method))).toHaveLength(job.toolRuns())
    }),
  )
  expect(asking.job.toolRuns()).toBe(1)
})

it("keeps a question for the next editor, and a loop for as long as nobody stops it", async () => {
  const question = { question: "Which colour?", header: "Colour", options: [{ label: "Red", description: "Warm" }] }
  const latch = new Latch()
  const script = world.model.script([
    [{ hold: latch }, { tool: "question", input: { questions: [question] } }],
    "Done.",
  ])
  const first = await open()
  const [asking, looping] = [(await first.newSession()).sessionId, (await first.newSession()).sessionId]
  void first.prompt(asking, script.marker)
  await first.prompt(looping, `/loop 1h ${world.model.script(() => "Round.").marker}`)
  await latch.reached
  await kill(first)
  await expect.poll(() => row(looping), soon).toMatchObject({ state: "scheduled", clients: 0 })
  latch.open()
  await expect.poll(() => row(asking), soon).toMatchObject({ waitingFor: ["question: Which colour?"] })

  const second = world.editor([])
  await second.initialize({ elicitation: { form: {} } })
  second.onElicitation((request) => {
    const [key = ""] = Object.keys(Object(request).requestedSchema.properties)
    return { action: "accept", content: { [key]: "Red" } }
  })
  await second.loadSession(asking)
  await second.waitForText(asking, "Done.")
  expect(script.requests[1]?.last).toContain("Red")
  expect(await world.command("shutdown")).toMatchObject({ code: 1, stderr: expect.stringContaining(looping) })
  await world.command("stop", looping)
  await expect.poll(async () => (await row(looping))?.state ?? "idle", soon).toBe("idle")
})

it("stops the work at session/close, unless another editor has the session open", async () => {
  const [first, second] = await Promise.all([open(), open()])
  const { id, job, queued } = await begin(world, first, "gap")
  await second.loadSession(id)
  await first.request("session/close", { sessionId: id })
  expect([job.notes(), await row(id)]).toMatchObject([["start", "gap"], { state: "running" }])
  await second.request("session/close", { sessionId: id })
  await expect.poll(() => job.notes().slice(2).toSorted(), soon).toEqual(["hook close", "signal close"])
  expect(queued.requests).toEqual([])
})

it("with --persist takes session/close for a detach, and lets the next editor's Cancel or `stop` reach the executor", async () => {
  const first = await open(["--persist"])
  const [cancelled, stopped] = await Promise.all([begin(world, first, "gap"), begin(world, first, "gap")])
  for (const { id } of [cancelled, stopped]) await first.request("session/close", { sessionId: id })
  expect(await row(stopped.id)).toMatchObject({ state: "running", queue: [stopped.queued.marker] })
  expect(await world.command("shutdown")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Work is running.*--force/),
  })
  expect([cancelled.job.notes(), stopped.job.notes()]).toEqual([
    ["start", "gap"],
    ["start", "gap"],
  ])

  const second = await open()
  await second.loadSession(cancelled.id)
  second.cancel(cancelled.id)
  expect(await world.command("stop", ` ${stopped.id}\r`)).toMatchObject({ code: 0, stdout: `Stopped ${stopped.id}.\n` })
  for (const { id, job, queued } of [cancelled, stopped]) {
    await expect.poll(() => job.notes().slice(2).toSorted(), soon).toEqual(["hook cancel", "signal cancel"])
    await expect.poll(() => row(id), soon).toMatchObject({ state: "idle", queue: [] })
    expect([job.calls(), queued.requests.length]).toEqual([1, 0])
  }
})

it("runs each queued prompt once after SIGKILL of the host at any stage, and shows the turn that was cut off", async () => {
  const [staying, leaving] = await Promise.all([open(), open()])
  const beginAll = (editor: Editor) => Promise.all(stages.map((stage) => begin(world, editor, stage)))
  const [watched, alone] = await Promise.all([beginAll(staying), beginAll(leaving)])
  for (const { id, job, queued } of [...watched, ...alone]) {
    if (job.stage !== "over") await expect.poll(() => row(id), soon).toMatchObject({ queue: [queued.marker] })
  }
  await kill(leaving)
  const calls = [...watched, ...alone].map(({ job }) => job.calls())
  await killHost()

  for (const { job, answer, queuedAnswer } of watched) {
    if (job.stage !== "over") await expect(answer).rejects.toThrow(/was cut off/)
    expect(await queuedAnswer).toMatchObject(endTurn)
  }
  const next = await open()
  await Promise.all(
    alone.map(async ({ id, job }) => {
      await next.loadSession(id)
      await next.waitForText(id, "Queued.")
      expect(next.text(id).match(/was cut off/g) ?? [], job.stage).toHaveLength(job.stage === "over" ? 0 : 1)
    }),
  )
  for (const [index, { job, queued }] of [...watched, ...alone].entries()) {
    const starts = job.notes().filter((note) => note === "start").length
    expect([starts, job.calls(), job.toolRuns(), queued.requests.length], job.stage).toEqual([1, calls[index], 0, 1])
  }
})

it("keeps a loop going with no editor, and takes it and the budget up again after SIGKILL of the host", async () => {
  const first = await open()
  const { sessionId: id } = await first.newSession()
  const script = world.model.script(() => "Round.")
  await first.prompt(id, "/budget 1m tokens")
  await first.prompt(id, `/loop 1s ${script.marker}`)
  await kill(first)
  await script.request(script.requests.length + 1)
  await killHost()

  const second = await open()
  const before = script.requests.length
  await second.loadSession(id)
  await script.request(before)
  await second.prompt(id, "/stop")
  await second.prompt(id, "/status")
  expect(said(second, id)).toMatch(/The loop .* was stopped.*Budget: [1-9]\d* tokens of 1,000,000/)
})

it("refuses a prompt with the cause while the store cannot be written, and never runs it", async () => {
  const editor = await open()
  const { sessionId } = await editor.newSession()
  const [store, away] = [file("..", "store"), file("..", "away")]
  fs.renameSync(store, away)
  fs.writeFileSync(store, "")
  const refused = world.model.script(["Never"])
  await expect(editor.prompt(sessionId, refused.marker)).rejects.toThrow(/ENOTDIR|EEXIST/)
  fs.rmSync(store)
  fs.renameSync(away, store)
  await expectTurn(editor, world.model, sessionId)
  expect(refused.requests).toEqual([])
})

it("cancels the work at a forced shutdown, leaves no process, and starts a host again only when it is needed", async () => {
  const editor = await open()
  const { id, job, answer, queued } = await begin(world, editor, "gap")
  const { stdout } = await world.command("doctor", "--persist", "--opencode-bin", world.sandbox.binary)
  expect(stdout).toContain(
    `process ${world.hostPids().at(-1)}. Clients: 1. Sessions at work: 1. Its log is ${file("host.log")}.`,
  )
  expect(stdout).toContain('"--persist"')

  expect(await world.command("shutdown", "--force")).toMatchObject({ code: 0 })
  expect(await answer).toMatchObject({ stopReason: "cancelled" })
  expect(job.notes()).toContain("signal cancel")
  expect([...world.hostPids(), ...world.binary.starts().map(({ pid }) => pid)].filter(isRunning)).toEqual([])
  await expectTurn(editor, world.model, id)
  expect(queued.requests).toEqual([])
})

it("mentions another build while work runs, and makes way once it is unused", async () => {
  const upgrade = join(world.sandbox.root, "upgrade", "cli", "bin.mjs")
  for (const part of ["cli", "companion"]) {
    fs.cpSync(join(dirname(builtCommand), "..", part), join(dirname(upgrade), "..", part), { recursive: true })
  }
  fs.appendFileSync(upgrade, "\n// A later build\n")
  const old = await open()
  const { id, job } = await begin(world, old, "gap")
  await kill(old)
  const before = world.hostPids()

  const upgraded = await open([], upgrade)
  await upgraded.loadSession(id)
  job.release()
  await upgraded.waitForText(id, "Queued.")
  expect(upgraded.text(id)).toMatch(/this editor has started another build/)
  expect([job.notes(), world.hostPids()]).toEqual([["start", "gap", "end"], before])

  await world.closeEditors()
  await expect.poll(() => row(id), soon).toMatchObject({ state: "idle", clients: 0 })
  const fresh = await open([], upgrade)
  expect(fresh.text(await expectTurn(fresh, world.model))).not.toMatch(/another build/)
  expect(world.hostPids()).toHaveLength(before.length + 1)
  expect(isRunning(before.at(-1)!)).toBe(false)
})

it("exits by itself when it is unused", async () => {
  await world.command("shutdown")
  const editor = world.editor(["--idle-timeout", "1s"])
  await editor.initialize()
  expect(await editor.close()).toMatchObject({ code: 0 })
  await expect.poll(() => isRunning(world.hostPids().at(-1)!), soon).toBe(false)
  expect(fs.readFileSync(file("host.log"), "utf8")).toMatch(/The host has ended\.\n$/)
})
