import { once } from "node:events"
import { existsSync, readFileSync } from "node:fs"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { join } from "node:path"
import { gzipSync } from "node:zlib"
import axe from "axe-core"
import type { Browser, Page } from "playwright-core"
import { afterAll, afterEach, beforeAll, expect, it } from "vitest"
import * as E2e from "../src/index.ts"
import { startTunnel } from "./tunnel.ts"

let model: E2e.ScriptedModel
let sandbox: E2e.Sandbox
let tunnel: Awaited<ReturnType<typeof startTunnel>>
let browser: Browser
let page: Page
let link: string
/** Uncaught errors, and all that the Content-Security-Policy has had to block. */
const complaints: Array<string> = []

const command = (...args: Array<string>) => E2e.inSandbox(sandbox, args)
const button = (name: string) => page.getByRole("button", { name, exact: true })
const box = () => page.getByRole("textbox", { name: "Message", exact: true })
const thread = () => page.getByRole("region", { name: "Conversation" })
const card = () => page.getByRole("region", { name: "Waiting for your answer" })
const shown = (text: string | RegExp) => thread().getByText(text).first().waitFor()
const openId = () => new URLSearchParams(new URL(page.url()).hash.slice(1)).get("session")!
const timesSaid = (script: E2e.Script, text: string) =>
  script.requests.at(-1)!.messages.filter((each) => each.role === "user" && E2e.messageText(each).includes(text)).length

async function say(text: string, verb = "Send") {
  await box().fill(text)
  await button(verb).click()
  await expect.poll(() => box().inputValue()).toBe("")
}

/** Starts a session from the page, in the project that the first test has made known to the host. */
async function start(replies: E2e.Replies) {
  const script = model.script(replies)
  await page.goto(`${tunnel.url}/#/new`)
  await page.getByRole("radio", { name: /· opencode/ }).check()
  await page.getByRole("textbox", { name: "First message" }).fill(script.marker)
  await button("Start").click()
  await shown(script.marker)
  return script
}

async function expectAccessible() {
  await page.evaluate(axe.source)
  for (const [colorScheme, width] of [
    ["dark", 1280],
    ["light", 360],
  ] as const) {
    await page.emulateMedia({ colorScheme })
    await page.setViewportSize({ width, height: 740 })
    const { violations } = await page.evaluate<axe.AxeResults>("axe.run({ preload: false })")
    expect(violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`))).toEqual([])
    const tooWide = `[document.documentElement, ...document.querySelectorAll(".scrolling")].filter((e) => e.scrollWidth > e.clientWidth).length`
    expect(await page.evaluate(tooWide)).toBe(0)
  }
}

beforeAll(async () => {
  model = await E2e.startModel()
  const permissions = ["shell", "edit"].map((action) => ({ action, resource: "*", effect: "ask" as const }))
  ;[sandbox, tunnel, browser] = await Promise.all([
    E2e.createSandbox({
      model,
      permissions,
      plugins: [join(import.meta.dirname, "../test/parity/plan-plugin")],
      env: { ACP_LIFETIME_NOTIFY: 'cat >> "$HOME/notices"' },
    }),
    startTunnel(),
    E2e.launchBrowser(),
  ])
  link = await command("web", "--listen", "0", "--public-url", tunnel.url)
  tunnel.leadTo(
    JSON.parse(readFileSync(join(sandbox.env.XDG_STATE_HOME!, "acp-lifetime/web/setting.json"), "utf8")).setting.port,
  )
  const context = await browser.newContext({ viewport: { width: 360, height: 740 }, reducedMotion: "reduce" })
  context.setDefaultTimeout(60_000)
  page = await context.newPage()
  page.on("pageerror", ({ message }) => complaints.push(message))
  page.on(
    "console",
    (message) => /Content.Security.Policy|Trusted/.test(message.text()) && complaints.push(message.text()),
  )
})

afterEach(() => {
  tunnel.mend()
  expect(complaints.splice(0)).toEqual([])
})

afterAll(async () => {
  await Promise.all([browser?.close(), command("shutdown", "--force")])
  tunnel.close()
  await Promise.all([sandbox.close(), model.close()])
})

it("is small", () => {
  const files = ["index.html", "page.js", "page.css", "icon.svg"]
  const sizes = files.map((name) => gzipSync(readFileSync(join(E2e.builtCommand, "../../web", name))).length)
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(200 * 1024)
})

it("pairs with a link that works once, and shows a job that waits", async () => {
  await page.goto(tunnel.url)
  await page.getByRole("heading", { name: "Pair this browser" }).waitFor()
  await expectAccessible()
  await page.goto(link)
  await page.getByText("No sessions yet").waitFor()
  expect(page.url()).toBe(`${tunnel.url}/`)
  expect(await page.context().cookies()).toEqual([])

  const stranger = await browser.newPage()
  await stranger.goto(link)
  await stranger.getByText("This link has been used").waitFor()
  await stranger.close()

  const script = model.script([{ tool: "shell", input: { command: "echo first-$((1+1))" } }, "It **ran**."])
  await command("run", "--detach", script.marker)
  await expect.poll(() => page.title()).toBe("(1) acp-lifetime")
  await expectAccessible()
  await page.getByRole("link", { name: /echo first/ }).press("Enter")
  await card().getByText("echo first-$((1+1))", { exact: true }).waitFor()
  await page.reload()
  await card().waitFor()
  await expectAccessible()
  await button("Allow once").click()
  await thread().locator("strong", { hasText: "ran" }).waitFor()
  await thread().locator("summary").press("Enter")
  await shown("first-2")
  await expect.poll(() => page.title()).toBe("acp-lifetime")
  await page.goBack()
  await page.getByRole("link", { name: /done/i }).waitFor()
})

it("keeps hostile text as text, fetches nothing, and shows all that a request would allow", async () => {
  let connections = 0
  const trap = createServer((_, response) => response.end()).on("connection", () => connections++)
  await once(trap.listen(0, "127.0.0.1"), "listening")
  const at = `http://127.0.0.1:${(trap.address() as AddressInfo).port}`
  const hostile = [
    `<img src="${at}/img" onerror="window.wasRun=1"><script>window.wasRun=1</script><iframe src="${at}/frame"></iframe>`,
    `<link rel="stylesheet" href="${at}/css"><style>@import "${at}/import";</style><meta http-equiv="refresh" content="0;${at}">`,
    `![picture](${at}/picture) [a](javascript:window.wasRun=1) [b](JaVa&#83;cript:alert(1)) [c](data:text/html,x) [d](/pair)`,
    `[e](//${at.slice(7)}) [f](mailto:a@b.example) <vscode://file/x> README.md [https://bank.example](${at}/link)`,
    `| wide | ${"x".repeat(300)} |\n|-|-:|\n| 1 | 2 |\n\n${"y".repeat(500)}`,
  ].join("\n\n")
  const padding = "; echo more".repeat(300)
  await sandbox.write("notes.txt", "one\ntwo\nthree\n")
  await start([
    [
      hostile,
      { tool: "edit", input: { path: "notes.txt", oldString: "two", newString: `<img src="${at}/diff">\u200b` } },
    ],
    { tool: "shell", input: { command: `echo safe \u202e#\u2066${padding}; touch unwanted` } },
  ])
  await card().locator("ins").waitFor()
  expect(await card().locator("ins, del").allTextContents()).toEqual(["-two", `+<img src="${at}/diff"><U+200B>`])
  await expectAccessible()
  await button("Allow once").click()
  await card().getByText("touch unwanted").first().waitFor()
  expect(await card().locator("pre").textContent()).toBe(`echo safe <U+202E>#<U+2066>${padding}; touch unwanted`)
  expect((await card().getByRole("heading").boundingBox())!.y).toBeGreaterThan(0)
  await button("Reject").click()
  await shown("A request was declined.")
  expect(existsSync(join(sandbox.project, "unwanted"))).toBe(false)

  await shown("<script>window.wasRun=1</script>")
  expect(await thread().locator("img, script, iframe, link, style, meta").count()).toBe(0)
  const hrefs = await page.evaluate<Array<string>>(`[...document.querySelectorAll(".markdown a")].map((a) => a.href)`)
  expect(hrefs).toContain(`${at}/link`)
  expect(hrefs.filter((href) => !href.startsWith(at))).toEqual([])
  expect(await page.evaluate("window.wasRun")).toBeUndefined()
  expect(connections).toBe(0)
  trap.close()
})

it("puts a question as a form, shows a plan and a subagent, and drops a request that was answered elsewhere", async () => {
  const options = ["Red", "Blue"].map((label) => ({ label, description: `The ${label} one` }))
  const questions = [
    { header: "Wall", question: "Which colour?", options },
    { header: "Doors", question: "Which colours?", options, multiple: true },
  ]
  const child = model.script([{ tool: "shell", input: { command: "echo from-the-child" } }, "The child is done."])
  const script = await start([
    { tool: "question", input: { questions } },
    { tool: "plan", input: { plan: [{ content: "Buy paint", priority: "high", status: "completed" }] } },
    { tool: "subagent", input: { agent: "general", description: "Paint the shed", prompt: child.marker } },
    "All painted.",
  ])
  await page.getByRole("radio", { name: /Blue/ }).check()
  // An open page is no person who follows the session, so the host still calls its user.
  await expect.poll(() => readFileSync(join(sandbox.home, "notices"), "utf8")).toContain("Which colour?")
  await page.getByRole("checkbox", { name: /Red/ }).check()
  await page.getByRole("textbox", { name: /Doors/ }).fill("Mauve")
  await expectAccessible()
  await button("Answer").click()
  expect((await script.request(1)).last).toMatch(/Blue.*Red.*Mauve/s)

  await card().getByText("echo from-the-child", { exact: true }).waitFor()
  await command("answer", openId(), "once")
  await shown("All painted.")
  expect(await card().count()).toBe(0)
  await thread().locator("summary", { hasText: "Paint the shed" }).click()
  await shown("The child is done.")
  await page.getByRole("list", { name: "Plan" }).getByText("Buy paint").waitFor()
  await expectAccessible()
})

it("steers, queues, drops and stops", async () => {
  const [first, second] = [new E2e.Latch(), new E2e.Latch()]
  const script = await start([
    ["Streaming", { hold: first }],
    ["Steered", { hold: second }],
  ])
  await shown("Streaming")
  await say("Turn left", "Steer")
  await say("Never mind this", "Queue")
  await expectAccessible()
  await button("Drop Never mind this").click()
  await page.getByRole("list", { name: "Queue" }).waitFor({ state: "detached" })
  first.open()
  await shown("Steered")
  expect(timesSaid(script, "Turn left")).toBe(1)
  await button("Stop").click()
  await shown("cancelled")
  expect(await script.requests[1]!.outcome).toBe("aborted")
  expect(script.requests).toHaveLength(2)
})

it("rides out a cut link, keeps what was typed, and sends nothing twice", async () => {
  const latch = new E2e.Latch()
  const script = await start((_, index) => (index === 0 ? ["Before", { hold: latch }, " and after"] : `Reply ${index}`))
  await shown("Before")
  await box().fill("Half a thought")
  tunnel.cut()
  await page.getByText("Offline.").waitFor()
  await expectAccessible()
  latch.open()
  await script.requests[0]!.outcome
  tunnel.mend()
  await shown(/^Before and after$/)
  await button("Send").waitFor()
  await page.reload()
  expect(await box().inputValue()).toBe("Half a thought")

  // The host gets the message, and the page never hears so. Then the phone wakes.
  tunnel.loseAnswers()
  await box().press("Enter")
  await script.request(1)
  await page.evaluate(`document.dispatchEvent(new Event("visibilitychange", { bubbles: true }))`)
  await shown("Reply 1")
  await expect.poll(() => box().inputValue()).toBe("")

  // The same again, but this time the page is reloaded.
  tunnel.loseAnswers()
  await box().fill("A second thought")
  await box().press("Enter")
  await script.request(2)
  tunnel.cut()
  tunnel.mend()
  await page.reload()
  await shown("Reply 2")
  await expect.poll(() => box().inputValue()).toBe("")
  await say("The last one")
  await shown("Reply 3")
  expect([timesSaid(script, "Half a thought"), timesSaid(script, "A second thought")]).toEqual([1, 1])
})

it("knows after a reload that a steer has arrived", async () => {
  const latch = new E2e.Latch()
  const script = await start([["Streaming", { hold: latch }], "Steered"])
  await shown("Streaming")
  await box().fill("Turn right")
  // The draft is put back as a reload finds it when the host's answer was lost.
  tunnel.cut()
  await button("Steer").click()
  const key = JSON.stringify(`acp-lifetime.1.draft.${openId()}`)
  const unconfirmed = await page.evaluate<string>(`localStorage.getItem(${key})`)
  expect(unconfirmed).toContain("messageId")
  tunnel.mend()
  await expect.poll(() => box().inputValue()).toBe("")
  latch.open()
  await shown("Steered")
  await page.evaluate(`localStorage.setItem(${key}, ${JSON.stringify(unconfirmed)})`)
  await page.reload()
  await shown("Turn right")
  await expect.poll(() => box().inputValue(), { timeout: 10_000 }).toBe("")
  expect(timesSaid(script, "Turn right")).toBe(1)
})

it("follows the output of a command while it runs", async () => {
  const until = (file: string) => `until [ -e ${file} ]; do sleep 0.1; done`
  await start([
    { tool: "shell", input: { command: `seq 100; ${until("more")}; seq 200 300; ${until("end")}` } },
    "Over.",
  ])
  await button("Allow once").click()
  await thread().locator("summary").click()
  const output = thread().locator("pre.output")
  const below = () =>
    page.evaluate<number>(`(e => e.scrollHeight - e.scrollTop - e.clientHeight)(document.querySelector(".output"))`)
  await output.getByText("100").waitFor()
  expect(await below()).toBeLessThan(2)
  await sandbox.write("more", "")
  await output.getByText("300").waitFor()
  expect(await below()).toBeLessThan(2)
  await sandbox.write("end", "")
  await shown("Over.")
})

it("shows all that a wrapped agent's request would allow", async () => {
  await using agent = await E2e.ScriptedAgent.start()
  await using editor = new E2e.Editor(E2e.wrapped({ ...agent.command(), cwd: sandbox.project, env: sandbox.env }))
  await editor.initialize()
  const { sessionId } = await editor.newSession()
  await page.goto(`${tunnel.url}/#session=${sessionId}`)
  await say("Rename it")
  const prompt = await agent.nextPrompt()
  await editor.close()
  const path = join(sandbox.project, "names.txt")
  const options = [
    { optionId: "all", kind: "allow_always", name: "Yes, and bypass permissions" },
    { optionId: "one", kind: "allow_once", name: "Yes" },
  ]
  const ask = (toolCall: object) =>
    prompt.run.request("session/request_permission", { sessionId: prompt.sessionId, toolCall, options })
  const edit = ask({
    toolCallId: "1",
    kind: "edit",
    title: "Edit names.txt",
    rawInput: { file_path: path, old_string: "Ann", new_string: "Bea", replace_all: true },
    content: [{ type: "diff", path, oldText: "Ann", newText: "Bea" }],
  })
  await card().locator("ins").waitFor()
  expect(await card().locator("dt, dd").allTextContents()).toEqual(["replace_all", "true"])
  expect(await card().getByRole("button").allTextContents()).toContain("Always allow: Yes, and bypass permissions")
  await button("Allow once").click()
  expect(await edit).toMatchObject({ result: { outcome: { optionId: "one" } } })

  const content = [{ type: "content", content: { type: "text", text: "On the live database" } }]
  const query = ask({ toolCallId: "2", kind: "other", title: "Tidy up", rawInput: "DROP TABLE users", content })
  await card().getByText("Tidy up").waitFor()
  expect(await card().locator("dd").allTextContents()).toEqual(["DROP TABLE users", "On the live database"])
  await button("Reject").click()
  await query
  prompt.end()
  await button("Send").waitFor()
})

it("begins a long thread with its end, and keeps the reader's place", async () => {
  await start((_, index) => `Reply ${index}.`)
  for (let turn = 1; turn <= 13; turn++) {
    await button("Send").waitFor()
    await box().fill(`Prompt ${turn}.`)
    await box().press("Enter")
    await shown(`Reply ${turn}.`)
    await expect.poll(() => box().inputValue()).toBe("")
  }
  await page.reload()
  await shown("Reply 13.")
  expect(await thread().getByRole("article").count()).toBe(12)
  const top = async () => Math.round((await thread().getByText("Reply 2.").boundingBox())!.y)
  await button("Show earlier turns").scrollIntoViewIfNeeded()
  await button("Latest").waitFor()
  const before = await top()
  await button("Show earlier turns").click()
  await shown("Reply 0.")
  await expect.poll(top).toBe(before)
  await expect.poll(() => page.evaluate("history.state?.place?.turnId")).toBeTruthy()
  await page.reload()
  await expect.poll(top).toBe(before)
})

it("resumes a session that a usage limit has paused", async () => {
  const latch = new E2e.Latch()
  const error = {
    type: "usage_limit_reached",
    message: "The usage limit has been reached",
    resets_at: Math.round(Date.now() / 1000) + 3600,
  }
  const limit = { status: 429, body: { error } }
  await start(async (_, index) => (index > 0 ? "Going on." : latch.wait().then(() => limit)))
  await say("After the limit", "Queue")
  latch.open()
  await shown("Paused until")
  await expectAccessible()
  await button("Resume now").click()
  await shown("Going on.")
})

it("says what to do about a session that does not exist, and about being revoked", async () => {
  await page.goto(`${tunnel.url}/#session=missing`)
  await page.getByRole("heading", { name: "This session cannot be shown" }).waitFor()
  await page.getByRole("link", { name: "Back to the inbox" }).click()
  const [id] = (await command("web", "--list")).split(" ")
  await command("web", "--revoke", id!)
  await page.getByText("The host no longer knows this browser.").waitFor()
  expect(await page.getByRole("link").count()).toBe(0)
})
