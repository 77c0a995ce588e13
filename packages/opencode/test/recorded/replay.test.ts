/** Real traffic through the whole stack, with no server. The test clock never moves, so any sleep would hang. */
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import type { TestClient } from "@acp-lifetime/testing"
import { flow } from "./flow.ts"
import { load, play, root } from "./tape.ts"

const tape = load(new URL("traffic.jsonl", import.meta.url))

const outline = (updates: ReadonlyArray<TestClient.Update<TestClient.UpdateKind>>): Array<string> =>
  updates.flatMap((update) => {
    switch (update.sessionUpdate) {
      case "user_message_chunk":
      case "agent_message_chunk":
        return [`${update.sessionUpdate.split("_")[0]}: ${update.content.type === "text" ? update.content.text : ""}`]
      case "tool_call_update":
        return update.status === "completed" ? ["tool"] : []
      case "cursor_update":
        return [update.capabilities ? "cursor" : "cursor removed"]
      default:
        return []
    }
  })

it.effect("a recorded steer, fork and revert reach the editor as they happened", () =>
  Effect.gen(function* () {
    const { layer, unplayed } = play(tape)
    const { source, fork, ...results } = yield* Effect.provide(flow(`${root}/project`, Effect.void), layer)
    expect(unplayed).toEqual([])

    const ended = (inputTokens: number) => ({ stopReason: "end_turn", usage: { inputTokens } })
    expect(results).toMatchObject({
      steered: { outcome: "injected" },
      rewound: { rewound: true },
      answers: [ended(20), ended(10), ended(10), ended(10)],
    })
    expect(outline(source.live)).toEqual([
      "tool",
      "agent: one",
      "cursor",
      "agent: two",
      "cursor removed",
      "cursor",
      "agent: in the source",
    ])
    expect(outline(fork.live)).toEqual(["agent: in the fork"])

    const firstTurn = ["user: apple", "cursor", "tool", "user: banana", "agent: one"]
    expect(outline(source.loaded)).toEqual([...firstTurn, "user: elder", "cursor", "agent: in the source"])
    expect(outline(fork.loaded)).toEqual([...firstTurn, "user: damson", "cursor", "agent: in the fork"])
  }),
)

it("the recording names no path outside its sandbox", () => {
  const paths = JSON.stringify(tape).match(/(?<=["= ])\/[\w.-]+(?=\/)/g)
  expect(new Set(paths)).toEqual(new Set(["/api", root]))
})
