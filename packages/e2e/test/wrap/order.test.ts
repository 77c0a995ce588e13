/** A message that is meant for one editor keeps its place among the session's updates. */
import { expect, it } from "vitest"
import { startWorld } from "./support.ts"

it("the end of a URL question, which names no session, follows the question and the text before it", async () => {
  const world = await startWorld()
  const editor = world.editor()
  await editor.initialize({ elicitation: { url: {} } })
  editor.onElicitation(() => ({ action: "accept" }))
  const { sessionId } = await editor.newSession()
  const answer = editor.prompt(sessionId, "Go")
  const prompt = await world.agent.nextPrompt()
  const question = { sessionId, mode: "url", elicitationId: "e", url: "http://127.0.0.1:1/", message: "Log in" }
  await prompt.run.request("elicitation/create", question)
  const from = editor.frames.length
  for (let count = 0; count < 200; count++) prompt.say("Waiting. ")
  prompt.run.send({ method: "elicitation/complete", params: { elicitationId: "e" } })
  prompt.end()
  await answer
  const methods = editor.frames.slice(from).flatMap(({ method }) => method ?? [])
  expect(methods.slice(-2)).toEqual(["session/update", "elicitation/complete"])
})
