/** Which editor gets a wrapped agent's request, when several editors share the agent. */
import { expect, it } from "vitest"
import { type Editor, RpcError } from "../../src/index.ts"
import { kill } from "../host/support.ts"
import { endTurn, startWorld, type World } from "./support.ts"

const capabilities = { elicitation: { form: {}, url: {} } }
const login = (elicitationId: string) => ({ mode: "url", elicitationId, url: "http://127.0.0.1:1/", message: "Log in" })
const received = ({ frames }: Editor, method: string) =>
  frames.filter((frame) => frame.from === "agent" && frame.method === method).map(({ params }) => params)

async function connect(world: World, name: string) {
  const editor = world.editor(["--persist"])
  editor.onElicitation(() => ({ action: "accept" }))
  editor.handle("mcp/message", ({ serverId }: { serverId: string }) => ({ result: `${name} ${serverId}` }))
  editor.handle("_vendor/ask", () => name)
  await editor.initialize(capabilities)
  return editor
}

it.each([
  ["authenticate", () => ({ methodId: "browser" })],
  ["session/new", (cwd: string) => ({ cwd, mcpServers: [] })],
  ["session/load", (cwd: string) => ({ cwd, mcpServers: [], sessionId: "only-the-agent's" })],
  ["_vendor/do", () => ({})],
])("a question during %s goes to the editor that asked, under that editor's id", async (method, paramsOf) => {
  const world = await startWorld()
  world.agent.handle(method, () => undefined)
  const [first, second] = [await connect(world, "first"), await connect(world, "second")]
  first.send({ id: "mine", method, params: paramsOf(first.cwd) })
  const { run, id } = await world.agent.nth(method)

  const answer = await run.request("elicitation/create", { ...login("e"), requestId: id })
  expect(answer.result).toEqual({ action: "accept" })
  expect(received(first, "elicitation/create")).toEqual([{ ...login("e"), requestId: "mine" }])
  run.send({ method: "elicitation/complete", params: { elicitationId: "e" } })
  expect((await run.request("_vendor/ask", {})).result).toBe("first")
  expect(received(first, "elicitation/complete")).toHaveLength(1)
  await second.request("_vendor/unknown", {}).catch(() => {})
  expect([...received(second, "elicitation/create"), ...received(second, "elicitation/complete")]).toEqual([])
})

it("two logins at once each get their own URL, and the URL of an editor that has gone is shown to nobody", async () => {
  const world = await startWorld()
  world.agent.handle("_vendor/login", () => undefined)
  const [first, second] = [await connect(world, "first"), await connect(world, "second")]
  void first.request("_vendor/login", {})
  const one = await world.agent.nth("_vendor/login")
  const call = second.request("_vendor/login", {})
  const two = await world.agent.nth("_vendor/login", 1)
  await one.run.request("elicitation/create", { ...login("one"), requestId: one.id })
  await two.run.request("elicitation/create", { ...login("two"), requestId: two.id })
  expect(received(first, "elicitation/create")).toMatchObject([{ elicitationId: "one" }])

  await kill(first)
  await world.agent.nth("$/cancel_request")
  const late = await one.run.request("elicitation/create", { ...login("late"), requestId: one.id })
  expect(late.result).toEqual({ action: "cancel" })
  expect(received(second, "elicitation/create")).toEqual([{ ...login("two"), requestId: call.id }])
})

it("a question that names a prompt is its session's", async () => {
  const world = await startWorld()
  const [first] = [await connect(world, "first"), await connect(world, "second")]
  const { sessionId } = await first.newSession()
  const answer = first.prompt(sessionId, "Go")
  const prompt = await world.agent.nextPrompt()
  await prompt.run.request("elicitation/create", { ...login("e"), requestId: prompt.id })
  expect(received(first, "elicitation/create")).toEqual([{ ...login("e"), sessionId }])
  expect((await prompt.run.request("_vendor/ask", {})).result).toBe("first")
  prompt.end()
  expect(await answer).toMatchObject(endTurn)
})

it("an MCP message goes to the editor that provides the server, also if two use one id", async () => {
  const world = await startWorld()
  const [first, second] = [await connect(world, "first"), await connect(world, "second")]
  const providing = (serverId: string) => ({ mcpServers: [{ type: "acp" as const, name: "tools", serverId }] })
  const { sessionId } = await first.newSession(providing("s"))
  await second.newSession(providing("s"))
  const [one, two] = world.agent.all("session/new").map(({ params }) => Object(params?.mcpServers)[0].serverId)
  void first.prompt(sessionId, "Go")
  const { run } = await world.agent.nextPrompt()
  const call = (serverId: string) => run.request("mcp/message", { serverId, requestId: "r", method: "tools/list" })
  expect([(await call(one)).result, (await call(two)).result]).toEqual([{ result: "first s" }, { result: "second s" }])
  second.notify("mcp/message", { serverId: "s", requestId: "r", method: "notifications/progress" })
  expect((await world.agent.nth("mcp/message")).params).toMatchObject({ serverId: two })

  await kill(first)
  expect((await call(one)).error?.message).toMatch(/editor that provides the MCP server "tools" has gone/)
  const third = await connect(world, "third")
  await third.loadSession(sessionId, providing("new"))
  expect((await call(one)).result).toEqual({ result: "third new" })
})

it("a question while a session is opened again after a crash goes to that session's editor", async () => {
  const world = await startWorld()
  const [first, second] = [await connect(world, "first"), await connect(world, "second")]
  const { sessionId } = await first.newSession()
  const crashed = first.prompt(sessionId, "One")
  process.kill((await world.agent.nextPrompt()).run.pid, "SIGKILL")
  await expect(crashed).rejects.toThrow("SIGKILL")

  // The agent has lost the session, so the request that asks names none.
  world.agent.handle("session/load", () => {
    throw new RpcError({ code: -32002, message: "No such session" })
  })
  world.agent.handle("session/new", () => undefined)
  void first.prompt(sessionId, "Two")
  const { run, id } = await world.agent.nth("session/new", 1)
  await run.request("elicitation/create", { ...login("e"), requestId: id })
  expect(received(first, "elicitation/create")).toEqual([{ ...login("e"), sessionId }])
  expect(received(second, "elicitation/create")).toEqual([])
  run.send({ id: id!, result: { sessionId: "another" } })
})
