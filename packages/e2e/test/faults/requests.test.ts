/** How many requests the agent makes of the server. */
import { describe, expect, it } from "vitest"
import { heard, writePlugin } from "./plugin.ts"
import { expectWorking, startHeld, steer, useRig } from "./support.ts"

const rig = useRig(writePlugin)

/** The requests from this index on, without the session's id. */
const requestsSince = (from: number): Array<string> =>
  rig.proxy.requests.entries.slice(from).map((line) => line.replace(/ses_\w+/, "S"))

describe("Cancel of a plain prompt", () => {
  it("is one request, which tells the plugins and interrupts", async () => {
    const sessionId = await rig.session()
    await expectWorking(rig.editor, rig.model, sessionId)
    const { response, request } = await startHeld(rig.editor, rig.model, sessionId)
    const from = rig.proxy.requests.entries.length
    rig.editor.cancel(sessionId)
    expect(await response).toMatchObject({ stopReason: "cancelled" })
    expect(requestsSince(from)).toEqual(["POST /api/rpc/acp-lifetime/interrupt"])
    expect(await request.outcome).toBe("aborted")
    await expectWorking(rig.editor, rig.model, sessionId)
    expect(heard(rig.sandbox, sessionId)).toEqual(["hook cancel"])
  })

  it("withdraws an unread steer before it interrupts", async () => {
    const sessionId = await rig.session()
    const { response } = await startHeld(rig.editor, rig.model, sessionId)
    await steer(rig.editor, sessionId, "Never read")
    const from = rig.proxy.requests.entries.length
    rig.editor.cancel(sessionId)
    expect(await response).toMatchObject({ stopReason: "cancelled" })
    expect(requestsSince(from).join()).toMatch(/rpc.*interrupt,DELETE .*inbox.*,POST \/api\/session\/S\/interrupt/)
    expect(await expectWorking(rig.editor, rig.model, sessionId)).not.toContain("Never read")
  })

  it("interrupts nothing through the plugins once a later prompt has come", async () => {
    const sessionId = await rig.session()
    const { response, request } = await startHeld(rig.editor, rig.model, sessionId)
    const input = { sessionID: sessionId, intent: "cancel", fence: false, turn: "earlier", interruptCycle: true }
    const at = new URLSearchParams({ "location[directory]": rig.sandbox.project }).toString()
    const answer = await rig.server.api("POST", `/api/rpc/acp-lifetime/interrupt?${at}`, { input })
    expect(answer).toEqual({ output: { heard: false } })
    expect(await rig.server.api("GET", "/api/session/active")).toHaveProperty(["data", sessionId])
    rig.editor.cancel(sessionId)
    await Promise.all([response, request.outcome])
  })
})
