import { Backend, type SessionEvent } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Goals } from "@acp-lifetime/unattended"
import { expect } from "@effect/vitest"
import { Deferred, Effect, Fiber } from "effect"
import { scenario, settle, start } from "./support.ts"

/** Sets a goal, and waits for it in a fiber, which must not have ended yet. */
const pursue = Effect.fnUntraced(function* ({ id, inHost }: Effect.Success<ReturnType<typeof start>>) {
  const goals = yield* inHost(Goals.Goals)
  expect(yield* goals.wait(id)).toBeUndefined()
  yield* goals.control(id, { action: "set", objective: "green" })
  const waiting = yield* Effect.forkChild(goals.wait(id), { startImmediately: true })
  yield* settle
  expect(waiting.pollUnsafe()).toBeUndefined()
  return { goals, waiting }
})

scenario("a wait lasts through the rounds, and gives the goal that was met", function* () {
  const verdict = yield* Deferred.make<Goals.Verdict>()
  let checks = 0
  const check = () => (++checks === 1 ? Effect.succeed({ _tag: "NotMet" } as const) : Deferred.await(verdict))
  const { waiting } = yield* pursue(yield* start({ goals: { check } }))
  yield* Deferred.succeed(verdict, { _tag: "Met" })
  expect(yield* Fiber.join(waiting)).toMatchObject({ status: "complete", rounds: 2 })
})

scenario("a wait ends when a Cancel pauses the goal", function* () {
  const host = yield* start({ goals: { check: () => Effect.never } })
  const { waiting } = yield* pursue(host)
  yield* host.client.cancel(host.id)
  expect(yield* Fiber.join(waiting)).toMatchObject({ status: "paused" })
})

scenario("a wait is refused when the runtime ends under an active goal", function* () {
  const host = yield* start({ goals: { check: () => Effect.never } })
  const { waiting } = yield* pursue(host)
  yield* host.quit
  expect(yield* Effect.flip(Fiber.join(waiting))).toMatchObject({ reason: "closed" })
})

scenario("a wait for the backend's goal covers the time before that goal is active", function* () {
  const backend = yield* ScriptedBackend.ScriptedBackend
  let goal: SessionEvent.Goal | undefined
  const change = (sessionId: string, status: SessionEvent.Goal["status"]) =>
    Effect.suspend(() =>
      backend.emit({ _tag: "GoalChanged", sessionId, goal: (goal = { objective: "green", status }) }),
    )
  const starting = ScriptedBackend.gate()
  yield* backend.command({
    name: "goal",
    execute: ({ sessionId }) => Effect.andThen(starting.wait, change(sessionId, "active")),
  })
  const host = yield* Effect.provideService(start(), Backend.BackendGoals, {
    get: () => Effect.sync(() => goal),
    command: (_, text = "resume") => Effect.succeed({ name: "goal", text }),
    pause: ({ id }) => change(id, "paused"),
    clear: () => Effect.void,
  })
  const { waiting } = yield* pursue(host)
  yield* Effect.andThen(starting.open, settle)
  expect([goal?.status, waiting.pollUnsafe()]).toEqual(["active", undefined])
  yield* change(host.id, "complete")
  expect(yield* Fiber.join(waiting)).toMatchObject({ status: "complete" })
})
