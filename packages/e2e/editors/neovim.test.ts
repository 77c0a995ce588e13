/** One chat in CodeCompanion, from top to bottom: each test goes on where the one before it ended. */
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { Latch, messageText, type Replies } from "../src/index.ts"
import { type Chat, expectRecording, plugins, startNeovim, startReplay } from "./neovim.ts"
import { type Rig, startRig } from "./rig.ts"

const resources = new AsyncDisposableStack()
let rig: Rig
let chat: Chat

beforeAll(async () => {
  rig = await startRig(resources)
  await rig.sandbox.write("AGENTS.md", "Be brief.\n")
  chat = await (plugins ? startNeovim(rig, plugins) : startReplay(rig, resources))
})
afterAll(() => resources.disposeAsync())

const script = (marker: string, replies: Replies) => rig.model.script(replies, { marker })
const see = (text: string) => expect.poll(() => chat.read()).toContain(text)

async function turn(message: string, reply: string): Promise<void> {
  await chat.send(message)
  await see(reply)
  await chat.idle()
}

/** Cancels, and waits for the agent's answer, which the editor does not wait for. */
async function cancel(): Promise<void> {
  const from = rig.frames().length
  await chat.press("q")
  await rig.frame(({ result }) => JSON.stringify(result ?? "").includes("cancelled"), from)
}

describe(plugins ? "the real CodeCompanion in Neovim" : "CodeCompanion's recorded frames", () => {
  it("runs a command that comes after context", async () => {
    const model = script("Say hello to bob.", ["Hello, bob."])
    await turn("\\greet bob", "Hello, bob.")
    const said = model.requests[0]?.messages.filter(({ role }) => role === "user").map(messageText)
    expect(said).toEqual([expect.stringMatching(/Sharing .*AGENTS\.md/), "Say hello to bob."])
  })

  it("sets a command's cycles apart", async () => {
    let reviews = 0
    const review = () =>
      JSON.stringify({ verdict: reviews++ === 0 ? "continue" : "done", reason: "Checked", next_step: "Go on" })
    rig.model.script(review, { when: ({ last }) => last.includes('"verdict"') })
    script("sort the fruit", ["Apples are done.", "Pears are done."])
    await turn("\\goal sort the fruit", "Apples are done.\n\nPears are done.")
  })

  it("does not start a cancelled goal again with the next message", async () => {
    const goal = script("make it green", [["Working on it.", { hold: new Latch() }]])
    await chat.send("\\goal make it green")
    await see("Working on it.")
    await cancel()
    const next = script("never mind", ["As you wish."])
    await turn("never mind", "As you wish.")
    expect([goal.requests.length, next.requests[0]?.last]).toEqual([1, "never mind"])
  })

  it("keeps the message that follows a command with no output", async () => {
    await turn("\\goal clear", "Ran `/goal clear`.")
    script("Still there?", ["Still here."])
    await turn("Still there?", "Still here.")
  })

  it("says so when the message after a Cancel before any text is lost, and runs nothing", async () => {
    const hold = new Latch()
    script("Think hard", [[{ hold }]])
    await chat.send("Think hard")
    await hold.reached
    await cancel()
    const calls = rig.model.requests.length
    await turn("Lost on the way", "No new message arrived")
    expect(rig.model.requests).toHaveLength(calls)
  })

  it("shows a request that came with no prompt open under the next prompt", async () => {
    const job = { command: "until [ -e go ]; do sleep 0.1; done", background: true }
    const removal = { tool: "shell", input: { command: "rm go" } }
    script("Start the job", [{ tool: "shell", input: job }, "Started.", removal, "Removed."])
    await turn("Start the job", "Started.")
    const from = rig.frames().length
    await rig.sandbox.write("go", "")
    await rig.frame(({ method }) => method === "session/request_permission", from)
    expect(await chat.read()).not.toContain("Approval Required")
    script("What now?", ["Nothing is left."])
    await chat.send("What now?")
    await see("Approval Required")
    await chat.press("g2")
    await see("Removed.\n\nNothing is left.")
    await chat.idle()
  })

  it.runIf(plugins)("has sent the frames that a replay sends", () => expectRecording(rig))
})
