/** The page, in the real Chromium. Clicks and waits run inside the page, because Playwright's own waits poll slowly. */
import { launchBrowser } from "@acp-lifetime/e2e"
import type { Browser, Page } from "playwright-core"
import type { Bench, Fixture, Measure } from "../bench.ts"
import type { Home } from "../home.ts"
import { timePage } from "../page.ts"
import { measureWay } from "./way.ts"

/** It is `undefined` if no Chromium is installed. */
const chromium: Fixture<Browser | undefined> = async ({ notes }, stack) => {
  try {
    return stack.use(await launchBrowser())
  } catch (error) {
    if (!String(error).includes("Install Chromium")) throw error
    notes.add("The page's rows were skipped, because no Chromium was found.")
    return undefined
  }
}

/** Resolves in the first frame in which the expression is truthy, with its value. */
const when = <A>(page: Page, expression: string): Promise<A> =>
  page.evaluate<A>(`new Promise((resolve) => {
    const check = () => { const value = ${expression}; value ? resolve(value) : requestAnimationFrame(check) }
    requestAnimationFrame(check)
  })`)

const textOf = (selector: string): string => `(document.querySelector(${JSON.stringify(selector)})?.textContent ?? "")`
const has = (selector: string, text: string): string => `${textOf(selector)}.includes(${JSON.stringify(text)})`
const button = (name: string): string =>
  `[...document.querySelectorAll("button")].find((each) => each.textContent.trim() === "${name}" && !each.matches(":disabled, [aria-disabled=true]"))`

const conversation = '[aria-label="Conversation"]'
const isAtRest = `!document.querySelector(".working, .request")`
const click = (page: Page, name: string) => when(page, `((found) => found && (found.click(), true))(${button(name)})`)

export const showsInInbox = (page: Page, text: string): Promise<unknown> => when(page, has(".inbox", text))

/** A paired page that shows the home's inbox until `stack` ends, or `undefined` if no Chromium is installed. */
export async function pageOf(bench: Bench, home: Home, stack: AsyncDisposableStack): Promise<Page | undefined> {
  const browser = await bench.running(chromium)
  if (!browser) return undefined
  const page = stack.use(await browser.newPage({ viewport: { width: 1280, height: 800 } }))
  await page.goto((await home.command("web", "--listen", "0")).trim())
  stack.defer(async () => {
    await home.command("web", "--off")
  })
  await page.getByRole("heading", { name: "Inbox" }).waitFor()
  return page
}

export const page = measureWay("page", async (bench, home, prepared) => {
  const page = await pageOf(bench, home, prepared)
  if (!page) return undefined
  const box = `document.querySelector(".composer textarea")`
  const say = async (text: string, verb = "Send"): Promise<void> => {
    await page.evaluate(`${box}.value = ${JSON.stringify(text)}; ${box}.dispatchEvent(new Event("input"))`)
    await click(page, verb)
    await when(page, `${box}.value === ""`)
  }
  return async ({ id, lastWords }, time, stack) => {
    await time("end", async () => {
      await page.evaluate(`location.hash = "session=${id}"`)
      await when(page, has(conversation, lastWords))
    })
    stack.defer(async () => {
      await page.evaluate(`location.hash = ""`)
      await when(page, `!${textOf(conversation)}`)
    })
    let latest = lastWords
    return {
      send: (text) => say(text),
      ended: (words) => when(page, `${has(conversation, (latest = words))} && ${isAtRest}`),
      steer: (text) => say(text, "Steer"),
      asked: () => when(page, `!!${button("Allow once")}`),
      allow: () => click(page, "Allow once"),
      stop: () => click(page, "Stop").then(() => when(page, isAtRest)),
      fork: () => say("/fork").then(() => when<string>(page, `${textOf(".reply")}.match(/ses_\\w+/g)?.join(" ")`)),
      undo: () => say("/undo").then(() => when(page, `!${has(conversation, latest)}`)),
    }
  }
})

export const phone: Measure = async (bench) => {
  if (!(await bench.running(chromium))) return
  const times = await timePage(bench.sizes.storedTurns, bench.sizes.phoneChunks)
  for (const [name, millis] of Object.entries(times)) bench.samples.add(`phone ${name}`, "ours", millis as number)
}
