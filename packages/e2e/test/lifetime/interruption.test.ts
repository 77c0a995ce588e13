/** Each way to stop a command on the kit, and quitting, which is none of them. */
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { versions } from "../../../opencode/test/world.ts"
import { type Call, ephemeralAgent, Latch, updateOf } from "../../src/index.ts"
import { type Stage, startStage } from "./support.ts"

describe.each(versions)("on OpenCode %s", (version) => {
  let stage: Stage

  beforeAll(async () => {
    stage = await startStage(
      ["promise", "effect"],
      { permissions: [{ action: "shell", resource: "*", effect: "ask" }] },
      version,
    )
  })
  afterAll(() => stage.close())

  const stops = {
    cancel: (sessionId: string) => stage.editor.cancel(sessionId),
    "request-cancel": (_: string, answer: Call<unknown>) => stage.editor.cancelRequest(answer),
    close: (sessionId: string) => stage.editor.request("session/close", { sessionId }),
    delete: (sessionId: string) => stage.editor.request("session/delete", { sessionId }),
  }
  const intents = Object.keys(stops) as Array<keyof typeof stops>
  const hooksOf = (intent: string) => [`hook effect ${intent}`, `hook promise ${intent}`]

  // Each fixture also has a hook that hangs and one that throws.
  describe.each(["promise", "effect"])("/%s", (name) => {
    it.each(intents)("is stopped by %s in its gap", async (intent) => {
      const session = await stage.session()
      const script = stage.model.script(() => "Cycle.")
      const answer = session.prompt(`/${name} ${script.marker}`)
      await session.until("gap")
      const stopped = stops[intent](session.id, answer)

      expect(await answer).toMatchObject({ stopReason: "cancelled" })
      await Promise.all([stopped, session.until("end"), ...hooksOf(intent).map((hook) => session.until(hook))])
      expect(await session.notes()).toContain(`abort ${intent}`)
      expect(await session.hooks()).toEqual(hooksOf(intent))
      expect(script.requests).toHaveLength(1)
    })

    it("is stopped mid-text, and the next prompt is untouched", async () => {
      const session = await stage.session()
      const script = stage.model.script([["Working. ", { hold: new Latch() }]])
      const answer = session.prompt(`/${name} ${script.marker}`)
      await stage.editor.waitForText(session.id, "Working. ")
      stage.editor.cancel(session.id)
      const next = session.prompt(stage.model.script(["Next."]).marker)

      expect(await answer).toMatchObject({ stopReason: "cancelled" })
      expect(await script.requests[0]?.outcome).toBe("aborted")
      expect(await next).toMatchObject({ stopReason: "end_turn" })
      expect(session.text()).toBe("Working. Next.")
      expect(await session.hooks()).toEqual(hooksOf("cancel"))
    })
  })

  it("closes the tool call and withdraws the permission request before it answers", async () => {
    const { editor, model } = stage
    const session = await stage.session()
    const from = editor.frames.length
    const answer = session.prompt(`/promise ${model.script([{ tool: "shell", input: { command: "true" } }]).marker}`)
    const asked = await editor.waitFor(({ method }) => method === "session/request_permission", from)
    editor.cancel(session.id)

    const response = await editor.responseTo(answer)
    expect(response.result).toMatchObject({ stopReason: "cancelled" })
    const before = editor.frames.slice(asked.index, response.index)
    expect(before).toContainEqual(
      expect.objectContaining({ method: "$/cancel_request", params: { requestId: asked.id } }),
    )
    expect(before.map((frame) => updateOf(frame, session.id))).toContainEqual(
      expect.objectContaining({ sessionUpdate: "tool_call_update", status: "failed" }),
    )
  })

  it("fires the hooks once for each Cancel of an idle session", async () => {
    const session = await stage.session()
    stage.editor.cancel(session.id)
    expect(await session.prompt(stage.model.script(["Fine."]).marker)).toMatchObject({ stopReason: "end_turn" })
    expect(await session.hooks()).toEqual(hooksOf("cancel"))
    stage.editor.cancel(session.id)
    await session.until("hook promise cancel", 2)
  })

  it("fires the hooks once for a Cancel that races its prompt to the server", async () => {
    const session = await stage.session()
    const rounds = 10
    for (let round = 0; round < rounds; round++) {
      const answer = session.prompt(stage.model.script([{ hold: new Latch() }]).marker)
      stage.editor.cancel(session.id)
      expect(await answer).toMatchObject({ stopReason: "cancelled" })
    }
    expect(await session.prompt(stage.model.script(["Fine."]).marker)).toMatchObject({ stopReason: "end_turn" })
    expect((await session.hooks()).filter((hook) => hook === "hook promise cancel")).toHaveLength(rounds)
  })

  it("interrupts the next cycle of a plugin without the kit, on a server without the companion", async () => {
    const session = await stage.session()
    const script = stage.model.script((_, index) => (index === 0 ? "One. " : [{ hold: new Latch() }]))
    const answer = session.prompt(`/stubborn ${script.marker}`)
    await session.until("gap")
    stage.editor.cancel(session.id)
    expect(await answer).toMatchObject({ stopReason: "cancelled" })

    // No later reply ever ends, so the executor gets through its cycles only if each is interrupted.
    await session.endGap()
    await session.until("end")
    expect(await session.prompt(stage.model.script(["Next."]).marker)).toMatchObject({ stopReason: "end_turn" })
    expect(session.text()).toBe("One. Next.")
  })

  it.each(["stdin", "SIGTERM", "SIGKILL"] as const)(
    "quitting by %s leaves the command running in the host",
    async (how) => {
      const editor = await stage.connect()
      const session = await stage.session(editor)
      const script = stage.model.script(["One.", "Two."])
      void session.prompt(`/promise ${script.marker}`)
      await session.until("gap")
      if (how === "stdin") editor.process.closeStdin()
      else editor.process.signal(how)
      await editor.process.exited
      await session.endGap()
      await session.until("end")
      expect([await session.notes(), script.requests.length]).toEqual([["start", "gap", "end"], 2])
    },
  )

  describe("quitting with --ephemeral", () => {
    it.each(["stdin", "SIGTERM", "SIGINT", "SIGHUP"] as const)("by %s is a disconnect", async (how) => {
      const editor = await stage.connect(ephemeralAgent)
      const session = await stage.session(editor)
      const held = new Latch()
      const script = stage.model.script([["Working", { hold: held }]])
      void session.prompt(`/promise ${script.marker}`)
      await editor.waitForText(session.id, "Working")
      if (how === "stdin") editor.process.closeStdin()
      else editor.process.signal(how)
      await editor.process.exited

      await session.until("abort disconnect")
      held.open()
      expect(await script.requests[0]?.outcome).toBe("completed")
      await session.until("end")
      expect(await session.hooks()).toEqual([])
      expect(session.events("session.execution.interrupted")).toEqual([])
    })

    it("leaves a command that opted in running", async () => {
      const editor = await stage.connect(ephemeralAgent)
      const session = await stage.session(editor)
      const script = stage.model.script(["One.", "Two."])
      void session.prompt(`/effect-stay ${script.marker}`)
      await session.until("gap")
      await editor.close()
      await session.endGap()
      await session.until("end")
      expect(await session.notes()).toEqual(["start", "gap", "end"])
      expect(script.requests).toHaveLength(2)
    })
  })
})
