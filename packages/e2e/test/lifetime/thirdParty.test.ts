/** Two plugins from npm, unmodified, that go on from their own timers and event handlers after Cancel. */
import { dirname, join } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { installCached } from "../../../../scripts/installCached.ts"
import { fixture } from "../../../plugin/test/host.ts"
import { Latch } from "../../src/index.ts"
import { type Stage, startStage } from "./support.ts"

const install = async (name: string, version: string) =>
  dirname(await installCached({ folder: name, name, version, bin: "package.json", isModule: true }))

const orchestrator = "opencode-orchestrator"
const slim = "oh-my-opencode-slim"

let stage: Stage

beforeAll(async () => {
  const timers = join(import.meta.dirname, "fixtures", "timers")
  stage = await startStage([], { plugins: [fixture("probe"), fixture("promise"), timers, fixture("companion")] })
  // Each has a project of its own.
  for (const [name, version] of [
    [orchestrator, "1.7.22"],
    [slim, "2.2.24"],
  ] as const)
    await stage.sandbox.write(join(name, "opencode.json"), JSON.stringify({ plugins: [await install(name, version)] }))
}, 600_000)
afterAll(() => stage.close())

/** Cancels while the plugin waits for its timer, lets that fire, and returns how the plugin's cycle ended. */
async function continueAfterCancel(session: Awaited<ReturnType<Stage["session"]>>, plugin: string) {
  await session.probe("until", { sessionID: plugin, entry: "gap", count: 1 })
  stage.editor.cancel(session.id)
  await session.until("hook promise cancel")
  const from = stage.events.entries.length
  await session.probe("open", { sessionID: plugin })
  const { type } = await stage.events.waitFor(
    ({ type, data }) => /^session\.execution\.(?!started)/.test(type) && data.sessionID === session.id,
    from,
  )
  return type
}

describe.concurrent("after Cancel", () => {
  it("opencode-orchestrator's /task does not reach the model, and the next prompt does", async () => {
    const session = await stage.session(stage.editor, join(stage.sandbox.project, orchestrator))
    const script = stage.model.script(() => "Working. ")
    await session.prompt(`/task ${script.marker}`)
    expect(await continueAfterCancel(session, orchestrator)).toBe("session.execution.interrupted")
    expect(script.requests).toHaveLength(1)
    expect(await session.prompt(stage.model.script(["Next."]).marker)).toMatchObject({ stopReason: "end_turn" })
  })

  it("oh-my-opencode-slim's reminder does not reach the model, and its subagent's report does", async () => {
    // By default the plugin connects to two MCP servers on the internet, and updates itself.
    const settings = {
      disabled_mcps: ["context7", "gh_grep"],
      autoUpdate: false,
      backgroundJobs: { orchestratorWake: { intervalMs: 61_234 } },
    }
    await stage.sandbox.write(join(slim, ".opencode", `${slim}.json`), JSON.stringify(settings))
    const session = await stage.session(stage.editor, join(stage.sandbox.project, slim))
    const working = new Latch()
    const child = stage.model.script([[{ hold: working }, "Found it."]])
    const input = { agent: "explorer", description: "Look around", prompt: child.marker, background: true }
    const glob = { tool: "glob", input: { pattern: "*" } }
    const parent = stage.model.script([{ tool: "subagent", input }, "Started. ", glob, "Read the report."])
    await session.prompt(parent.marker)
    expect(await continueAfterCancel(session, slim)).toBe("session.execution.interrupted")
    expect(parent.requests).toHaveLength(2)
    working.open()
    await stage.editor.waitForText(session.id, "Read the report.")
  })
})
