/** The agent's commands beside the host's. */
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { connect } from "../../acp/test/host.ts"
import { scenario, type World } from "./support.ts"

const start = Effect.fnUntraced(function* (world: World) {
  const client = yield* connect()
  const id = yield* client.newSession()
  /** Types a line that must reach the agent, which lists `names` meanwhile, and gives the text that the agent got. */
  const sentFor = Effect.fnUntraced(function* (line: string, names?: ReadonlyArray<string>) {
    const sent = yield* client.submit(id, line)
    const open = yield* world.nextPrompt
    const availableCommands = names?.map((name) => ({ name, description: "The agent's" }))
    if (availableCommands) open.update({ sessionUpdate: "available_commands_update", availableCommands })
    open.end()
    yield* sent.response
    return open.text
  })
  const listed = client.waitForUpdate(id, "available_commands_update", ({ availableCommands }) =>
    availableCommands.some(({ description }) => description === "The agent's"),
  )
  return { client, id, sentFor, listed }
})

scenario("the host keeps the names of its commands, and the agent's own are /agent:NAME", function* (world) {
  const { client, id, sentFor, listed } = yield* start(world)
  const clashing = ["status", "stop", "loop", "budget", "bg", "steer"]
  // This agent cannot cut its history, so the host has no `/undo` here.
  const free = ["goal", "undo", "review"]
  yield* sentFor("hello", [...clashing, ...free])
  const { availableCommands } = yield* listed
  const names = (isAgents: boolean) =>
    availableCommands.filter(({ description }) => (description === "The agent's") === isAgents).map(({ name }) => name)
  expect(names(true)).toEqual([...clashing.map((name) => `agent:${name}`), ...free])
  expect(names(false).toSorted()).toEqual(clashing.toSorted())

  yield* client.prompt(id, "/budget 30m")
  yield* client.prompt(id, "/status")
  expect(client.text(id)).toContain("- Budget: ")
  expect(yield* sentFor("/Agent:Status now")).toBe("/status now")
  expect(yield* sentFor("/agent:review main")).toBe("/review main")
  expect(yield* sentFor("/goal ship")).toBe("/goal ship")

  const other = yield* connect()
  yield* other.loadSession(id)
  expect(other.updates(id, "user_message_chunk")[1]).toMatchObject({ content: { text: "/agent:status now" } })
})

scenario(
  "/agent:NAME works before the agent has listed its commands, and spares a name of the agent's",
  function* (world) {
    const { sentFor, listed } = yield* start(world)
    expect(yield* sentFor(" /agent:loop 5m tick", ["agent:list"])).toBe("/loop 5m tick")
    yield* listed
    expect(yield* sentFor("/agent:list")).toBe("/agent:list")
    expect(yield* sentFor("What is /agent:loop?")).toBe("What is /agent:loop?")
  },
)
