/** The library's layers on the real server, with the deadlines on a test clock. */
import { Backend, Lifetime, Sessions, type Turn } from "@acp-lifetime/core"
import { OpenCodeBackend } from "@acp-lifetime/opencode"
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Layer, Redacted } from "effect"
import { TestClock } from "effect/testing"
import { Latch } from "../../src/index.ts"
import { first, useRig } from "./support.ts"

const rig = useRig()

/** Runs a turn to its end on the server, while the stream is silent after its first words. */
const silentTurn = Effect.gen(function* () {
  const { model, proxy, sandbox } = rig
  let calls = 0
  const server = Effect.sync(() => {
    calls++
    return { url: proxy.url, password: Redacted.make(sandbox.password) }
  })
  const services = yield* Layer.build(
    Lifetime.layer.pipe(
      Layer.provideMerge(OpenCodeBackend.layer({ server })),
      Layer.provide(NodeHttpClient.layerNodeHttp),
    ),
  )
  const { id } = yield* Backend.Backend.use((it) => it.create({ directory: sandbox.project })).pipe(
    Effect.provide(services),
  )
  const began = yield* Deferred.make<void>()
  let text = ""
  const onUpdate = (update: Turn.Update) =>
    update._tag === "TextDelta"
      ? Effect.andThen(
          Effect.sync(() => (text += update.text)),
          Deferred.succeed(began, undefined),
        ).pipe(Effect.asVoid)
      : Effect.void
  const session = yield* Sessions.Sessions.use((it) => it.attach(id, { onUpdate })).pipe(Effect.provide(services))

  const hold = new Latch()
  const turn = yield* session.submit({ content: model.script([["One ", { hold }, "two."]]).marker })
  yield* Deferred.await(began)
  void proxy.silence(() => true)
  hold.open()
  yield* Effect.promise(() => rig.events.waitFor(first("session.execution.succeeded", id)))
  return { session, turn, text: () => text, calls: () => calls }
})

/** Moves the clock in small steps until the condition holds, and returns how many seconds that took. */
const secondsUntil = Effect.fnUntraced(function* (condition: Effect.Effect<boolean>) {
  let steps = 0
  for (; !(yield* condition); steps++) yield* TestClock.adjust("100 millis")
  return Math.floor(steps / 10)
})

it.effect("connects again after 45 seconds of silence, and gives the rest of the turn", () =>
  Effect.gen(function* () {
    const { turn, text, calls } = yield* silentTurn
    const before = calls()
    expect(yield* secondsUntil(Effect.sync(() => calls() > before))).toBe(45)
    expect((yield* turn.result).outcome).toEqual({ _tag: "Completed" })
    expect(text()).toBe("One two.")
  }),
)

it.effect("fails the turn 10 seconds later if the new connection hangs too, and catches up when it opens", () =>
  Effect.gen(function* () {
    const { session, turn, text } = yield* silentTurn
    const connection = rig.proxy.hold(/GET \/api\/event/, "request")
    expect(yield* secondsUntil(Effect.map(session.state, ({ _tag }) => _tag === "Idle"))).toBe(55)
    expect((yield* turn.result).outcome).toMatchObject({
      failure: { code: "unavailable", message: "OpenCode has sent nothing for 45 seconds." },
    })
    connection.release()
    const next = yield* session.prompt({ content: rig.model.script([" Three."]).marker })
    expect([next.outcome, text()]).toEqual([{ _tag: "Completed" }, "One two. Three."])
  }),
)
