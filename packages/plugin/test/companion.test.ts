import { join } from "node:path"
import { Latch, messageText } from "@acp-lifetime/e2e"
import { metadataKey, rpcId } from "@acp-lifetime/rpc"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { build } from "rolldown"
import { fixture, type Host, startHost } from "./host.ts"

let host: Host

beforeAll(async () => {
  host = await startHost(["probe", "plain", "companion"].map(fixture))
  await host.rpc(rpcId, "hello", {})
})
afterAll(() => host.close())

/** Cancels a command in its gap. The script counts every request with its marker, also one for a title. */
async function cancelled(name: string, fence = true) {
  const session = await host.session()
  const marker = `fenced-${session.id}`
  const script = host.model.script(() => "Done", {
    when: ({ messages }) => messageText(messages.at(-1)!).includes(marker),
  })
  const command = await session.command(name, marker)
  await session.until("gap")
  expect(await session.announce("cancel", fence)).toEqual({ heard: false })
  return { session, script, command }
}

describe.concurrent("the companion", () => {
  it("answers the RPC alone", async () => {
    expect(await host.rpc(rpcId, "hello", {})).toEqual({ version: 1, plugins: [], fence: true })
  })

  it("interrupts the first prompt, refuses the next, and lets the host's through", async () => {
    const { session, script, command } = await cancelled("plain-prompt")
    await session.open()
    expect((await command.done).body).toContain("The user stopped this command")
    expect(await session.notes()).toEqual(["gap", "cycle interrupted", "end"])
    expect(script.requests).toHaveLength(0)

    const next = host.model.script(() => "Hello")
    await session.prompt(next.marker)
    await session.wait()
    await session.prompt(next.marker, {})
    await session.wait()
    expect(next.requests).toHaveLength(2)
    await host.events.waitFor(({ type, data }) => type === "session.renamed" && data.sessionID === session.id)
  })

  it("interrupts every synthetic cycle", async () => {
    const { session, script, command } = await cancelled("plain-synthetic")
    await session.open()
    await command.done
    expect(await session.notes()).toEqual(["gap", "cycle interrupted", "cycle interrupted", "end"])
    expect(script.requests).toHaveLength(0)
  })

  it("is lifted by the host's next command", async () => {
    const { session, command } = await cancelled("plain-prompt")
    await session.open()
    await command.done
    const next = host.model.script(() => "Done")
    expect(await (await session.command("plain-prompt", next.marker)).done).toMatchObject({ status: 204 })
    expect(next.requests).toHaveLength(2)
  })

  it("is armed only on request", async () => {
    const { session, command } = await cancelled("plain-prompt", false)
    await session.open()
    await command.done
    expect(await session.notes()).toEqual(["gap", "cycle succeeded", "cycle succeeded", "end"])
  })

  it("lets the host's synthetic message through", async () => {
    const { session } = await cancelled("plain-prompt")
    const next = host.model.script(() => "Hello")
    await session.synthetic(next.marker, { [metadataKey]: {} })
    await session.wait()
    expect(next.requests).toHaveLength(1)
  })

  it("lets a subagent work and report, and stays armed", async () => {
    const session = await host.session()
    const working = new Latch()
    const child = host.model.script([[{ hold: working }, { tool: "glob", input: { pattern: "*" } }], "Child done"])
    const input = { agent: "general", description: "Child", prompt: child.marker, background: true }
    const parent = host.model.script([
      { tool: "subagent", input },
      "Started",
      { tool: "glob", input: { pattern: "*" } },
      "Noted",
    ])
    await session.prompt(parent.marker)
    await Promise.all([session.wait(), working.reached])
    await session.announce()
    working.open()
    expect((await parent.request(2)).last).toContain("Child done")
    await session.wait()
    expect(parent.requests).toHaveLength(4)

    await session.synthetic("Go on")
    await session.wait()
    expect(parent.requests).toHaveLength(4)
  })
})

describe("beside a plugin that has bundled the kit", () => {
  let directory: string

  beforeAll(async () => {
    directory = join(host.sandbox.root, "bundled")
    await build({
      input: join(fixture("promise"), "index.ts"),
      platform: "node",
      external: [/^effect(\/|$)/, /^@opencode\/plugin(\/|$)/],
      output: { file: join(directory, ".opencode", "plugins", "bundled.js") },
    })
  })

  it("does not fence the kit's command", async () => {
    expect(await host.rpc(rpcId, "hello", {}, directory)).toEqual({ version: 1, plugins: ["promise"], fence: true })
    const session = await host.session(directory)
    const script = host.model.script(() => "Done")
    await session.command("promise", script.marker)
    await session.until("gap")
    expect(await session.stop()).toEqual({ heard: true })
    await session.prompt(script.marker, {})
    await session.wait()
    expect(script.requests).toHaveLength(2)
    expect(await session.notes()).toContain("abort cancel")
  })

  it("fires the hooks once for a fenced command, whatever the fence interrupts", async () => {
    const session = await host.session(directory)
    const command = await session.command("plain-synthetic", "Go on")
    await session.until("gap")
    await session.stop("close")
    await session.open()
    await command.done
    await host.settled(directory)
    expect(await session.notes()).toContain("cycle interrupted")
    expect(await session.hooks()).toEqual(["hook promise close"])
  })
})
