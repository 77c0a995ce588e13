/**
 * Times the page on a long thread of the real OpenCode, in a Chromium whose CPU is slowed fourfold. Run by itself, as
 * `node packages/bench/src/page.ts [TURNS]`, it prints the figures.
 */
import { setTimeout } from "node:timers/promises"
import * as E2e from "@acp-lifetime/e2e"
import type { Page } from "playwright-core"
import { roomyModels, storeLongSession } from "./longSession.ts"

/** All in milliseconds. */
export interface PageTimes {
  /** From the first visit to a thread that the host has not loaded yet, until its last reply is painted. */
  readonly firstOpen: number
  /** The median of five reloads of the whole page on that thread. */
  readonly reload: number
  /** The time between two frames while a reply streams at 50 chunks a second. */
  readonly medianFrame: number
  readonly frame95: number
}

const chunkMillis = 20

/** Notes, on the page's own clock, the first frame after a reply has been drawn. */
const noteReadable = `window.readable = () => new Promise((resolve, reject) => {
  setTimeout(() => reject(new Error("No reply was drawn. " + document.body.innerText)), 60_000)
  const check = () => requestAnimationFrame(document.querySelector(".markdown") ? () => resolve(performance.now()) : check)
  check()
})
if (location.hash.startsWith("#session=")) window.readableAt = window.readable()`

const noteFrames = `window.frameTimes = []
requestAnimationFrame(function note(time) { frameTimes.push(time); requestAnimationFrame(note) })`

const quantile = (values: ReadonlyArray<number>, share: number): number =>
  Math.round(values.toSorted((a, b) => a - b)[Math.floor(values.length * share)] ?? NaN)

async function framesWhileStreaming(page: Page, model: E2e.ScriptedModel, chunks: number): Promise<Array<number>> {
  const holds = Array.from({ length: chunks }, () => new E2e.Latch())
  const steps = holds.flatMap((hold, index) => [{ hold }, `Some **more** words, ${index}.${index % 8 ? " " : "\n\n"}`])
  const script = model.script([[...steps, "The end."]])
  await page.getByRole("textbox").fill(script.marker)
  await page.keyboard.press("Enter")
  await script.request()
  await page.evaluate(noteFrames)
  for (const hold of holds) await setTimeout(chunkMillis).then(() => hold.open())
  const times = await page.evaluate<Array<number>>("frameTimes")
  await page.getByText("The end.").waitFor()
  return times.slice(1).map((time, index) => time - (times[index] ?? time))
}

export async function timePage(turns: number, chunks = 300): Promise<PageTimes> {
  await using model = await E2e.startModel()
  await using sandbox = await E2e.createSandbox({ model, models: roomyModels })
  const { id } = await storeLongSession(sandbox, model, turns)
  await using browser = await E2e.launchBrowser()
  try {
    // A page reaches only a session that the host has a launch for. The host frees the session again after this turn.
    await E2e.inSandbox(sandbox, ["send", id, model.script(["Ready."]).marker])
    await E2e.inSandbox(sandbox, ["wait", id])
    const page = await browser.newPage({ viewport: { width: 360, height: 740 } })
    await page.addInitScript(noteReadable)
    await page.goto(await E2e.inSandbox(sandbox, ["web", "--listen", "0"]))
    await page.getByRole("link", { name: /done/i }).waitFor()
    await (await page.context().newCDPSession(page)).send("Emulation.setCPUThrottlingRate", { rate: 4 })

    const open = `{ const start = performance.now(); location.hash = "session=${id}"; readable().then((end) => end - start) }`
    const firstOpen = Math.round(await page.evaluate<number>(open))
    const reloads: Array<number> = []
    for (let sample = 0; sample < 5; sample++) {
      await page.reload({ waitUntil: "commit" })
      reloads.push(await page.evaluate<number>("readableAt"))
    }
    const frames = await framesWhileStreaming(page, model, chunks)
    return {
      firstOpen,
      reload: quantile(reloads, 0.5),
      medianFrame: quantile(frames, 0.5),
      frame95: quantile(frames, 0.95),
    }
  } finally {
    await E2e.inSandbox(sandbox, ["shutdown", "--force"])
  }
}

if (import.meta.main) console.log(await timePage(Number(process.argv[2] ?? 1000)))
