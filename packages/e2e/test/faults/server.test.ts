import { afterAll, beforeAll, expect, it } from "vitest"
import { createSandbox, Editor, ephemeralAgent, type Sandbox, type ScriptedModel } from "../../src/index.ts"
import { startModel, startServer, unanswered } from "../../src/index.ts"
import { recordedBinary } from "../cliSupport.ts"
import { writePlugin } from "./plugin.ts"
import {
  connect,
  expectMcp,
  expectWorking,
  mcpServers,
  permissions,
  shell,
  shown,
  startHeld,
  steer,
} from "./support.ts"

let model: ScriptedModel
let sandbox: Sandbox

beforeAll(async () => {
  model = await startModel()
  sandbox = await createSandbox({ model, permissions })
  await writePlugin(sandbox)
})
afterAll(() => Promise.all([model.close(), sandbox.close()]))

const gone = /OpenCode.*(stopped|lost|was killed|exited with code)|(Cannot reach|Lost) OpenCode/

/** Three open prompts: one streams and has a steer waiting, one asks for permission, and one is between cycles. */
async function startWork(editor: Editor) {
  const session = async () => (await editor.newSession({ mcpServers })).sessionId
  const [streaming, asking, pausing] = await Promise.all([session(), session(), session()])
  editor.onPermission(unanswered)
  const responses = [
    (await startHeld(editor, model, streaming)).response,
    editor.prompt(asking, model.script([shell("echo hi")]).marker),
    editor.prompt(pausing, `/hold ${model.script(["Round one."]).marker}`),
  ]
  await steer(editor, streaming, "A stranded steer")
  const request = await editor.waitFor(
    ({ method, params }) => method === "session/request_permission" && JSON.stringify(params).includes(asking),
  )
  await editor.waitForText(pausing, "Round one.")

  return {
    async expectFailed() {
      for (const response of responses) await expect(response).rejects.toThrow(gone)
      await editor.waitFor(({ params }) => (params as { requestId?: unknown })?.requestId === request.id, request.index)
      expect(shown(editor, asking).at(-1)).toBe("shell: failed")
    },
    async expectRecovered() {
      await expectMcp(editor, model, pausing, "/thrice ")
      await expectMcp(editor, model, asking)
      expect(await expectWorking(editor, model, streaming)).not.toContain("stranded")
      expect(shown(editor, streaming)).toEqual(["message: So far", "message: Still here."])
      expect(shown(editor, asking).filter((line) => line.startsWith("shell"))).toHaveLength(3)
    },
  }
}

it("restarts a private server that was killed or stopped, and the same sessions work again", async () => {
  const binary = await recordedBinary(sandbox, "bin/opencode")
  await using editor = new Editor(ephemeralAgent({ ...sandbox, binary: binary.path }))
  await editor.initialize()
  for (const [index, signal] of (["SIGKILL", "SIGTERM"] as const).entries()) {
    const work = await startWork(editor)
    process.kill(binary.starts()[index]!.pid, signal)
    await work.expectFailed()
    await work.expectRecovered()
    expect(binary.starts()).toHaveLength(index + 2)
  }
}, 180_000)

it("fails open prompts while a joined server is down, lets them be cancelled, and goes on when it is back", async () => {
  await using server = await startServer(sandbox)
  await using editor = await connect(sandbox, server)
  const work = await startWork(editor)
  const { sessionId } = await editor.newSession()
  const cancelled = await startHeld(editor, model, sessionId)

  server.process.signal("SIGKILL")
  await server.process.exited
  editor.cancel(sessionId)
  expect(await cancelled.response).toMatchObject({ stopReason: "cancelled" })
  await work.expectFailed()
  await expect(editor.prompt(sessionId, "Anyone there?")).rejects.toThrow(`Cannot reach OpenCode at ${server.url}`)

  await using _restarted = await startServer(sandbox, { port: Number(new URL(server.url).port) })
  expect(await expectWorking(editor, model, sessionId)).not.toContain("Anyone there?")
  await work.expectRecovered()
}, 180_000)
