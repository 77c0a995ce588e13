import { Sessions } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber } from "effect"
import { TestClock } from "effect/testing"
import { layer, open, start } from "./host.ts"

const cause = { code: "budget", message: "The budget is used up." }
const stopped = { _tag: "Stopped", intent: "cancel" }

/** An observed session with one running turn and one queued turn. */
const working = Effect.gen(function* () {
  const observed = yield* Deferred.make<Sessions.Observed>()
  yield* (yield* Sessions.Sessions).observe((session) => Effect.asVoid(Deferred.succeed(observed, session)))
  const host = yield* open()
  yield* host.backend.reply(ScriptedBackend.tool("shell", { wait: Effect.never }))
  const running = yield* host.session.submit({ messageId: "running", content: "running" })
  const queued = yield* host.session.submit({ content: "queued" })
  yield* host.seen("ToolCalled")
  return { ...host, running, queued, observer: yield* Deferred.await(observed) }
})

describe("the cause of a stop", () => {
  it.effect("shows on the running turn, on the queued one and on a retry", () =>
    Effect.gen(function* () {
      const host = yield* working
      yield* host.observer.stop("cancel", { cause })
      const results = yield* Effect.all([host.running.result, host.queued.result, host.say("running")])
      expect(results.map(({ outcome }) => outcome)).toEqual(results.map(() => ({ ...stopped, cause })))
    }).pipe(Effect.provide(layer())),
  )

  it.effect("shows on a turn that is answered at the deadline", () =>
    Effect.gen(function* () {
      const host = yield* working
      yield* host.backend.delay("interrupt", "1 hour")
      yield* start(host.observer.stop("cancel", { cause }))
      yield* TestClock.adjust("1 minute")
      expect((yield* host.running.result).outcome).toEqual({ ...stopped, cause })
    }).pipe(Effect.provide(layer())),
  )

  it.effect("is not added to a turn that the user has stopped first", () =>
    Effect.gen(function* () {
      const host = yield* working
      const stopping = yield* start(host.session.stop("cancel"))
      yield* Effect.andThen(host.observer.stop("cancel", { cause }), Fiber.join(stopping))
      expect((yield* host.running.result).outcome).toStrictEqual(stopped)
    }).pipe(Effect.provide(layer())),
  )
})
