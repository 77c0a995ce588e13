import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "vitest"
import type { RunOptions } from "../src/index.ts"
import { directory, guardedTool, run, startHost } from "./support.ts"

describe.each(["embed", "connect"])("run, through %s", (way) => {
  async function start(...replies: Array<ScriptedBackend.Reply>) {
    const host = await startHost()
    const client = way === "embed" ? host.embedded : await host.join()
    await run(host.backend.reply(...replies))
    return { ...host, job: (options: Partial<RunOptions> = {}) => client.run({ directory, prompt: "Go", ...options }) }
  }

  it("repeats until the check passes, and tells the agent what it found", async () => {
    const { backend, job } = await start("Tried", "Fixed")
    const result = await job({ until: ({ reply }) => reply === "Fixed" || "3 tests fail" })
    expect(result).toMatchObject({ outcome: "done", reply: "Fixed", rounds: 2, refused: [] })
    expect(JSON.stringify(await run(backend.requested(2)))).toContain("3 tests fail")
  })

  it("gives up after the last round", async () => {
    const { job } = await start()
    expect(await job({ until: () => "Red", maxRounds: 3 })).toMatchObject({
      outcome: "unmet",
      reason: "Red",
      rounds: 3,
    })
  })

  it("refuses a request that nobody answers, and says so", async () => {
    const { job } = await start([guardedTool])
    const expected = {
      outcome: "refused",
      reason: "Nobody allowed this: shell rm -r build",
      refused: [{ action: "shell" }],
    }
    expect(await job()).toMatchObject(expected)
  })

  it("dismisses a question, and goes on", async () => {
    const question = { title: "Which?", fields: [{ key: "name", type: "string" as const }] }
    const { job } = await start([ScriptedBackend.tool("ask", { question })], "I chose")
    expect(await job()).toMatchObject({ outcome: "done", reply: "I chose", refused: [{ title: "Which?" }] })
  })

  it("gives a request to the handler", async () => {
    const { job } = await start([guardedTool], "Removed")
    expect(await job({ onRequest: () => "once" })).toMatchObject({ outcome: "done", reply: "Removed", refused: [] })
  })

  it("cancels on the signal", async () => {
    const gate = ScriptedBackend.gate()
    const { job, count } = await start(["So far", gate.wait])
    const controller = new AbortController()
    const result = job({ signal: controller.signal })
    await run(gate.reached)
    controller.abort()
    expect(await result).toMatchObject({ outcome: "cancelled", reply: "So far" })
    expect(await count("interrupt")).toBeGreaterThan(0)
  })

  it("cancels during the check, and aborts the check's signal", async () => {
    const { job } = await start()
    const controller = new AbortController()
    let given: AbortSignal | undefined
    const until: RunOptions["until"] = (_, signal) => new Promise(() => ((given = signal), controller.abort()))
    expect(await job({ signal: controller.signal, until })).toMatchObject({ outcome: "cancelled", rounds: 1 })
    expect(given?.aborted).toBe(true)
  })

  it("cancels the job if a handler throws or gives no answer", async () => {
    const { job, embedded } = await start([guardedTool], [guardedTool])
    await expect(job({ onRequest: () => Promise.reject(new Error("Mine")) })).rejects.toThrow("Mine")
    await expect(job({ onRequest: () => undefined as never })).rejects.toMatchObject({ reason: "invalid" })
    expect((await embedded.list()).filter(({ state }) => state !== "idle")).toEqual([])
  })

  it("reports a failure", async () => {
    const { job } = await start([ScriptedBackend.failure("provider", "The model is down.")])
    expect(await job()).toMatchObject({ outcome: "failed", reason: "The model is down." })
  })

  it("stops at a cap", async () => {
    const { job } = await start(["Long", ScriptedBackend.usage({ output: 500 })])
    expect(await job({ caps: ["100 tokens"], until: () => false })).toMatchObject({ outcome: "budget" })
  })

  it("runs a slash command, and waits for the work that it starts", async () => {
    const { job } = await start("Checked")
    expect(await job({ prompt: "/loop" })).toMatchObject({ outcome: "done", reply: expect.stringContaining("No loop") })
    expect(await job({ prompt: "/loop 1h --times 1 check" })).toMatchObject({ outcome: "done", reply: "Checked" })
  })
})
