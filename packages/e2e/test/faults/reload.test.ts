import { join } from "node:path"
import { expect, it } from "vitest"
import { eventually } from "../cliSupport.ts"
import { heard, writePlugin } from "./plugin.ts"
import { expectMcp, expectWorking, first, mcpServers, shown, startHeld, useRig } from "./support.ts"

const rig = useRig()

/** A session in a project of its own, whose plugin is the test's to change. */
async function project(name: string) {
  const { editor, sandbox } = rig
  const cwd = join(sandbox.root, name)
  await writePlugin(sandbox, { project: cwd })
  const sessionId = await rig.session({ cwd, mcpServers })
  const edit = async () => {
    await writePlugin(sandbox, { project: cwd, edition: 2 })
    await editor.waitForUpdate(sessionId, "available_commands_update", (it) => JSON.stringify(it).includes("Edition 2"))
  }
  return { sessionId, edit }
}

async function inGap(sessionId: string) {
  const response = rig.editor.prompt(sessionId, `/hold ${rig.model.script(["Round one."]).marker}`)
  await rig.events.waitFor(first("session.execution.succeeded", sessionId))
  return { response }
}

it("ends a command with an error when its plugin is edited between cycles, and runs the new one", async () => {
  const { sessionId, edit } = await project("edited in a gap")
  const { response } = await inGap(sessionId)
  await edit()
  await expect(response).rejects.toThrow("The plugin faults was unloaded while /hold was running")
  expect(heard(rig.sandbox, sessionId)).toEqual(["signal disconnect"])
  await expectMcp(rig.editor, rig.model, sessionId, "/thrice ")
})

it("shows the rest of the cycle before that error", async () => {
  const { sessionId, edit } = await project("edited in a cycle")
  const { hold, response } = await startHeld(rig.editor, rig.model, sessionId, "/hold ")
  await edit()
  hold.open()
  await expect(response).rejects.toThrow("was unloaded")
  expect(shown(rig.editor, sessionId)).toEqual(["message: So far and the rest."])
})

it("still cancels the cycle of a command whose plugin was edited", async () => {
  const { sessionId, edit } = await project("edited and cancelled")
  const { request, response } = await startHeld(rig.editor, rig.model, sessionId, "/hold ")
  await edit()
  rig.editor.cancel(sessionId)
  expect(await response).toMatchObject({ stopReason: "cancelled" })
  expect(await request.outcome).toBe("aborted")
  await expectWorking(rig.editor, rig.model, sessionId)
})

it.each(["between cycles", "in a cycle"])(
  "still cancels a command whose directory was unloaded %s, however slowly it loads again",
  async (when) => {
    const { editor, model, proxy, sandbox } = rig
    const { sessionId } = await project(`unloaded ${when}`)
    const { response } = await (when === "in a cycle"
      ? startHeld(editor, model, sessionId, "/hold ")
      : inGap(sessionId))
    await rig.server.api("POST", "/api/location/reload")
    const loading = proxy.hold(/rpc\/.*\/interrupt$/, "request")
    editor.cancel(sessionId)
    expect(await response).toMatchObject({ stopReason: "cancelled" })
    // The kit also acts on the interrupted cycle, and the stop that follows must not count as a second.
    if (when === "in a cycle") await expect.poll(() => heard(sandbox, sessionId), eventually).toContain("hook cancel")
    const next = expectMcp(editor, model, sessionId, "/thrice ")
    loading.release()
    await next
    expect(heard(sandbox, sessionId)).toEqual(["signal cancel", "hook cancel"])
  },
)
