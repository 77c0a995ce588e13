/** Whom the companion's fence holds back, and for how long, as an editor sees it. */
import { join } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { fixture } from "../../../plugin/test/host.ts"
import { Latch } from "../../src/index.ts"
import { type Stage, startStage } from "./support.ts"

let stage: Stage

beforeAll(async () => {
  const own = ["promises", "effects"].map((name) => join(import.meta.dirname, "fixtures", name))
  const plugins = [fixture("probe"), fixture("promise"), ...own, fixture("companion")]
  stage = await startStage([], { plugins, commands: { say: { template: "$ARGUMENTS" } } })
})
afterAll(() => stage.close())

type Session = Awaited<ReturnType<Stage["session"]>>

/** Runs one of the Promise plugin's commands as far as its gap. */
async function inGap(session: Session, command: string) {
  const script = stage.model.script(() => "Cycle. ")
  const journal = { sessionID: script.marker }
  const answer = session.prompt(`/${command} ${script.marker}`)
  await session.probe("until", { ...journal, entry: "gap", count: 1 })
  const until = (entry: string, count = 1) => session.probe("until", { ...journal, entry, count })
  const endGap = () => session.probe("open", journal)
  return { script, answer, until, endGap, playOut: () => endGap().then(() => until("end")) }
}

/** Cancels, and returns once the server has the stop. The kit's plugin is there to say when that is. */
async function cancel(session: Session) {
  stage.editor.cancel(session.id)
  await session.until("hook promise cancel")
}

const ended = { stopReason: "end_turn" }

it("a load shows no prompt of a plugin's as the user's, and still shows another client's", async () => {
  const session = await stage.session()
  const later = await inGap(session, "returns-prompt")
  await later.answer
  await later.playOut()
  const text = stage.model.script(["Fine."]).marker
  await stage.server.api("POST", `/api/session/${session.id}/prompt`, { text })
  await stage.server.api("POST", `/api/experimental/session/${session.id}/wait`)
  await using editor = await stage.connect()
  await editor.loadSession(session.id)
  expect(later.script.requests).toHaveLength(3)
  expect(editor.text(session.id, "user_message_chunk")).toBe(`/returns-prompt ${later.script.marker}${text}`)
})

describe.concurrent.each(["prompt", "synthetic"])("a plugin that sends each %s without the kit", (kind) => {
  it("stays stopped after Cancel in a gap and a prompt at once", async () => {
    const session = await stage.session()
    const stopped = await inGap(session, `waits-${kind}`)
    stage.editor.cancel(session.id)
    expect(await session.prompt(stage.model.script(["Next. "]).marker)).toMatchObject(ended)
    expect(await stopped.answer).toMatchObject({ stopReason: "cancelled" })
    await stopped.playOut()
    expect(stopped.script.requests).toHaveLength(1)
    expect(await session.prompt(`/say ${stage.model.script(["Said."]).marker}`)).toMatchObject(ended)
    expect(session.text()).toMatch(/^Cycle\.\s+Next\.\s+Said\.$/)
    expect(await session.hooks()).toEqual(["hook promise cancel"])
  })

  it("stays stopped while the same command runs again", async () => {
    const session = await stage.session()
    const stopped = await inGap(session, `waits-${kind}`)
    stage.editor.cancel(session.id)
    const again = await inGap(session, `waits-${kind}`)
    await stopped.playOut()
    await again.playOut()
    expect(await again.answer).toMatchObject(ended)
    expect([stopped.script.requests.length, again.script.requests.length]).toEqual([1, 3])
  })

  it("is held back after its executor has returned, until the next message", async () => {
    const session = await stage.session()
    const [held, released] = [await inGap(session, `returns-${kind}`), await inGap(session, `returns-${kind}`)]
    expect(await released.answer).toMatchObject(ended)
    await cancel(session)
    await held.playOut()
    expect(held.script.requests).toHaveLength(1)
    expect(await session.prompt(stage.model.script(["Next."]).marker)).toMatchObject(ended)
    await released.playOut()
    expect(released.script.requests).toHaveLength(3)
  })
})

describe.concurrent("Cancel", () => {
  it("keeps a stopped executor's prompts out of the user's running turn", async () => {
    const session = await stage.session()
    const stopped = await inGap(session, "waits-prompt")
    stage.editor.cancel(session.id)
    const reply = new Latch()
    const next = session.prompt(stage.model.script([[{ hold: reply }, "Next."]]).marker)
    await reply.reached
    await stopped.endGap()
    await stopped.until("refused")
    reply.open()
    expect(await next).toMatchObject(ended)
    await stopped.until("end")
    expect(stopped.script.requests).toHaveLength(1)
  })

  it("interrupts an Effect executor at once", async () => {
    const session = await stage.session()
    const answer = session.prompt("/sleeps")
    await session.until("gap")
    stage.editor.cancel(session.id)
    expect(await answer).toMatchObject({ stopReason: "cancelled" })
    await session.until("interrupted")
  })

  it("does not hold back another agent's later command", async () => {
    const session = await stage.session()
    const stopped = await inGap(session, "waits-prompt")
    await cancel(session)
    await stopped.answer
    await using other = await stage.connect()
    await other.loadSession(session.id)
    const later = await inGap({ ...session, prompt: (text) => other.prompt(session.id, text) }, "waits-prompt")
    await stopped.playOut()
    await later.playOut()
    expect(await later.answer).toMatchObject(ended)
    expect([stopped.script.requests.length, later.script.requests.length]).toEqual([1, 3])
  })

  it("is lifted by a prompt from another client, such as the TUI", async () => {
    const session = await stage.session()
    const stopped = await inGap(session, "waits-synthetic")
    await cancel(session)
    await stopped.answer
    await stopped.playOut()
    const typed = stage.model.script(["Typed."])
    await stage.server.api("POST", `/api/session/${session.id}/prompt`, { text: typed.marker })
    await stage.editor.waitForText(session.id, "Typed.")
  })

  it("lets a report and all of its steps run, and nothing after them", async () => {
    const session = await stage.session()
    const plugin = await inGap(session, "returns-synthetic")
    const working = new Latch()
    const child = stage.model.script([[{ hold: working }, "Child done"]])
    const input = { agent: "general", description: "Child", prompt: child.marker, background: true }
    // OpenCode follows a reply that hits the length limit with a synthetic message of its own.
    const parent = stage.model.script([
      { tool: "subagent", input },
      "Started. ",
      ["Reading ", { finish: "length" }],
      { tool: "glob", input: { pattern: "*" } },
      "the report.",
    ])
    await session.prompt(parent.marker)
    await cancel(session)
    working.open()
    await stage.editor.waitForText(session.id, "the report.")
    await stage.server.api("POST", `/api/experimental/session/${session.id}/wait`)
    await plugin.playOut()
    expect(plugin.script.requests).toHaveLength(1)
  })
})

it("does not offer the companion's dispatcher to the editor", async () => {
  const session = await stage.session()
  const { availableCommands } = await stage.editor.waitForUpdate(session.id, "available_commands_update")
  expect(availableCommands.map(({ name }) => name)).toContain("sleeps")
  expect(JSON.stringify(availableCommands)).not.toContain("relay")
})
