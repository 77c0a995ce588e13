import { Sessions, Transcript, type Turn } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { layer, open, start } from "./host.ts"

it.effect("a stalled reader holds up no turn, gets every update from a bounded buffer, and then detaches", () =>
  Effect.gen(function* () {
    const sessions = yield* Sessions.Sessions
    const { id, backend, say, updates } = yield* open()
    const stalled = ScriptedBackend.gate()
    const reading = yield* sessions.updates(id).pipe(
      Stream.tap(() => stalled.wait),
      Stream.takeUntil(({ _tag }) => _tag === "TurnEnded"),
      Stream.runCollect,
      start,
    )
    yield* stalled.reached
    yield* backend.reply([...Array<string>(500).fill("word "), ScriptedBackend.tool("look", { output: "seen" })])
    yield* Effect.andThen(say("Go"), stalled.open)

    const streamed = yield* Fiber.join(reading)
    const fold = (all: ReadonlyArray<Turn.Update>) => all.reduce(Transcript.reduce, Transcript.empty)
    expect(fold(streamed)).toEqual(fold(updates))
    // A full buffer keeps one placeholder for a run of deltas.
    expect(streamed.length).toBeLessThan(50)
    expect(yield* sessions.list).toMatchObject([{ attachments: 1 }])
  }).pipe(Effect.provide(layer({}, { bufferedEvents: 16 }))),
)

it.effect("the stream fails for an unknown session, and ends when its session is deleted", () =>
  Effect.gen(function* () {
    const sessions = yield* Sessions.Sessions
    expect(yield* Effect.flip(Stream.runDrain(sessions.updates("nobody")))).toMatchObject({ reason: "not-found" })
    const { id, port } = yield* open()
    const tags = yield* sessions.updates(id).pipe(
      Stream.tap(({ _tag }) => (_tag === "Replayed" ? port.remove(id) : Effect.void)),
      Stream.map(({ _tag }) => _tag),
      Stream.runCollect,
    )
    expect(tags).toEqual(["Replayed", "SessionDeleted"])
  }).pipe(Effect.provide(layer())),
)

it.effect("a stream that began after an undo shows the turns that a redo brings back", () =>
  Effect.gen(function* () {
    const sessions = yield* Sessions.Sessions
    const { id, backend, history, say } = yield* open()
    yield* backend.reply("Undone.")
    yield* Effect.andThen(say("one"), history.undo(id, { last: 1 }))
    const redo = yield* Effect.cached(history.redo(id))
    const replays = yield* sessions.updates(id, { history: true }).pipe(
      Stream.tap(() => redo),
      Stream.filter(({ _tag }) => _tag === "Replayed"),
      Stream.map((update) => JSON.stringify(update).includes("Undone.")),
      Stream.take(2),
      Stream.runCollect,
    )
    expect(replays).toEqual([false, true])
  }).pipe(Effect.provide(layer())),
)
