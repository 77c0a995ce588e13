/** A message that is meant for one editor keeps its place among the session's updates. */
import { expect, it } from "vitest"
import { chunkOf } from "../../src/index.ts"
import { eventually } from "../cliSupport.ts"
import { startWorld } from "./support.ts"

it("the end of a URL question, which names no session, does not overtake the text before it", async () => {
  const world = await startWorld()
  const editor = world.editor()
  await editor.initialize({ elicitation: { url: {} } })
  editor.onElicitation(() => ({ action: "accept" }))
  const { sessionId } = await editor.newSession()
  const answer = editor.prompt(sessionId, "Go")
  const prompt = await world.agent.nextPrompt()
  const question = { sessionId, mode: "url", elicitationId: "e", url: "http://127.0.0.1:1/", message: "Log in" }
  await prompt.run.request("elicitation/create", question)
  prompt.end()
  await answer

  // Text with no prompt open has to wait for a cycle to begin, and both messages arrive in one write.
  const from = editor.frames.length
  const messages = [
    { jsonrpc: "2.0", method: "session/update", params: { sessionId, update: chunkOf("Logged in.") } },
    { jsonrpc: "2.0", method: "elicitation/complete", params: { elicitationId: "e" } },
  ]
  prompt.run.write(messages.map((message) => `${JSON.stringify(message)}\n`).join(""))
  const received = () => editor.frames.slice(from).filter((frame) => /Logged in|complete/.test(JSON.stringify(frame)))
  await expect.poll(received, eventually).toHaveLength(2)
  expect(received().map(({ method }) => method)).toEqual(["session/update", "elicitation/complete"])
})
