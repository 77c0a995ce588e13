/** Budgets and provider errors on each agent behind `acp-lifetime wrap`. */
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { agentNames, choose } from "../src/index.ts"
import { startSubject, type Subject } from "./subject.ts"
import { cell } from "./table.ts"

describe.each(agentNames)("%s, wrapped", (name) => {
  let subject: Subject
  beforeAll(async () => {
    subject = await startSubject(name, true)
    subject.editor.onPermission(choose("allow_once"))
  })
  afterAll(() => subject.close())

  /** Sends a prompt, and returns the text of its reply. */
  async function type(id: string, prompt: string) {
    const before = subject.editor.text(id).length
    await subject.editor.prompt(id, prompt)
    return subject.editor.text(id).slice(before)
  }

  /** A prompt that makes this many model calls, each of which spends `input` tokens and half as many on output. */
  const callsOf = (count: number, input = 10) =>
    subject.model.script((_, index) => [
      index + 1 < count ? subject.guardedShell() : "Done.",
      { usage: { input, output: input / 2 } },
    ])

  it("refuses the caps that the table says, with the reason", async () => {
    const id = await subject.newSession()
    for (const [row, amount] of [
      ["A cap on tokens", "45 tokens"],
      ["A cap in money", "$1"],
    ] as const) {
      const expected =
        cell(row, name) === "holds" ? /^The budget is/ : /^The budget was not changed. This agent reports/
      expect(await type(id, `/budget ${amount}`)).toMatch(expected)
    }
  })

  describe.runIf(cell("A cap on tokens", name) === "holds")("under a cap on tokens", () => {
    it("counts each call once, and stops a prompt within two calls of the cap", async () => {
      const id = await subject.newSession()
      await type(id, "/budget 1k tokens")
      await type(id, callsOf(3).marker)
      expect(await type(id, "/budget")).toContain("Budget: 45 tokens of 1,000 tokens spent.")

      await type(id, "/budget 45 tokens")
      const script = callsOf(12)
      expect(await subject.editor.prompt(id, script.marker)).toMatchObject({ stopReason: "cancelled" })
      expect(subject.editor.text(id)).toContain("The work was stopped. The budget is used up: 45 tokens of 45 tokens.")
      expect(await type(id, script.marker)).toContain("The budget is used up")
      expect(script.requests.length).toBeGreaterThanOrEqual(3)
      expect(script.requests.length).toBeLessThanOrEqual(5)
    })

    // Claude always reports the input that the start of a message names.
    it.skipIf(name === "claude")("stops the work if the provider gives no figures", async () => {
      const id = await subject.newSession()
      await type(id, "/budget 45 tokens")
      const script = callsOf(12, 0)
      expect(await type(id, script.marker)).toContain("No tokens were reported")
      expect(script.requests.length).toBeLessThanOrEqual(4)
    })
  })

  it("fails a turn that the provider refuses, and runs the next", async () => {
    const id = await subject.newSession()
    await expect(type(id, subject.model.script(() => ({ status: 400 })).marker)).rejects.toThrow()
    expect(await type(id, callsOf(1).marker)).toBe("Done.")
  })
})
