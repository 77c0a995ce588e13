/** A turn's outcome stays true when the wrapped agent or its host is killed. */
import { expect, it } from "vitest"
import { steer } from "../faults/support.ts"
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
