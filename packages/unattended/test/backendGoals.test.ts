/** The races around a goal that the backend pursues. OpenCode's own is tested on the real server, in `e2e`. */
import { Backend, type SessionEvent } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { scenario, settle, start } from "./support.ts"

/** A backend whose `/goal` makes the goal active and runs one cycle. It then waits, as for work in the background. */
const open = Effect.fnUntraced(function* () {
  const backend = yield* ScriptedBackend.ScriptedBackend
  const stored: { goal?: SessionEvent.Goal | undefined } = {}
  const change = (sessionId: string, goal: SessionEvent.Goal | undefined) =>
    Effect.suspend(() => backend.emit({ _tag: "GoalChanged", sessionId, goal: (stored.goal = goal) }))
  const commandGate = ScriptedBackend.gate()
  yield* backend.command({
    name: "goal",
    execute: ({ sessionId, text, cycle }) =>
      Effect.andThen(change(sessionId, { objective: text, status: "active" }), cycle(text)),
  })
  const host = yield* Effect.provideService(start(), Backend.BackendGoals, {
    get: () => Effect.sync(() => stored.goal),
    command: (_, objective = "resume") => Effect.as(commandGate.wait, { name: "goal", text: objective }),
    pause: ({ id }) => change(id, { ...stored.goal!, status: "paused" }),
    clear: ({ id }) => change(id, undefined),
  })
  const goal = (action: string, objective?: string) =>
    Effect.andThen(host.client.start("_session/goal", { sessionId: host.id, action, objective }), settle)
  return { ...host, stored, commandGate, goal }
})

scenario("Cancel pauses a goal that is between cycles, and the user reads of it once", function* () {
  const { backend, client, id, stored, commandGate, goal, text } = yield* open()
  yield* Effect.andThen(commandGate.open, goal("set", "green"))
  expect(stored.goal?.status).toBe("active")
  yield* Effect.andThen(client.cancel(id), settle)
  expect(stored.goal?.status).toBe("paused")
  yield* Effect.andThen(backend.emit({ _tag: "GoalChanged", sessionId: id, goal: stored.goal }), settle)
  expect(text().match(/Goal paused/g)).toHaveLength(1)
})

scenario("a Cancel that overtakes a set keeps the goal from starting", function* () {
  const { client, id, stored, commandGate, goal, inputs } = yield* open()
  yield* goal("set", "green")
  yield* Effect.andThen(client.cancel(id), settle)
  yield* Effect.andThen(commandGate.open, settle)
  expect([stored.goal, yield* inputs]).toEqual([undefined, []])
})

scenario("a goal that waits in the queue is replaced by the next, and withdrawn by a pause", function* () {
  const { commandGate, busy, goal, inputs, text } = yield* open()
  yield* commandGate.open
  const first = yield* busy("first")
  yield* Effect.andThen(goal("set", "withdrawn"), goal("pause"))
  expect(text()).toContain("withdrawn before it began")
  yield* Effect.andThen(goal("set", "replaced"), goal("set", "kept"))
  yield* first.finish
  expect(yield* inputs).toEqual(["first", "kept"])
})

for (const [action, sent] of [
  [undefined, 2],
  ["pause", 1],
] as const) {
  scenario(
    `a goal that a usage limit has halted is ${action ? "not resumed after a pause" : "resumed at the reset"}`,
    function* () {
      const { backend, commandGate, goal, pass, inputs, text } = yield* open()
      yield* backend.reply(ScriptedBackend.usageLimit(3_600_000))
      yield* Effect.all([commandGate.open, goal("set", "green"), pass("59 minutes")])
      expect([text(), yield* inputs]).toEqual([expect.stringContaining("Paused until"), ["green"]])
      if (action) yield* goal(action)
      yield* pass("1 minute")
      expect(yield* inputs).toEqual(["green", "green+resume"].slice(0, sent))
    },
  )
}

scenario("a goal that completes while the stream is cut is reported", function* () {
  const { backend, stored, commandGate, goal, pass, text } = yield* open()
  yield* Effect.andThen(commandGate.open, goal("set", "green"))
  stored.goal = { objective: "green", status: "complete" }
  yield* Effect.andThen(backend.link.cut, settle)
  yield* pass("1 second")
  expect(text()).toContain("Goal complete.")
})
