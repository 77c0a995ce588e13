/** A v2 client of a wrapped agent is offered only what that agent has, and is sent only what v2 has. */
import { expect, it } from "vitest"
import { startWorld } from "./support.ts"

async function open(agentCapabilities: object) {
  const world = await startWorld()
  world.agent.introduction = { protocolVersion: 1, agentCapabilities }
  const editor = world.editor()
  const introduction = await editor.request("initialize", { protocolVersion: 2, info: { name: "e", version: "1" } })
  const { sessionId } = await editor.request<{ sessionId: string }>("session/new", { cwd: editor.cwd })
  return { agent: world.agent, editor, sessionId, offered: Object(introduction).capabilities.session }
}

const image = { type: "image", mimeType: "image/png", data: "AAAA" }
const resource = { type: "resource", resource: { uri: "file:///a", text: "a" } }

it("neither offers nor passes on what the agent lacks", async () => {
  const { agent, editor, sessionId, offered } = await open({})
  expect(offered).toEqual({ prompt: {}, delete: {}, mcp: { stdio: {} } })
  const refused = { code: -32602 }
  const withMore = editor.request("session/new", { cwd: editor.cwd, additionalDirectories: ["/more"] })
  await expect(withMore).rejects.toMatchObject(refused)
  for (const block of [image, resource]) {
    await expect(editor.request("session/prompt", { sessionId, prompt: [block] })).rejects.toMatchObject(refused)
  }
  expect(agent.all("session/new").map(({ params }) => params)).toEqual([{ cwd: editor.cwd, mcpServers: [] }])
})

it("offers and passes on what the agent has", async () => {
  const { agent, editor, sessionId, offered } = await open({
    promptCapabilities: { image: true, embeddedContext: true },
    sessionCapabilities: { additionalDirectories: {} },
  })
  expect(offered).toMatchObject({ prompt: { image: {}, embeddedContext: {} }, additionalDirectories: {} })
  await editor.request("session/new", { cwd: editor.cwd, additionalDirectories: ["/more"] })
  expect((await agent.nth("session/new", 1)).params).toMatchObject({ additionalDirectories: ["/more"] })
  await editor.request("session/prompt", { sessionId, prompt: [image, resource] })
  const prompt = await agent.nextPrompt()
  expect(prompt.params?.prompt).toMatchObject([image, resource])
  prompt.end()
})

it("sends the client no method or update that it lacks, and still sends extensions", async () => {
  const { agent, editor, sessionId } = await open({})
  editor.checksFrames = false
  await editor.request("session/prompt", { sessionId, prompt: [{ type: "text", text: "Go" }] })
  const prompt = await agent.nextPrompt()
  const from = editor.frames.length
  for (const method of ["fs/read_text_file", "terminal/create", "vendor/ask"]) {
    expect((await prompt.run.request(method, { sessionId, path: "/a" })).error?.code).toBe(-32601)
  }
  for (const method of ["auth/status_update", "quota/status_update", "elicitation/complete", "vendor/news", "_news"]) {
    prompt.run.send({ method, params: {} })
    prompt.run.send({ method, params: { sessionId } })
  }
  const kinds = ["prompt_suggestions_update", "session_message", "a_kind_of_tomorrow", "_own"]
  for (const sessionUpdate of kinds) prompt.update({ sessionUpdate })
  prompt.say("Done.")
  await editor.waitForText(sessionId, "Done.")
  const methods = editor.frames.slice(from).flatMap(({ method }) => (method === "session/update" ? [] : (method ?? [])))
  expect(methods).toEqual(["_news", "_news"])
  const sent = editor.updates(sessionId).map(({ sessionUpdate }) => sessionUpdate)
  expect(sent.filter((kind) => kinds.includes(kind))).toEqual(["_own"])
  prompt.end()
})
