import { expect, it } from "vitest"
import { versions } from "../../../opencode/test/world.ts"
import { createSandbox, Editor, installOpenCode, lifetimeAgent, startModel } from "../../src/index.ts"
import { executors } from "./support.ts"

it.each(versions)(
  "keeps a cancelled plugin from the model until the next prompt, on %s (report 2)",
  async (version) => {
    await using model = await startModel()
    await using sandbox = await createSandbox({ model, plugins: [executors] })
    await using editor = new Editor(lifetimeAgent({ ...sandbox, binary: await installOpenCode(version) }))
    await editor.initialize()
    const [{ sessionId }, control] = await Promise.all([editor.newSession(), editor.newSession()])

    const script = model.script(() => "Cycle. ")
    const answer = editor.prompt(sessionId, `/stubborn ${script.marker}`)
    await editor.prompt(control.sessionId, `/await-gap ${sessionId}`)
    editor.cancel(sessionId)
    expect(await answer).toMatchObject({ stopReason: "cancelled" })
    await editor.prompt(control.sessionId, `/play-out ${sessionId}`)
    expect(model.requests).toHaveLength(1)

    expect(await editor.prompt(sessionId, model.script(["Next."]).marker)).toMatchObject({ stopReason: "end_turn" })
    expect(editor.text(sessionId)).toBe("Cycle. Next.")

    // The fence is down again: the same command now runs all of its cycles.
    expect(await editor.prompt(sessionId, `/stubborn ${script.marker}`)).toMatchObject({ stopReason: "end_turn" })
    expect(script.requests).toHaveLength(5)

    // A prompt that follows Cancel at once, as Zed's "Send Now" does, does not let the stopped executor through.
    const hasty = (await editor.newSession()).sessionId
    void editor.prompt(hasty, `/stubborn ${script.marker}`)
    await editor.prompt(control.sessionId, `/await-gap ${hasty}`)
    editor.cancel(hasty)
    expect(await editor.prompt(hasty, model.script(["Next."]).marker)).toMatchObject({ stopReason: "end_turn" })
    await editor.prompt(control.sessionId, `/play-out ${hasty}`)
    expect(script.requests).toHaveLength(6)
  },
)
