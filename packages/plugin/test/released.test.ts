/** The kit and the companion of commit 3759213 share the registry and the RPC with these, in each order of loading. */
import { dispatchCommand, rpcId } from "@acp-lifetime/rpc"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { onTestFinished } from "vitest"
import { ephemeralAgent } from "../../e2e/src/index.ts"
import { runCommand } from "../../e2e/test/cliSupport.ts"
import { startStage } from "../../e2e/test/lifetime/support.ts"
import { fixture, type Host, startHost } from "./host.ts"

const released = { kit: fixture("release-3759213/promise"), companion: fixture("release-3759213/companion") }

const hooksOf = async (session: Awaited<ReturnType<Host["session"]>>) =>
  (await session.hooks()).filter((note) => note.startsWith("hook promise"))

// The first kit in a server watches its events for all, so each mix needs a server of its own.
describe.each([
  ["a released kit with this companion", [released.kit, fixture("companion")]],
  ["this kit with the released companion", [fixture("promise"), released.companion]],
  ["a released kit that loads after this kit and companion", [fixture("effect"), fixture("companion"), released.kit]],
])("%s", (_, plugins) => {
  let host: Host
  beforeAll(async () => {
    host = await startHost([fixture("probe"), fixture("plain"), ...plugins])
    await host.rpc(rpcId, "hello", {})
  })
  afterAll(() => host.close())

  /** Runs a command, and stops one, as today's agent does. */
  async function open() {
    const session = await host.session()
    const run = async (name: string, text: string, turn: string) => {
      const { relay } = await session.call<{ relay?: boolean }>(rpcId, "begin", { command: name, turn })
      expect(relay).toBe(true)
      return session.post(dispatchCommand, JSON.stringify({ name, text, turn }))
    }
    const stop = async (turn: string) => {
      const answer = await session.call(rpcId, "interrupt", { intent: "close", fence: true, fenceSession: true, turn })
      await session.interrupt()
      await session.wait()
      return answer
    }
    return { session, run, stop }
  }

  it.concurrent("stops a command once, and takes another client's interrupt of the next for a new stop", async () => {
    const { session, run, stop } = await open()
    const script = host.hanging()
    const first = await run("promise", script.marker, "first")
    await script.request(0)
    expect(await stop("first")).toEqual({ heard: true, fenced: true })
    expect(await first.done).toMatchObject({ status: 204 })
    const second = await run("promise", script.marker, "second")
    await script.request(1)
    await session.interrupt()
    expect(await second.done).toMatchObject({ status: 204 })
    await host.settled()
    expect((await session.notes()).filter((note) => note.startsWith("abort"))).toEqual(["abort close", "abort cancel"])
    expect(await hooksOf(session)).toEqual(["hook promise cancel", "hook promise close"])
  })

  it.concurrent("does not start a command that its stop overtook", async () => {
    const { session, run, stop } = await open()
    await stop("late")
    expect(await (await run("promise", "Never sent", "late")).done).toMatchObject({ status: 204 })
    expect(await session.notes()).not.toContain("start")
  })

  it.concurrent("fences a plugin without the kit, and fires no hook for that", async () => {
    const { session, run, stop } = await open()
    const script = host.model.script(() => "Done")
    await run("plain-synthetic", script.marker, "first")
    await session.until("gap")
    await stop("first")
    await session.open()
    await session.until("end")
    await host.settled()
    expect(script.requests).toHaveLength(0)
    expect(await hooksOf(session)).toEqual(["hook promise close"])
  })

  it("reports a command that continues after a disconnect", async () => {
    const { session, run } = await open()
    const command = await run("promise-stay", host.model.script(() => "Done").marker, "first")
    await session.until("gap")
    command.drop()
    expect(await session.call(rpcId, "running", { turn: "first" })).toMatchObject({ running: true })
    const over = session.call(rpcId, "running", { turn: "first", wait: true })
    await session.open()
    expect(await over).toMatchObject({ running: false })
    expect(await session.notes()).toEqual(["start", "gap", "end"])
  })
})

it("this agent cancels a released kit's command, and loads a session whose command a killed agent left", async () => {
  const stage = await startStage([], { plugins: [fixture("probe"), released.kit] })
  onTestFinished(() => stage.close())
  await using editor = await stage.connect(ephemeralAgent)
  const session = await stage.session(editor)
  const script = stage.model.script(() => "Done.")
  const answer = session.prompt(`/promise ${script.marker}`)
  await session.until("gap")
  editor.cancel(session.id)
  expect(await answer).toMatchObject({ stopReason: "cancelled" })
  await session.until("hook promise cancel")

  // The command's range stays open, so the next agent asks the kit whether the command still runs.
  void session.prompt(`/promise ${script.marker}`).catch(() => {})
  await session.until("gap", 2)
  editor.process.signal("SIGKILL")
  await session.until("abort disconnect")
  await using next = await stage.connect()
  await next.loadSession(session.id)
  expect(await next.prompt(session.id, script.marker)).toMatchObject({ stopReason: "end_turn" })
  expect(script.requests).toHaveLength(3)
})

const outdatedMessage = /too old for this agent\. Update acp-lifetime in outdated, and restart OpenCode\./

it("this agent refuses an outdated kit's command with a clear message, and still takes prompts", async () => {
  // The agent's own server loads the companion after this plugin.
  const stage = await startStage([], { plugins: [fixture("probe"), fixture("outdated")] })
  onTestFinished(() => stage.close())
  const session = await stage.session()
  await expect(session.prompt("/outdated")).rejects.toThrow(outdatedMessage)
  expect(await session.prompt(stage.model.script(["Done."]).marker)).toMatchObject({ stopReason: "end_turn" })
})

it("doctor gives the same message", async () => {
  const host = await startHost([fixture("outdated")])
  onTestFinished(() => host.close())
  const { code, stdout } = await runCommand(host.sandbox, ["doctor", "--server", host.server.url])
  expect([code, /^FAIL +kit +(.*)/m.exec(stdout)?.[1]]).toEqual([1, expect.stringMatching(outdatedMessage)])
})
