import { createSandbox, Latch, messageText, startModel, startServer } from "@acp-lifetime/e2e"
import { expect, it } from "@effect/vitest"
import { example, run } from "./support.ts"

it("steers, forks and rolls back the real OpenCode", async () => {
  await using model = await startModel()
  await using sandbox = await createSandbox({ model, permissions: [{ action: "read", resource: "*", effect: "ask" }] })
  await using server = await startServer(sandbox)
  const hold = new Latch()
  const read = { tool: "read", input: { path: await sandbox.write("notes.txt", "private") } }
  const script = model.script([["Long plan", { hold }], "Short plan", "Quick", "Safe", read, "Simple"])

  const lines: Array<string> = []
  const env = { OPENCODE_URL: server.url, OPENCODE_PASSWORD: sandbox.password, TASK: script.marker }
  const orchestrator = run(example("orchestrator", sandbox.project, env), (line) => {
    lines.push(line)
    if (line.startsWith("steer:")) hold.open()
  })
  const { code } = await orchestrator.exited

  expect(lines).toEqual([
    "steer: Injected",
    "source: Long plan",
    "source: Short plan",
    "source: Quick",
    "fork: Safe",
    "rolled back: Describe the quickest way.",
    "source: Simple",
  ])
  expect(code).toBe(0)
  expect(script.requests[1]?.last).toContain("three steps")
  for (const index of [3, 4]) {
    const replies = script.requests[index]?.messages.filter(({ role }) => role === "assistant")
    expect(replies?.map(messageText)).toEqual(["Long plan", "Short plan"])
  }
  expect(script.requests[5]?.last).toContain("Nobody is here to ask")
})
