/** Where an undo has the agent cut its conversation, for each order in which agents announce cursors. */
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { connect } from "../../acp/test/host.ts"
import { scenario, type World } from "./support.ts"

/** Runs turns in which the agent sends these in order. "text" is a reply, and any other word is a cursor. */
const converse = Effect.fnUntraced(function* (world: World, turns: ReadonlyArray<ReadonlyArray<string>>) {
  const { agent } = world
  const agentCapabilities = { loadSession: true, sessionCapabilities: { fork: {} } }
  agent.introduction = { ...agent.introduction, agentCapabilities }
  agent.handle("session/new", () => ({ sessionId: "first" }))
  agent.handle("session/fork", ({ cursorId }) => ({ sessionId: `fork at ${String(cursorId)}` }))
  agent.handle("session/load", () => ({}))
  const client = yield* connect()
  const id = yield* client.newSession()
  for (const words of turns) {
    const sent = yield* client.submit(id, "Go")
    const open = yield* world.nextPrompt
    for (const word of words) {
      if (word === "text") open.say("Done.")
      else open.update({ sessionUpdate: "cursor_update", cursorId: word, capabilities: { fork: {} } })
    }
    open.end()
    yield* sent.response
  }
  return {
    undo: Effect.ignore(client.prompt(id, "/undo")),
    forks: () => agent.all("session/fork").map(({ params }) => params),
  }
})

for (const [what, turns, expected] of [
  [
    "at the cursor that opens the turn",
    [
      ["text", "after 1"],
      ["before 2", "text", "after 2"],
    ],
    ["before 2"],
  ],
  [
    "after the turn before, if the turn has only a closing cursor",
    [
      ["text", "after 1"],
      ["text", "after 2"],
    ],
    ["after 1"],
  ],
  ["after the turn before, if a cursor is all that the turn has", [["text", "after 1"], ["after 2"]], ["after 1"]],
  ["nowhere, if the only cursor lies after the turn", [["text"], ["text", "after 2"]], []],
  ["nowhere, if the last cursor lies before an earlier turn", [["text"], ["before 2", "text"], ["text"]], []],
] as const) {
  scenario(`an undo cuts ${what}`, function* (world) {
    const { undo, forks } = yield* converse(world, turns)
    yield* undo
    expect(forks().map((params) => params?.cursorId)).toEqual(expected)
  })
}

scenario("a second undo forks the session that has announced the cursor", function* (world) {
  const { undo, forks } = yield* converse(world, [["text"], ["before 2", "text"], ["before 3", "text"]])
  yield* undo
  yield* undo
  expect(forks()).toMatchObject([
    { sessionId: "first", cursorId: "before 3" },
    { sessionId: "first", cursorId: "before 2" },
  ])
})
