/** An agent in a process of its own, so that its heap can be capped and measured. */
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { expectOversizedPrompts } from "./badInput.ts"
import { spawnAgent, type Wire } from "./wire.ts"

const KiB = 1024
const endTurn = { result: { stopReason: "end_turn" } }
const args = [join(import.meta.dirname, "fixtures", "agent.ts")]
const start = () => spawnAgent({ command: process.execPath, args, cwd: import.meta.dirname, env: {} }, 256)
const times = <A>(length: number, run: () => Promise<A>) => Promise.all(Array.from({ length }, run))
const each = (wire: Wire, method: string, ids: ReadonlyArray<string>) =>
  Promise.all(ids.map((sessionId) => wire.call(method, { sessionId })))
const hanging = (wire: Wire) =>
  wire.editor.waitFor((message) => JSON.stringify(message).includes('"hanging"'), wire.editor.frames.length)

describe("in a heap of 256 MB", { timeout: 600_000 }, () => {
  it("oversized prompts, a flooded queue and too many sessions are refused, and the agent works on", async () => {
    await using agent = await start()
    const { wire } = agent
    const sessionId = await wire.newSession()
    await expectOversizedPrompts(wire, sessionId)

    void wire.prompt(sessionId, "hang")
    const queued = Array.from({ length: 100 }, () => wire.prompt(sessionId, "queued"))
    for (let count = 0; count < 300; count++) {
      expect((await wire.prompt(sessionId, "x".repeat(KiB * KiB))).error?.data).toEqual({ reason: "queue-full" })
    }

    await times(1999, () => wire.newSession())
    await expect(wire.newSession()).rejects.toThrow("2000 sessions are open. Close some first.")
    await wire.call("session/close", { sessionId })
    for (const { result } of await Promise.all(queued)) expect(result).toEqual({ stopReason: "cancelled" })
    expect(await wire.prompt(await wire.newSession(), "Hi")).toMatchObject(endTurn)
  })

  it("1,000 sessions that were used and closed leave no fiber, and only what the backend stores", async () => {
    await using agent = await start()
    const { wire } = agent
    const use = async () => {
      const sessionId = await wire.newSession()
      expect(await wire.prompt(sessionId, "Hi")).toMatchObject(endTurn)
      return sessionId
    }
    const warm = await times(300, use)
    await each(wire, "session/close", warm)
    await each(wire, "session/delete", warm)

    const baseline = await agent.measure()
    const ids = await times(1000, use)
    const open = await agent.measure()
    await each(wire, "session/close", ids)
    const closed = await agent.measure()
    await each(wire, "session/delete", ids)
    const deleted = await agent.measure()

    // An idle session has one fiber, which reads its events.
    expect(Math.round((open.fibers - baseline.fibers) / 1000)).toBe(1)
    expect(closed.fibers).toBeLessThan(baseline.fibers + 10)
    expect(closed.heap - baseline.heap).toBeLessThan(1000 * 8 * KiB)
    expect(deleted.heap - baseline.heap).toBeLessThan(1000 * KiB)
  })

  it("a command of 10,000 cycles holds no more than the backend stores, during its last and after it", async () => {
    await using agent = await start()
    const { wire } = agent
    const run = async (cycles: number) => {
      const sessionId = await wire.newSession()
      const reached = hanging(wire)
      const answer = wire.prompt(sessionId, `/cycles ${cycles} hang`)
      await reached
      const during = await agent.measure()
      expect(wire.text(sessionId)).toBe(`${"ok".repeat(cycles)}hanging`)
      await wire.call("session/close", { sessionId })
      await answer
      const closed = await agent.measure()
      await wire.call("session/delete", { sessionId })
      return { during, closed, deleted: await agent.measure() }
    }
    const baseline = await run(1000)
    const { during, closed, deleted } = await run(10_000)

    expect(during.fibers).toBeLessThan(baseline.during.fibers + 10)
    expect(closed.fibers).toBeLessThan(baseline.closed.fibers + 10)
    expect(during.heap - closed.heap).toBeLessThan(baseline.during.heap - baseline.closed.heap + 500 * KiB)
    expect(deleted.heap - baseline.deleted.heap).toBeLessThan(500 * KiB)
  })
})
