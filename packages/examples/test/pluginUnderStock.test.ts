/** What a plugin hears under stock `opencode acp`, as docs/guides/write-a-plugin.md tells it. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { createSandbox, Editor, Latch, startModel, type Step, stockAgent } from "@acp-lifetime/e2e"
import { expect, it } from "@effect/vitest"

it("under stock, only a Cancel during a cycle differs from a quit", async () => {
  await using model = await startModel()
  await using sandbox = await createSandbox({ model, plugins: [join(import.meta.dirname, "fixtures", "listener")] })
  await sandbox.write("heard", "")
  await using editor = new Editor(stockAgent(sandbox))
  await editor.initialize()

  const heardIn = (sessionId: string): Array<string> =>
    readFileSync(join(sandbox.project, "heard"), "utf8")
      .split("\n")
      .flatMap((line) => (line.startsWith(sessionId) ? line.slice(sessionId.length + 1) : []))
  const hears = (sessionId: string, ...lines: Array<string>) =>
    expect.poll(() => heardIn(sessionId), { timeout: 30_000 }).toEqual(lines)

  async function start(command: string, step: Step) {
    const { sessionId } = await editor.newSession()
    await editor.waitForUpdate(sessionId, "available_commands_update", ({ availableCommands }) =>
      availableCommands.some(({ name }) => name === command),
    )
    const script = model.script([step])
    const answer = editor.prompt(sessionId, `/${command} ${script.marker}`).catch(() => undefined)
    await script.request()
    return { sessionId, answer }
  }
  async function cancel(command: string, when: "cycle" | "gap"): Promise<string> {
    const { sessionId, answer } = await start(command, when === "gap" ? "Done" : ["Working", { hold: new Latch() }])
    if (when === "gap") await hears(sessionId, "gap")
    editor.cancel(sessionId)
    expect(await answer).toMatchObject({ stopReason: "cancelled" })
    return sessionId
  }

  // The gaps come first, so that the hooks of the later Cancels show that theirs would have fired by then.
  const [inGap, stayingInGap] = [await cancel("listen", "gap"), await cancel("stay", "gap")]
  await hears(await cancel("listen", "cycle"), "signal: disconnect", "hook: cancel")
  await hears(await cancel("stay", "cycle"), "signal: cancel", "hook: cancel")
  await hears(inGap, "gap", "signal: disconnect")
  await hears(stayingInGap, "gap")

  const { sessionId } = await start("listen", "Done")
  await hears(sessionId, "gap")
  // The server ends with the agent, which may be before the abort.
  await editor.close()
  expect([["gap"], ["gap", "signal: disconnect"]]).toContainEqual(heardIn(sessionId))
})
