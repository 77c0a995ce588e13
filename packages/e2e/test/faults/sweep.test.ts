import { expect, it } from "vitest"
import { choose } from "../../src/index.ts"
import { type Match, question, sessionOf, shell, shown, subagent, useRig } from "./support.ts"

const rig = useRig()

const expected = [
  "thought: Let me think.",
  "message: One two.",
  "shell: pending",
  "shell: in_progress",
  "session/request_permission",
  "shell: completed",
  "question: pending",
  "question: in_progress",
  "elicitation/create",
  "question: completed",
  "message: Delegating.",
  "subagent: pending",
  "subagent: in_progress",
  "message: The child looks.",
  "shell: pending",
  "shell: in_progress",
  "session/request_permission",
  "shell: completed",
  "message: The child is done.",
  "subagent: completed",
  "message: All done.",
]

/**
 * The turn waits for the user three times, which divides it into four stretches. In each, the stream breaks at the event
 * with this index. Returns how many stretches had such an event.
 */
async function richTurn(index: number, lasting: boolean): Promise<number> {
  const { editor, model } = rig
  const child = model.script([["The child looks.", shell("echo inner")], "The child is done."])
  const script = model.script([
    [{ reasoning: "Let me " }, { reasoning: "think." }, "One ", "two.", shell("echo outer")],
    question,
    ["Delegating.", subagent(child.marker)],
    "All done.",
  ])
  const sessionId = await rig.session()
  const stalled: Match = (event) =>
    ["permission.asked", "form.created"].includes(event.type) ||
    (event.type === "session.execution.succeeded" && sessionOf(event) === sessionId)

  let cuts = 0
  const arm = (): void => {
    let seen = 0
    // The title is made beside the turn, so its events may follow the turn's last.
    const reached: Match = (event) => sessionOf(event) && !/renamed|usage/.test(event.type) && seen++ === index
    void rig.lose(reached, lasting ? stalled : undefined).then(() => cuts++)
  }
  editor.onPermission((request, context) => {
    arm()
    return choose("allow_once")(request, context)
  })
  editor.onElicitation(() => {
    arm()
    return { action: "accept", content: { q0: "Red" } }
  })
  arm()
  const response = await editor.prompt(sessionId, script.marker)
  rig.proxy.heal()

  expect.soft(shown(editor, sessionId), `cut at event ${index}`).toEqual(expected)
  expect.soft(response, `cut at event ${index}`).toMatchObject({ stopReason: "end_turn", usage: { totalTokens: 90 } })
  await editor.request("session/close", { sessionId })
  return cuts
}

it.each([
  { lasting: false, until: "it is opened again" },
  { lasting: true, until: "the server waits or has finished" },
])(
  "shows the same turn when the stream is lost from any one event until $until",
  { timeout: 300_000 },
  async ({ lasting }) => {
    let total = 0
    for (let index = 0, cuts = 1; cuts > 0; index++) total += cuts = await richTurn(index, lasting)
    expect(total).toBeGreaterThan(65)
  },
)
