import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { layer, open, start } from "./host.ts"

/** A session whose first turn is inside a slow tool call. */
const working = Effect.gen(function* () {
  const host = yield* open()
  const held = ScriptedBackend.gate()
  yield* host.backend.reply(ScriptedBackend.tool("shell", { wait: held.wait }))
  const turn = yield* host.session.submit({ messageId: "first", content: "first" })
  yield* host.seen("ToolCalled")
  const send = (text: string) => host.session.steerOrSubmit({ messageId: text, content: text })
  return { ...host, held, turn, send }
})

describe("steerOrSubmit", () => {
  it.effect("steers the running turn, and starts a turn in an idle session", () =>
    Effect.gen(function* () {
      const host = yield* working
      const steered = yield* host.send("a")
      expect(steered).toMatchObject({ _tag: "Steered", turnId: "first" })
      if (steered._tag === "Steered") yield* steered.accepted
      yield* Effect.andThen(host.held.open, host.turn.result)
      expect(yield* host.send("b")).toMatchObject({ _tag: "Submitted", turnId: "b" })
      yield* host.seen("TurnEnded", 2)
      expect(yield* host.inputs).toEqual([["first"], ["a"], ["b"]])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("queues a command, and then lets no message of the same attachment overtake it", () =>
    Effect.gen(function* () {
      const host = yield* working
      const other = yield* open({ sessionId: host.id })
      const placements = [
        yield* host.session.steerOrSubmit({ content: [], command: { name: "go", text: "" } }),
        yield* host.send("own"),
        yield* other.session.steerOrSubmit({ content: "another's" }),
      ]
      expect(placements.map(({ _tag }) => _tag)).toEqual(["Submitted", "Submitted", "Steered"])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("does not turn the retry of a queued prompt into a steer", () =>
    Effect.gen(function* () {
      const host = yield* working
      const other = yield* open({ sessionId: host.id })
      yield* other.session.submit({ messageId: "a", content: "a" })
      expect(yield* host.send("a")).toMatchObject({ _tag: "Submitted", turnId: "a" })
      yield* Effect.andThen(host.held.open, host.seen("TurnEnded", 2))
      expect((yield* host.inputs).flat()).toEqual(["first", "a"])
    }).pipe(Effect.provide(layer())),
  )

  it.effect("queues behind a turn that is being stopped", () =>
    Effect.gen(function* () {
      const host = yield* working
      const stopping = yield* start(host.session.stop("cancel"))
      expect(yield* host.send("a")).toMatchObject({ _tag: "Submitted", turnId: "a" })
      yield* Fiber.join(stopping)
      expect((yield* host.seen("TurnEnded", 2)).outcome).toEqual({ _tag: "Completed" })
    }).pipe(Effect.provide(layer())),
  )
})
