/** What an editor's load shows of a wrapped session beside the agent's own frames. */
import { TestClientV2 } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { connect } from "../../acp/test/host.ts"
import { scenario } from "./support.ts"

scenario("a load shows rounds, remarks and outcomes, in v1 and v2", function* (world) {
  const live = yield* connect({ background: true })
  const id = yield* live.newSession()
  const failed = yield* live.submit(id, "one")
  const refused = yield* world.nextPrompt
  refused.run.send({ id: refused.id, error: { code: -32603, message: "No credit" } })
  yield* Effect.flip(failed.response)

  const cancelled = yield* live.submit(id, "two")
  const open = yield* world.nextPrompt
  yield* Effect.andThen(live.cancel(id), world.nth("session/cancel"))
  open.end("cancelled")
  yield* cancelled.response

  yield* live.prompt(id, "/loop 1m --times 1 tick")
  const round = yield* world.nextPrompt
  round.say("Tock.")
  round.end()
  yield* live.waitForText(id, "has ended after 1 round")
  expect(live.text(id)).toContain("**Round 1 of the loop:** tick")
  expect(live.updates(id, "user_message_chunk")).toEqual([])

  const v1 = yield* connect()
  yield* v1.loadSession(id)
  const v2 = yield* TestClientV2.make()
  yield* v2.resumeSession(id, { replayFrom: { type: "start" } })
  const story = [
    "The turn failed. No credit",
    "The turn was stopped.",
    "**Round 1 of the loop:** tick",
    'Tock.The loop "tick" has ended after 1 round.',
    "",
  ].join("\n\n")
  expect([v1.text(id), v2.text(id)]).toEqual([story, story])
  expect(v1.updates(id, "user_message_chunk")).toMatchObject([
    { content: { text: "one" } },
    { content: { text: "two" } },
  ])
  expect(v2.updates(id, "user_message")).toHaveLength(2)
})
