/** A turn's outcome stays true when the wrapped agent or its host is killed. */
import { globSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { eventually, isRunning } from "../cliSupport.ts"
import { steer } from "../faults/support.ts"
import { kill } from "../host/support.ts"
import { startWorld } from "./support.ts"

it("fails a turn whose agent was killed, although the next agent answers a steer in it", async () => {
  const world = await startWorld()
  world.agent.handle("session/load", () => ({}))
  const { editor, id } = await world.open()
  const failed = expect(editor.prompt(id, "Go")).rejects.toThrow(/broke off.*SIGKILL/s)
  const first = await world.agent.nextPrompt()
  first.say("Half")
  await steer(editor, id, "Use pnpm")
  await editor.waitForText(id, "Half")
  process.kill(first.run.pid, "SIGKILL")

  const second = await world.agent.nextPrompt()
  second.say("Steered.")
  second.end()
  await failed
  expect(editor.text(id)).toMatch(/^Half.*broke off.*Steered\.$/s)
  await world.turn(editor, id, "Again")
})

it("does not run a prompt again after its host was killed at the reply's first chunk", async () => {
  const world = await startWorld()
  world.agent.handle("session/load", () => ({}))
  const { editor, id } = await world.open(["--persist"])
  await world.turn(editor, id, "Earlier")
  const log = readFileSync(globSync(join(world.root, "state", "**", "host.log"))[0]!, "utf8")
  const hostPid = Number(/process (\d+)/.exec(log)![1])

  void editor.prompt(id, "Once")
  const open = await world.agent.nextPrompt()
  open.say("First chunk")
  process.kill(hostPid, "SIGKILL")
  await kill(editor)
  await expect.poll(() => [hostPid, open.run.pid].filter(isRunning), eventually).toEqual([])

  const next = world.editor(["--persist"])
  await next.initialize()
  await next.loadSession(id)
  const answer = next.prompt(id, "Afterwards")
  const first = await world.agent.nextPrompt()
  first.end()
  expect(first.text).toBe("Afterwards")
  await answer
  expect(next.text(id)).toContain("“Once” was cut off")
})
