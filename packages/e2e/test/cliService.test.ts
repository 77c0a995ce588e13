import { execFile } from "node:child_process"
import { readFile } from "node:fs/promises"
import { join } from "node:path"
import { promisify } from "node:util"
import { afterAll, beforeAll, expect, it, vi } from "vitest"
import { createSandbox, Latch, type Sandbox, type ScriptedModel, startModel } from "../src/index.ts"
import {
  connect,
  eventually,
  expectRefusal,
  expectTurn,
  freePort,
  isRunning,
  recordedBinary,
  runCommand,
} from "./cliSupport.ts"

let model: ScriptedModel
let sandbox: Sandbox
let binary: Awaited<ReturnType<typeof recordedBinary>>
let flags: Array<string>

const running = () => binary.starts().flatMap(({ pid }) => (isRunning(pid) ? [pid] : []))

async function stopService(): Promise<void> {
  for (const pid of running()) process.kill(pid, "SIGKILL")
  await vi.waitUntil(() => running().length === 0, eventually)
}

/** Has an agent start the service, unless it is running, and returns its pid. */
async function service(): Promise<number> {
  await using editor = await connect(sandbox, flags)
  await editor.newSession()
  await expect.poll(running, eventually).toHaveLength(1)
  return running()[0]!
}

beforeAll(async () => {
  model = await startModel()
  sandbox = await createSandbox({ model })
  // The default port is the same for every home, so it may belong to the developer's own service.
  const setPort = ["service", "set", "port", String(await freePort())]
  await promisify(execFile)(sandbox.binary, setPort, { cwd: sandbox.project, env: sandbox.env })
  binary = await recordedBinary(sandbox, "bin/opencode")
  flags = ["--service", "--opencode-bin", binary.path]
})

afterAll(() => stopService().finally(() => Promise.all([sandbox.close(), model.close()])))

it("names a missing binary when there is no service to join", async () => {
  await stopService()
  await using editor = await connect(sandbox, ["--service", "--opencode-bin", "./none"])
  await expectRefusal(editor, /none" was not found/)
})

it("starts the service without the companion, and leaves it for the next agent, which needs no binary", async () => {
  const pid = await service()
  await using editor = await connect(sandbox, ["--service", "--opencode-bin", "./none"])
  await expectTurn(editor, model)
  editor.process.signal("SIGTERM")
  await editor.process.exited

  const { code, stdout } = await runCommand(sandbox, ["doctor", ...flags])
  expect(stdout).toMatch(/the background service\.\nnote +fence +Off/)
  expect([code, running()]).toEqual([0, [pid]])
})

it("runs a job on the service", async () => {
  const pid = await service()
  const { code, stdout } = await runCommand(sandbox, ["run", ...flags, model.script(["Served"]).marker])
  expect([code, stdout, running()]).toEqual([0, "Served\n", [pid]])
})

it("waits for a service that does not answer, and never replaces it", async () => {
  const pid = await service()
  const before = binary.starts().length
  process.kill(pid, "SIGSTOP")
  await using editor = await connect(sandbox, flags)
  const session = editor.newSession()
  // The agent has given up on the service once it starts another, which finds the port taken.
  await expect.poll(() => binary.starts().length, eventually).toBe(before + 1)
  process.kill(pid, "SIGCONT")

  await expectTurn(editor, model, (await session).sessionId)
  await expect.poll(running, eventually).toEqual([pid])
})

it("starts the service again after it has died, and goes on with the session", async () => {
  await using editor = await connect(sandbox, flags)
  const sessionId = await expectTurn(editor, model)
  await stopService()
  await expect.poll(running, eventually).toHaveLength(1)
  await expectTurn(editor, model, sessionId)
})

it.each(["at once", "after the turn has failed"])(
  "stops a turn that the service resumes, if Cancel came %s",
  async (when) => {
    await using editor = await connect(sandbox, flags)
    const { sessionId } = await editor.newSession()
    const hold = new Latch()
    const script = model.script(() => ["So far", { hold }, " and the rest."])
    const response = editor.prompt(sessionId, script.marker).then(
      ({ stopReason }) => stopReason,
      () => "failed",
    )
    await editor.waitForText(sessionId, "So far")
    const [pid] = running()
    process.kill(pid!, "SIGKILL")
    if (when !== "at once") await Promise.race([response, script.request(1)])
    editor.cancel(sessionId)
    await response

    // The service stores an interruption only once it has resumed the turn, and the agent has stopped it again.
    const outcome = async (): Promise<unknown> => {
      const { url, password } = JSON.parse(
        await readFile(join(sandbox.env.XDG_STATE_HOME!, "opencode", "service.json"), "utf8"),
      )
      const headers = { authorization: `Basic ${btoa(`opencode:${password}`)}` }
      return ((await (await fetch(`${url}/api/session/${sessionId}`, { headers })).json()) as any).data.outcome
    }
    await expect.poll(outcome, { timeout: 60_000 }).toBe("interrupted")
    expect(await Promise.all(script.requests.map((request) => request.outcome))).not.toContain("completed")
    await expectTurn(editor, model, sessionId)
  },
)
