/** `run` on the real OpenCode. */
import { join } from "node:path"
import { afterAll, expect, it } from "vitest"
import { createSandbox, startModel, startServer } from "../../src/index.ts"
import { eventually, isRunning, linesOf } from "../cliSupport.ts"
import { start } from "./support.ts"

const model = await startModel()
const sandbox = await createSandbox({
  model,
  models: { other: { cost: { input: 1000, output: 1000 } } },
  permissions: [{ action: "shell", resource: "*", effect: "ask" }],
  env: { ACP_LIFETIME_NOTIFY: "off" },
})
const cli = (...args: Array<string>) => start(sandbox, args).ended
const run = (...args: Array<string>) => cli("run", "--opencode-bin", sandbox.binary, ...args)

afterAll(async () => {
  await cli("shutdown", "--force")
  await Promise.all([sandbox.close(), model.close()])
})

it("uses the model that is named, and tells a wrong one from a failure", async () => {
  const script = model.script(["Hello"])
  const { code, stdout } = await run("--json", "--model", "fake/other", script.marker)
  expect([code, JSON.parse(stdout)]).toMatchObject([0, { reply: "Hello", usage: { output: expect.any(Number) } }])
  expect(script.requests[0]?.body).toMatchObject({ model: "other" })
  expect(await run("--model", "fake/none", "Go")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("fake/other"),
  })
  expect(await run("No script has this")).toMatchObject({ code: 1, stderr: expect.stringContaining("No script") })
})

it("leaves a detached job's request waiting, and goes on after the answer", async () => {
  const script = model.script([{ tool: "shell", input: { command: "touch made" } }, "Made it"])
  const id = (await run("--detach", "--until", "test -f made", script.marker)).stdout.trim()
  expect(await cli("wait", id)).toMatchObject({ code: 4, stderr: expect.stringContaining("touch made") })
  expect(await cli("answer", id, "session")).toMatchObject({ code: 0, stdout: expect.stringContaining("this session") })
  expect(await cli("wait", id)).toEqual({ code: 0, stdout: "Made it\n", stderr: "" })
  expect((await cli("log", id)).stdout).toMatch(/✓ .*touch made\n[^]*Made it\n.*test -f made\n• The check passed\.\n$/)
})

it("waits for work in the background, and for the cycle that it starts", async () => {
  const shell = { tool: "shell", input: { command: "sleep 1", background: true } }
  const script = model.script([shell, "Started", "It has ended"])
  expect(await run("--allow", "all", script.marker)).toEqual({ code: 0, stdout: "It has ended\n", stderr: "" })
})

it("says in log and ps why OpenCode itself waits at a rate limit, and until when", async () => {
  const script = model.script([{ status: 429, headers: { "retry-after": "600" } }])
  const id = (await run("--detach", script.marker)).stdout.trim()
  const told = /The agent waits until .* to try again\. .*Scripted failure 429/
  await expect.poll(async () => (await cli("ps")).stdout, eventually).toMatch(told)
  expect((await cli("log", id)).stdout).toMatch(told)
  await cli("stop", id)
  expect((await cli("ps")).stdout).not.toMatch(told)
})

it("runs on a server that the user has started", async () => {
  await using server = await startServer(sandbox)
  const { code, stdout } = await cli("run", "--json", "--server", server.url, model.script(["Joined"]).marker)
  const { sessionId, reply } = JSON.parse(stdout) as Record<string, string>
  expect([code, reply]).toEqual([0, "Joined"])
  expect(JSON.stringify(await server.api("GET", `/api/session/${sessionId}/message`))).toContain("Joined")
})

it("ends a server at stop, if the session has nothing else at work", async () => {
  const shell = { tool: "shell", input: { command: "echo $$ > server; exec sleep 600", background: true } }
  const id = (await run("--detach", "--allow", "all", model.script([shell, "It is up"]).marker)).stdout.trim()
  const row = async () => (await cli("ps")).stdout.split("\n").find((line) => line.startsWith(id))
  await expect.poll(row, eventually).toContain("background")
  await expect.poll(() => linesOf(join(sandbox.project, "server")), eventually).toHaveLength(1)
  expect(await cli("stop", id)).toMatchObject({ code: 0 })
  await expect.poll(() => isRunning(Number(linesOf(join(sandbox.project, "server"))[0])), eventually).toBe(false)
  await expect.poll(row, { timeout: 20_000 }).toContain("cancelled")
})
