/** A stop that meets an outage, and two agent processes that have one session open. */
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { Editor, Latch, ephemeralAgent } from "../../src/index.ts"
import { heard, writePlugin } from "./plugin.ts"
import { expectWorking, first, nth, question, shown, startHeld, useRig } from "./support.ts"

const plain = `export default {
  id: "plain",
  async setup(ctx) {
    await ctx.command.transform((commands) =>
      commands.add({
        name: "plain",
        async execute({ sessionID, prompt }) {
          await ctx.session.prompt({ sessionID, text: prompt.text })
          await ctx.session.wait({ sessionID })
        },
      }),
    )
  },
}`

const rig = useRig((sandbox) => Promise.all([writePlugin(sandbox), sandbox.write(".opencode/plugins/plain.js", plain)]))

it("a Cancel while the server is out of reach stops the cycle and the command once it is back", async () => {
  const sessionId = await rig.session()
  const { response, request } = await startHeld(rig.editor, rig.model, sessionId, "/thrice ")
  rig.proxy.drop(/./, "request")
  rig.proxy.cut()
  rig.editor.cancel(sessionId)
  expect(await response).toMatchObject({ stopReason: "cancelled" })
  rig.proxy.heal()
  expect(await request.outcome).toBe("aborted")
  await rig.events.waitFor(first("session.execution.interrupted", sessionId))
  await expectWorking(rig.editor, rig.model, sessionId)
  expect(heard(rig.sandbox, sessionId)).toContain("hook cancel")
})

describe("a second agent on the same session", () => {
  /** It has no forms. */
  let second: Editor
  beforeAll(async () => {
    // With the first's store, it would be told that the session has an owner.
    const env = { ACP_LIFETIME_STATE_DIR: `${rig.sandbox.root}/second` }
    second = new Editor(ephemeralAgent(rig.sandbox, { server: rig.server, env }))
    await second.initialize()
  })
  afterAll(() => second[Symbol.asyncDispose]())

  async function shared(): Promise<string> {
    const sessionId = await rig.session()
    await second.loadSession(sessionId)
    return sessionId
  }

  it("shows the first's prompt, and leaves its question and its turn alone, also when it closes", async () => {
    const sessionId = await shared()
    const closed = new Latch()
    rig.editor.onElicitation(async () => (await closed.wait(), { action: "accept", content: { q0: "Red" } }))
    const script = rig.model.script([["Asking.", question], "Done."])
    const response = rig.editor.prompt(sessionId, script.marker)
    await rig.editor.waitFor(
      (frame) => frame.method === "elicitation/create" && JSON.stringify(frame).includes(sessionId),
    )
    await second.waitForUpdate(sessionId, "tool_call")
    // This reply is behind the question in the second agent's updates.
    await second.loadSession(sessionId)
    await second.request("session/close", { sessionId })
    closed.open()
    expect(await response).toMatchObject({ stopReason: "end_turn" })
    expect(script.requests[1]?.last).toContain("Red")
    expect(shown(second, sessionId).slice(0, 2)).toEqual([`user: ${script.marker}`, "message: Asking."])
  })

  it("leaves the first's command alone when it closes in a gap", async () => {
    const sessionId = await shared()
    const { marker } = rig.model.script(["Round one."])
    const response = rig.editor.prompt(sessionId, `/hold ${marker}`)
    await Promise.all([
      second.waitForText(sessionId, "Round one."),
      rig.events.waitFor(first("session.execution.succeeded", sessionId)),
    ])
    await second.request("session/close", { sessionId })
    expect([shown(second, sessionId)[0], heard(rig.sandbox, sessionId)]).toEqual([`user: /hold ${marker}`, []])
    rig.editor.cancel(sessionId)
    expect(await response).toMatchObject({ stopReason: "cancelled" })
  })

  it("stops the first's turn with Cancel", async () => {
    const sessionId = await shared()
    const { response, request } = await startHeld(rig.editor, rig.model, sessionId)
    await second.waitForText(sessionId, "So far")
    second.cancel(sessionId)
    expect([(await response).stopReason, await request.outcome]).toEqual(["cancelled", "aborted"])
  })

  it("runs a command after the first has cancelled one", async () => {
    const sessionId = await shared()
    const { response } = await startHeld(rig.editor, rig.model, sessionId, "/plain ")
    rig.editor.cancel(sessionId)
    await response
    const hold = new Latch()
    const { marker } = rig.model.script([["Seen by both", { hold }, "."]])
    const later = second.prompt(sessionId, `/plain ${marker}`)
    await rig.editor.waitForText(sessionId, "Seen by both")
    hold.open()
    expect(await later).toMatchObject({ stopReason: "end_turn" })
    expect(rig.events.entries.some(nth(2, "session.execution.interrupted", sessionId))).toBe(false)
  })
})
