import { describe, expect, it } from "vitest"
import { type Editor, unanswered } from "../../src/index.ts"
import { heard, writePlugin } from "./plugin.ts"
import { connect, expectWorking, first, shell, shown, startHeld, steer, useRig, lastTurnId } from "./support.ts"

const rig = useRig(writePlugin)

async function doomed(): Promise<{ editor: Editor; sessionId: string; kill: () => Promise<unknown> }> {
  const editor = await connect(rig.sandbox, rig.proxy)
  const kill = () => {
    editor.process.signal("SIGKILL")
    return editor.process.exited
  }
  return { editor, kill, sessionId: (await editor.newSession()).sessionId }
}

const said = (sessionId: string): Array<string> =>
  shown(rig.editor, sessionId).filter((line) => !line.startsWith("user"))

describe("after an agent is killed, another", () => {
  it("loads its running turn, and gets the whole text once", async () => {
    const { editor, sessionId, kill } = await doomed()
    const { hold, request } = await startHeld(editor, rig.model, sessionId)
    await kill()
    await rig.editor.loadSession(sessionId)
    hold.open()
    await rig.editor.waitForText(sessionId, "the rest.")
    expect(await request.outcome).toBe("completed")
    await expectWorking(rig.editor, rig.model, sessionId)
    expect(said(sessionId)).toEqual(["message: So far and the rest.", "message: Still here."])
  })

  it("is asked for the permission that was open", async () => {
    const { editor, sessionId, kill } = await doomed()
    editor.onPermission(unanswered)
    void editor.prompt(sessionId, rig.model.script([shell("echo hi"), "Done."]).marker)
    await editor.waitFor(({ method }) => method === "session/request_permission")
    await kill()
    await rig.editor.loadSession(sessionId)
    await rig.editor.waitForText(sessionId, "Done.")
    expect(said(sessionId).filter((line) => !/pending|in_progress/.test(line))).toEqual([
      "session/request_permission",
      "shell: completed",
      "message: Done.",
    ])
  })

  it("finds that a command was told of a disconnect, and that its cycle ran on", async () => {
    const { editor, sessionId, kill } = await doomed()
    const { hold, request } = await startHeld(editor, rig.model, sessionId, "/hold ")
    await kill()
    await expect.poll(() => heard(rig.sandbox, sessionId), { timeout: 30_000 }).toEqual(["signal disconnect"])
    hold.open()
    expect(await request.outcome).toBe("completed")
    await rig.events.waitFor(first("session.execution.succeeded", sessionId))
    await rig.editor.loadSession(sessionId)
    await expectWorking(rig.editor, rig.model, sessionId)
    expect(said(sessionId)).toEqual(["message: So far and the rest.", "message: Still here."])
    expect(heard(rig.sandbox, sessionId)).toEqual(["signal disconnect"])
  })

  it.each([
    { step: "stage", what: "reply", method: "session/load" },
    { step: "commit", what: "request", method: "session/resume" },
  ] as const)("commits no rollback that was cut off at the $what of its $step", async ({ step, what, method }) => {
    const { editor, sessionId, kill } = await doomed()
    await editor.prompt(sessionId, rig.model.script(["Worth keeping."]).marker)
    const held = rig.proxy.hold(new RegExp(`revert/${step}`), what)
    if (step === "stage") void editor.prompt(sessionId, "/undo")
    else void editor.request("_session/rewind", { sessionId, cursorId: await lastTurnId(rig.server, sessionId) })
    await held.reached
    await kill()
    held.cut()
    expect(await rig.server.api("GET", `/api/session/${sessionId}`)).toHaveProperty("data.revert")

    await rig.editor.request(method, { sessionId, cwd: rig.sandbox.project, mcpServers: [] })
    expect(await expectWorking(rig.editor, rig.model, sessionId)).toContain("Worth keeping.")
  })

  it.each(["before the load", "after the load", "by this agent"])(
    "keeps its steer out of the next prompt if the turn is stopped %s",
    async (when) => {
      const { editor, sessionId, kill } = await doomed()
      await startHeld(editor, rig.model, sessionId)
      await steer(editor, sessionId, "A stranded steer")
      await kill()

      if (when !== "before the load") await rig.editor.loadSession(sessionId)
      if (when === "by this agent") rig.editor.cancel(sessionId)
      else await rig.server.api("POST", `/api/session/${sessionId}/interrupt`)
      await rig.events.waitFor(first("session.execution.interrupted", sessionId))
      if (when === "before the load") await rig.editor.loadSession(sessionId)
      await rig.editor.waitForText(sessionId, "So far")
      expect(await expectWorking(rig.editor, rig.model, sessionId)).not.toContain("stranded")
    },
  )
})
