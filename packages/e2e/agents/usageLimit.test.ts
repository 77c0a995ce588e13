/** The pause at a usage limit, on the real Codex and Claude behind `acp-lifetime wrap`. */
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import type { Reply } from "../src/index.ts"
import { conversation, startSubject, type Subject } from "./subject.ts"

const inDays = (days: number) => Math.round(Date.now() / 1000) + days * 86_400
const plan = (days: number): Reply => ({
  status: 429,
  body: { error: { type: "usage_limit_reached", plan_type: "plus", resets_at: inDays(days) } },
})

/** Claude tries again by itself for minutes, unless it is told not to. */
const rateLimit: Reply = { status: 429, headers: { "x-should-retry": "false" } }
const noCredit = {
  codex: { status: 429, body: { error: { type: "insufficient_quota", code: "insufficient_quota" } } },
  claude: {
    status: 400,
    body: { error: { type: "invalid_request_error", message: "Your credit balance is too low." } },
  },
}

describe.each(["codex", "claude"] as const)("%s, wrapped", (name) => {
  let subject: Subject
  beforeAll(async () => {
    subject = await startSubject(name, true)
  })
  afterAll(() => subject.close())

  it.each([
    ["a rate limit", rateLimit],
    ["a spent quota", noCredit[name]],
  ])("pauses a loop at %s, and goes on with its round at a new prompt", async (_, refusal) => {
    const { editor, model } = subject
    const id = await subject.newSession()
    const script = model.script([refusal, "Finished."])
    await editor.prompt(id, `/loop 1s --times 1 ${script.marker}`)
    await editor.waitForText(id, "A usage limit was reached")
    expect(script.requests).toHaveLength(1)
    await editor.prompt(id, model.script(["Next."]).marker)
    expect(editor.text(id)).toMatch(/Paused until .*Finished\..*Next\./s)
    expect(editor.text(id)).not.toContain("failed")
    expect(conversation(script.requests[1]!).split(script.marker)).toHaveLength(2)
  })

  it("does not take the model's words for a limit", async () => {
    const id = await subject.newSession()
    const script = subject.model.script(["exceeded retry limit, last status: 429 Too Many Requests"])
    await subject.editor.prompt(id, `/loop 1s --times 1 ${script.marker}`)
    await subject.editor.waitForText(id, "has ended after 1 round")
    expect(subject.editor.text(id)).not.toContain("Paused")
  })

  it.runIf(name === "codex")("reads the reset that the agent names", async () => {
    const id = await subject.newSession()
    await subject.editor.prompt(id, `/bg ${subject.model.script([plan(3)]).marker}`)
    await subject.editor.waitForText(id, "Paused until you resume it")
    await subject.editor.prompt(id, "/stop")
  })

  it.runIf(name === "codex")("says why nothing happens while the agent itself waits at a rate limit", async () => {
    const id = await subject.newSession()
    const script = subject.model.script([{ status: 429, headers: { "retry-after": "600" } }])
    await subject.editor.prompt(id, `/bg ${script.marker}`)
    await subject.editor.waitForText(id, "The agent waits to try again")
    await subject.editor.prompt(id, "/stop")
  })

  it("takes up the agent's own goal again", async () => {
    const { editor, model } = subject
    const id = await subject.newSession()
    const objective = `climb-${crypto.randomUUID()}`
    // Codex runs its second round with no prompt open.
    const replies = [...(name === "codex" ? ["One.", plan(0.1)] : [rateLimit]), "Two."]
    const isAbout = (request: Parameters<typeof conversation>[0]) => conversation(request).includes(objective)
    const rounds = model.script((_, index) => replies[index] ?? { status: 400 }, {
      when: (request) => isAbout(request) && !!request.body.tools?.length && !request.last.includes("[SUGGESTION MODE"),
    })
    model.script(() => '{"ok":true,"reason":"Done."}', {
      when: (request) => isAbout(request) && conversation(request).includes("stopping condition been satisfied"),
    })
    await editor.prompt(id, `/goal ${objective}`).catch(() => {})
    await editor.waitForText(id, "A usage limit was reached")
    await editor.prompt(id, "/bg later")
    await editor.waitForText(id, "Two.")
    expect(conversation(rounds.requests[replies.length - 1]!)).toContain(
      name === "codex" ? "thread goal" : "Continue from where",
    )
    await editor.prompt(id, "/stop")
  })
})
