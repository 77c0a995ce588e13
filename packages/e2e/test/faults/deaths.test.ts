/** What an editor is told about a turn that OpenCode died under, once the session has gone on. */
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest"
import { createSandbox, Latch, type Sandbox, type ScriptedModel } from "../../src/index.ts"
import { startModel, startServer } from "../../src/index.ts"
import { startProxy } from "../../src/proxy.ts"
import { kill, startWorld } from "../host/support.ts"
import { agree, connect, expectWorking, permissions, shell, shown, startHeld, steer } from "./support.ts"

let model: ScriptedModel
let sandbox: Sandbox

beforeAll(async () => {
  model = await startModel()
  sandbox = await createSandbox({ model, permissions })
})
afterAll(() => Promise.all([model.close(), sandbox.close()]))

it("fails a turn whose reply broke off, although a steer is answered in it", async () => {
  await using server = await startServer(sandbox)
  // The server that takes over is ready beforehand, since a slow start would outlast the deadline for an outage.
  await using successor = await startServer(sandbox)
  await successor.loaded()
  const target = { url: server.url }
  await using proxy = await startProxy(target)
  await using editor = await connect(sandbox, proxy)
  const { sessionId } = await editor.newSession()
  const { response } = await startHeld(editor, model, sessionId)

  // The agent learns of the death only after the second server has taken the steer.
  const [stream, prompt] = [proxy.hold(/GET \/api\/event/, "request"), proxy.hold(/POST .*\/prompt/, "request")]
  const steered = steer(editor, sessionId, model.script(["Steered."]).marker)
  await prompt.reached
  server.process.signal("SIGKILL")
  await server.process.exited
  target.url = successor.url
  prompt.release()
  await steered
  stream.release()

  await expect(response).rejects.toThrow(/broke off.*OpenCode stopped/)
  expect(editor.text(sessionId)).toMatch(/^So far.*broke off.*Steered\.$/s)
  await expectWorking(editor, model, sessionId)
}, 120_000)

it("fails a prompt that OpenCode had accepted and not read, and keeps it out of the next turn", async () => {
  await using server = await startServer(sandbox)
  await using successor = await startServer(sandbox)
  await successor.loaded()
  const target = { url: server.url }
  await using proxy = await startProxy(target)
  await using editor = await connect(sandbox, proxy)
  const { sessionId } = await editor.newSession()

  // With `resume: false` the prompt stays in OpenCode's inbox, as it does for a moment before every turn.
  proxy.amend(/POST .*\/prompt/, { resume: false })
  const unread = model.script(["Never said."])
  const response = editor.prompt(sessionId, unread.marker)
  // A turn sends one input at a time, so the prompt has been accepted once a steer has.
  await steer(editor, sessionId, "A stranded steer")
  proxy.heal()
  target.url = successor.url
  server.process.signal("SIGKILL")

  await expect(response).rejects.toThrow("The backend stopped before it read the prompt. Send it again.")
  const next = await expectWorking(editor, model, sessionId)
  expect(next).not.toContain(unread.marker)
  expect(next).not.toContain("stranded")
  expect(unread.requests).toEqual([])
}, 120_000)

it("keeps a turn that died between two steps out of the next reply, when a second editor loads the session", async () => {
  const world = await startWorld()
  onTestFinished(() => world.close())
  const open = async (...flags: Array<string>) => {
    const editor = world.editor(flags)
    await editor.initialize()
    agree(editor)
    return editor
  }
  const doomed = await open("--ephemeral")
  const { sessionId } = await doomed.newSession()
  const script = world.model.script([["Dead text.", shell("echo hi")], [{ hold: new Latch() }]])
  void doomed.prompt(sessionId, script.marker)
  await script.request(1)
  process.kill(world.binary.starts()[0]!.pid, "SIGKILL")
  await kill(doomed)

  const [first, second] = [await open("--persist"), await open("--persist")]
  await first.request("session/resume", { sessionId, cwd: world.sandbox.project })
  const from = first.frames.length
  const { hold, response } = await startHeld(first, world.model, sessionId)
  await second.loadSession(sessionId)
  hold.open()
  await response
  await second.waitForText(sessionId, "the rest.")
  expect(shown(first, sessionId, from)).toEqual(["message: So far and the rest."])
  expect(second.text(sessionId)).toMatch(/^Dead text\.The turn failed\. OpenCode stopped.*\n\nSo far and the rest\.$/)
}, 120_000)
