/** One thread in the real Zed, from top to bottom: each test goes on where the one before it ended. */
import { afterAll, afterEach, beforeAll, expect, it } from "vitest"
import type { Replies } from "../src/index.ts"
import { type Rig, startRig } from "./rig.ts"
import { configureZed, startZed, type Zed } from "./zed.ts"

const resources = new AsyncDisposableStack()
let rig: Rig
let zed: Zed

const source = "export function sum(numbers) {\n  return numbers.reduce((a, b) => a + b)\n}\n"
const check = `echo "ok    adds two numbers"
until [ -e go ]; do sleep 0.1; done
echo "FAIL  adds an empty list"
exit 3
`

beforeAll(async () => {
  rig = await startRig(resources)
  await rig.sandbox.write("check.sh", check)
  await configureZed(rig, resources)
  zed = await startZed(rig, resources, await rig.sandbox.write("sum.js", source))
  // Zed drops keys until it has drawn the file. The first ones close the project panel.
  await zed.see("numbers")
  await zed.press("ctrl+b")
  await zed.newThread()
})
afterEach(({ task }) => zed.screenshot(task.name.replaceAll(/\W+/g, "-")))
afterAll(() => resources.disposeAsync())

const script = (marker: string, replies: Replies) => rig.model.script(replies, { marker })

it("keeps /goal in the input when it is picked from the menu, and shows its usage as a reply", async () => {
  const from = rig.frames().length
  await zed.paste("/goa")
  await zed.see("keep working")
  await zed.press("Return")
  await zed.see(", if any")
  expect(rig.frames().slice(from)).not.toContainEqual(expect.objectContaining({ method: "session/prompt" }))
  await zed.press("Return")
  expect(await rig.answer("session/prompt", from)).toMatchObject({ result: { stopReason: "end_turn" } })
  await zed.see("Usage: /goal")
})

it("shows a shell's output while it runs and its exit code, and asks a question as choices", async () => {
  const options = [
    { label: "Zero", description: "Start the sum at 0" },
    { label: "An error", description: "Throw a RangeError" },
  ]
  const question = { header: "Empty list", question: "What should an empty list give?", options }
  const model = script("Make the checks pass", [
    { tool: "shell", input: { command: "sh check.sh" } },
    ["One check fails, and there are two ways to mend it.", { tool: "question", input: { questions: [question] } }],
    "Then it will throw.",
  ])
  const from = await zed.send("Make the checks pass")
  expect(await zed.see("adds two numbers")).not.toContain("FAIL")
  await rig.sandbox.write("go", "")
  const screen = await zed.see("Answer in a message")
  expect(screen.match(/two numbers|FAIL|Exited with code 3/g)).toEqual(["two numbers", "FAIL", "Exited with code 3"])
  await zed.screenshot("readme")
  await zed.click("An error")
  await rig.answer("session/prompt", from)
  expect(model.requests[2]?.last).toContain("An error")
})

it("sets a command's cycles apart and shows the command as typed, live and on load", async () => {
  const verdict = (verdict: string) => JSON.stringify({ verdict, reason: "Checked", next_step: "Go on" })
  let reviews = 0
  rig.model.script(() => verdict(reviews++ === 0 ? "continue" : "done"), {
    when: ({ last }) => last.includes('"verdict"'),
  })
  script("make it green", ["Apples are done.", "Pears are done."])
  await rig.answer("session/prompt", await zed.send("/goal make it green"))
  const apart = /^Apples are done\.\nPears are done\.$/m
  expect(await zed.see("Pears are done")).toMatch(apart)
  await zed.reopen()
  const screen = await zed.see("Pears are done")
  expect(screen).toMatch(apart)
  expect(screen).toContain("/goal make it green")
})

it("takes a command after each of 20 loads", { timeout: 1_800_000 }, async () => {
  for (let load = 1; load <= 20; load++) {
    await zed.reopen()
    // Zed may handle keys before frames that came earlier. Its input names commands once it has taken in the list.
    await zed.see("for commands")
    // Zed sends no prompt for a command that is not in its list. This one changes nothing.
    await rig.answer("session/prompt", await zed.send("/undo 0"))
  }
})
