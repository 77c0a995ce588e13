/** An `immediate` hook hears of every call of `Session.stop`, before the runtime acts on it. */
import { InterruptionIntent } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { layer, open, start } from "./host.ts"

it.effect("it runs before the queue is dropped, and also for a second Cancel, which fires no other hook", () =>
  Effect.gen(function* () {
    const { id, session, commands, run, hooks } = yield* open()
    const other = yield* open()
    const intents = yield* InterruptionIntent.InterruptionIntent
    const heard: Array<string> = []
    const note = Effect.fnUntraced(function* ({ intent }: InterruptionIntent.Interrupt) {
      heard.push(`${intent} ${(yield* session.state)._tag} ${(yield* session.queue.list).length}`)
    })
    yield* intents.onInterrupt(note, { sessionId: id, immediate: true })

    const [running, ending] = [ScriptedBackend.gate(), ScriptedBackend.gate()]
    yield* commands.register({ name: "slow", execute: () => Effect.ensuring(running.wait, ending.wait) })
    yield* run("slow")
    yield* running.reached
    yield* session.submit({ content: "queued" })
    yield* other.session.stop("cancel")
    const stops = [yield* start(session.stop("cancel")), yield* start(session.stop("cancel"))]
    yield* ending.open
    yield* Fiber.joinAll(stops)
    expect(heard).toEqual(["cancel Running 1", "cancel Stopping 0"])
    expect(hooks).toEqual(["cancel"])
  }).pipe(Effect.provide(layer())),
)

it.effect("it does not run when one turn is cancelled, nor after its scope has closed", () =>
  Effect.gen(function* () {
    const { session, backend, hooks } = yield* open()
    const intents = yield* InterruptionIntent.InterruptionIntent
    const heard: Array<string> = []
    const held = ScriptedBackend.gate()
    yield* backend.reply(["working", held.wait])
    yield* Effect.gen(function* () {
      yield* intents.onInterrupt(({ intent }) => void heard.push(intent), { immediate: true })
      const turn = yield* session.submit({ content: "work" })
      yield* Effect.all([held.reached, turn.cancel, turn.result])
    }).pipe(Effect.scoped)
    yield* session.stop("cancel")
    expect([heard, hooks]).toEqual([[], ["request-cancel", "cancel"]])
  }).pipe(Effect.provide(layer())),
)
