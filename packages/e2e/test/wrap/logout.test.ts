/** A v2 client's `auth/logout` reaches an agent that has v1's `logout`. */
import { expect, it } from "vitest"
import { startWorld } from "./support.ts"

it.each([
  { agentCapabilities: { auth: { logout: {} } }, logouts: 1 },
  { agentCapabilities: {}, logouts: 0 },
])("an agent with $agentCapabilities gets $logouts logouts", async ({ agentCapabilities, logouts }) => {
  const { agent, ...world } = await startWorld()
  agent.introduction = { protocolVersion: 1, agentCapabilities, authMethods: [{ id: "key", name: "Key" }] }
  agent.handle("logout", () => ({}))
  const editor = world.editor()
  await editor.request("initialize", { protocolVersion: 2, info: { name: "e", version: "1" } })
  await editor.request("auth/logout", {})
  expect(agent.all("logout")).toHaveLength(logouts)
  await expect(editor.request("session/new", { cwd: editor.cwd })).rejects.toMatchObject({ code: -32000 })
})
