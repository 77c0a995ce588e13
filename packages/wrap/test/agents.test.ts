/** Agents that are processes, behind one `Sessions`. */
import { Agents, Lifetime, Sessions } from "acp-lifetime"
import { AcpBackend } from "acp-lifetime/acp"
import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { fileURLToPath } from "node:url"

const working = [process.execPath, fileURLToPath(new URL("../../acp/test/fixtures/agent.ts", import.meta.url))]

const agents = Agents.layer((agent) => {
  const [command = "", ...args] = [agent].flat()
  return AcpBackend.layer({ command, args })
})

it.live("a program that is missing is named, and the agent beside it goes on", () =>
  Effect.gen(function* () {
    const sessions = yield* Sessions.Sessions
    const directory = process.cwd()
    const session = yield* sessions.attach((yield* sessions.create({ directory, agent: working })).id)
    const missing = yield* Effect.flip(sessions.create({ directory, agent: ["no-such-acp-agent"] }))
    expect(missing.message).toContain("no-such-acp-agent")
    expect((yield* session.prompt({ content: "Hello" })).outcome._tag).toBe("Completed")
  }).pipe(Effect.scoped, Effect.provide(Layer.provide(Lifetime.layer, agents))),
)
