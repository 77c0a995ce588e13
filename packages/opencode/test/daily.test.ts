/** Cost, permissions, skills and links, from an ACP client to the real server. */
import { Backend } from "@acp-lifetime/core"
import { Latch, opencodeVersion, type Reply } from "@acp-lifetime/e2e"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Context, Effect, Fiber } from "effect"
import { startEditor } from "./editor.ts"
import { startWorld, type World } from "./world.ts"

const limit = { context: 200_000, output: 8000 }

let world: World
let cwd: string
beforeAll(async () => {
  world = await startWorld(opencodeVersion, {
    // A step of 10 tokens in and 5 out costs 2 cents, and so does a title.
    models: { m: { limit, cost: { input: 1000, output: 2000 } }, small: { limit: { ...limit, context: 50_000 } } },
    config: {
      experimental: { subagent_depth: 3 },
      agents: { general: { permissions: [{ action: "subagent", resource: "*", effect: "allow" }] } },
    },
  })
  cwd = world.sandbox.project
})
afterAll(() => world[Symbol.asyncDispose]())

const subagent = (replies: ReadonlyArray<Reply>, input: object = {}) => ({
  tool: "subagent",
  input: { agent: "general", description: "Helper", prompt: world.model.script(replies).marker, ...input },
})

describe("the cost", () => {
  const costs = (amount: number) => (update: { cost?: { amount: number } | null }) =>
    Math.abs((update.cost?.amount ?? 0) - amount) < 1e-6

  it.live("includes subagents at every depth, while they work and for an agent that opens the session later", () =>
    Effect.gen(function* () {
      const { client, turn, quit } = yield* startEditor(world)
      const id = yield* client.newSession({ cwd })
      const hold = new Latch()
      const inner = subagent([["Inner", { usage: { input: 1000, output: 0 } }]])
      const running = yield* Effect.forkChild(
        turn(id, [subagent([inner, [{ hold }, "Outer"]]), ["Done", { usage: { input: 30, output: 5 } }]]),
      )
      yield* client.waitForUpdate(id, "usage_update", ({ cost }) => (cost?.amount ?? 0) >= 1)
      hold.open()
      const { answer } = yield* Fiber.join(running)
      expect(answer.stopReason).toBe("end_turn")
      // The root has two steps and a title, the child two steps, and the grandchild one.
      const cost = 0.02 + 0.04 + 0.02 + 2 * 0.02 + 1
      expect(yield* client.waitForUpdate(id, "usage_update", costs(cost))).toMatchObject({ used: 35, size: 200_000 })
      yield* quit

      const later = yield* startEditor(world)
      yield* later.client.request("session/resume", { sessionId: id, cwd })
      expect(yield* later.client.waitForUpdate(id, "usage_update")).toMatchObject({
        used: 35,
        cost: { amount: expect.closeTo(cost) },
      })
      const { usage } = yield* Context.get(later.services, Backend.BackendUsage).read({ id, directory: cwd })
      expect(usage).toMatchObject({ input: 1070, output: 25 })

      const small = { sessionId: id, configId: "model", value: "fake/small" }
      yield* later.client.request("session/set_config_option", small)
      expect(yield* later.client.waitForUpdate(id, "usage_update", ({ size }) => size === 50_000)).toMatchObject({
        used: 35,
      })
    }),
  )
})
