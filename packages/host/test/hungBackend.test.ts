/** `/status` and the list behind `ps` are wanted most when the backend hangs. */
import { Unattended } from "@acp-lifetime/unattended"
import { Host } from "@acp-lifetime/host"
import { ScriptedBackend, TestClient } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer } from "effect"
import { TestClock } from "effect/testing"
import { hostLayer } from "./support.ts"

const layer = Unattended.layer().pipe(
  Layer.provideMerge(hostLayer),
  Layer.provideMerge(ScriptedBackend.layer({ usage: { contextSize: 1000, cost: 0.25 } })),
)

it.effect.each([
  { hangs: "activity", status: "Cost: $0.25" },
  { hangs: "usage", status: "Not known: the cost" },
  { hangs: "snapshot", status: "Cost: $0.25" },
] as const)("both answer within 2 s for 20 sessions while `$hangs` hangs", (expected) =>
  Effect.gen(function* () {
    const [backend, host] = [yield* ScriptedBackend.ScriptedBackend, yield* Host.Host]
    const client = yield* TestClient.connect(host.serve, { background: true })
    const ids = yield* Effect.replicateEffect(client.newSession(), 20)
    yield* client.settle
    yield* backend.delay(expected.hangs, "1 hour", { times: Infinity })

    const status = yield* client.submit(ids[0]!, "/status")
    const answers = yield* Effect.forkChild(Effect.all([host.sessions, status.response], { concurrency: 2 }))
    yield* Effect.all([client.settle, TestClock.adjust("1500 millis"), client.settle])
    const hasAnswered = answers.pollUnsafe() !== undefined
    yield* Effect.andThen(backend.heal, TestClock.adjust("1 hour"))

    expect(hasAnswered).toBe(true)
    expect(new Set((yield* Fiber.join(answers))[0].map(({ sessionId }) => sessionId))).toEqual(new Set(ids))
    expect(client.text(ids[0]!)).toContain(expected.status)
  }).pipe(Effect.scoped, Effect.provide(layer)),
)
