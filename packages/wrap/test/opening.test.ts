/** What the agent is asked when a client opens a stored session. */
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { connect } from "../../acp/test/host.ts"
import { scenario } from "./support.ts"

scenario("a load from the wrong directory is refused before the agent opens the session", function* (world) {
  const client = yield* connect()
  const { sessionId } = yield* client.request("session/new", { cwd: "/project", mcpServers: [] })
  const call = yield* client.submit(sessionId, "Go")
  ;(yield* world.nextPrompt).end()
  yield* call.response
  yield* client.request("session/close", { sessionId })
  yield* world.nth("session/close")

  const load = (cwd: string) => client.request("session/load", { sessionId, cwd, mcpServers: [] })
  expect((yield* Effect.flip(load("/elsewhere"))).message).toContain("does not belong to cwd")
  expect(world.agent.all("session/load")).toEqual([])
  yield* load("/project")
  expect(world.agent.all("session/load")).toHaveLength(1)
})
