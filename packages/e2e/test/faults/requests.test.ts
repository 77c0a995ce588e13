/** How many requests the agent makes of the server. */
import { describe, expect, it } from "vitest"
import { updateOf } from "../../src/index.ts"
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

describe("after a cut of the stream", () => {
  /** A session that has run a turn. */
  async function used(): Promise<string> {
    const sessionId = await rig.session()
    await expectWorking(rig.editor, rig.model, sessionId)
    return sessionId
  }

  it("only the sessions that have changed are read, and each change is shown", async () => {
    const { editor, model, proxy, server } = rig
    const idle = [await used(), await used(), await rig.session()]
    const [renamed, switched, prompted, asked, rolledBack, deleted] = [
      await used(),
      await used(),
      await used(),
      await used(),
      await used(),
      await used(),
    ]
    await expectWorking(editor, model, await rig.session())
    const updateIn = (sessionId: string, kind: string, text: string, from: number) =>
      editor.waitFor(
        (frame) => updateOf(frame, sessionId)?.sessionUpdate === kind && JSON.stringify(frame).includes(text),
        from,
      )

    const silent = proxy.silence(({ type }) => type === "session.agent.selected")
    await server.api("POST", `/api/session/${switched}/agent`, { agent: "plan" })
    await silent
    await server.api("PATCH", `/api/session/${renamed}`, { title: "Renamed" })
    await server.api("POST", `/api/session/${prompted}/prompt`, { text: model.script(["In the gap."]).marker })
    await server.api("POST", `/api/experimental/session/${prompted}/wait`)
    await server.api("POST", `/api/session/${asked}/form`, { title: "Which?", fields: [{ key: "q0", type: "string" }] })
    const { data } = await server.api<{ data: Array<{ id: string }> }>(
      "GET",
      `/api/session/${rolledBack}/message?type=user`,
    )
    await server.api("POST", `/api/session/${rolledBack}/revert/stage`, { messageID: data[0]?.id, files: false })
    await server.api("POST", `/api/session/${rolledBack}/revert/commit`)
    await server.api("DELETE", `/api/session/${deleted}`)
    const [firstRequest, from] = [proxy.requests.entries.length, editor.frames.length]
    proxy.cut()

    await updateIn(renamed, "session_info_update", "Renamed", from)
    await updateIn(switched, "config_option_update", '"currentValue":"plan"', from)
    await editor.waitForText(prompted, "In the gap.")
    await editor.waitFor(({ method }) => method === "elicitation/create", from)
    for (const sessionId of [rolledBack, deleted])
      await proxy.requests.waitFor((line) => line.includes(sessionId), firstRequest)
    await expectWorking(editor, model, renamed)
    const requests = proxy.requests.entries.slice(firstRequest)
    expect(requests.filter((line) => idle.some((sessionId) => line.includes(sessionId)))).toEqual([])
    for (const sessionId of idle) await expectWorking(editor, model, sessionId)
  })

  it("every session is read if the server cannot say which have changed", async () => {
    const sessionId = await used()
    await used()
    const from = rig.proxy.requests.entries.length
    rig.proxy.drop(/GET \/api\/session$/, "request")
    rig.proxy.cut()
    await rig.proxy.requests.waitFor((line) => line === `GET /api/session/${sessionId}/inbox`, from)
    rig.proxy.heal()
    await expectWorking(rig.editor, rig.model, sessionId)
  })
})
