/** Kills the bridge, the host and the real OpenCode at random. `KILL_SEEDS=4,5,6` chooses other seeds. */
import { afterAll, afterEach, beforeAll, expect, it, vi } from "vitest"
import { Dice } from "../../../testing/test/schedules/dice.ts"
import type { Editor } from "../../src/index.ts"
import { isRunning } from "../cliSupport.ts"
import { kill, soon, startWorld, type World } from "./support.ts"

let world: World
beforeAll(async () => {
  world = await startWorld()
})
afterEach(() => world.closeEditors())
afterAll(() => world.close())

const seeds = process.env.KILL_SEEDS?.split(",").map(Number) ?? [1, 2]
const victims = ["bridge", "host", "agent"] as const
/** How a turn is reported whose host, or whose OpenCode, has died under it. OpenCode may not have read its prompt yet. */
const cutOff = /was cut off|OpenCode (server )?(stopped|was killed)|connection to OpenCode was lost|The backend stopped/

async function open(): Promise<Editor> {
  const editor = world.editor([])
  await editor.initialize()
  return editor
}

it.each(seeds)("runs each prompt once, or reports it as cut off (seed %i)", async (seed) => {
  const dice = new Dice(seed)
  let editor = await open()
  const { sessionId: id } = await editor.newSession()
  const row = async () => (await world.ps()).find(({ sessionId }) => sessionId === id)

  // The first turn is held until the host has accepted all the others, which a killed bridge could not send again.
  const gate = world.job("silent")
  const scripts = [0, 1, 2, 3, 4].map((index) => world.model.script(() => `Reply ${index}.`))
  const job = world.job("over")
  const prompts = [
    { text: gate.prompt, runs: () => gate.notes().filter((note) => note === "start").length },
    ...scripts.map(({ marker, requests }) => ({ text: marker, runs: () => requests.length })),
  ].toSpliced(3, 0, { text: job.prompt, runs: () => job.notes().filter((note) => note === "start").length })
  for (const { text } of prompts) editor.prompt(id, text).catch(() => {})
  await gate.reached(editor, id)
  await expect.poll(async () => (await row())?.queue, soon).toHaveLength(prompts.length - 1)
  gate.release()

  const spared = [...victims]
  const order = victims.flatMap(() => spared.splice(dice.below(spared.length), 1))
  const load = () =>
    editor.loadSession(id).then(
      () => true,
      () => false,
    )
  let isOpen = Promise.resolve(true)
  for (const victim of order) {
    // A kill comes after a random number of further frames, or once the work is over.
    let isDue = false
    const due = editor.waitFor(() => true, editor.frames.length + dice.below(6))
    const isOver = async () => isDue || (await row())?.state === "idle"
    await Promise.race([due, vi.waitUntil(isOver, { ...soon, interval: 500 })])
    isDue = true
    if (victim === "bridge") {
      await kill(editor)
      editor = await open()
      isOpen = load()
      continue
    }
    const pid = victim === "host" ? world.hostPids().at(-1)! : world.binary.starts().at(-1)!.pid
    if (isRunning(pid)) process.kill(pid, "SIGKILL")
    await expect.poll(() => isRunning(pid), soon).toBe(false)
    await editor.request("session/list", {}).catch(() => {})
    // A kill fails a load that it interrupts. The work then stays paused until the user opens the thread again.
    if (!(await isOpen)) isOpen = load()
  }
  await expect.poll(row, soon).toMatchObject({ state: "idle", queue: [] })

  const reader = await open()
  await reader.loadSession(id)
  const shown = reader.text(id)
  const story = `${order.join()}: ${shown}`
  const reported = shown.match(/The turn failed\..*|was cut off/g) ?? []
  for (const failure of reported) expect(failure, story).toMatch(cutOff)
  expect(reported.length, story).toBeLessThanOrEqual(2)
  for (const { runs } of prompts) expect(runs(), story).toBeLessThanOrEqual(1)
  const replies = scripts.map((_, index) => shown.split(`Reply ${index}.`).length - 1)
  expect(Math.max(...replies), story).toBe(1)
  const finished = [...replies, ...[gate, job].map(({ notes }) => Number(notes().includes("end")))].filter(Boolean)
  expect(finished.length + reported.length, story).toBeGreaterThanOrEqual(prompts.length)
})
