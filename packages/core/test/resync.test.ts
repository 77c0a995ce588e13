import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { layer, open } from "./host.ts"

it.effect("ends the turn of a session that was deleted in a gap, without waiting for a deadline", () =>
  Effect.gen(function* () {
    const host = yield* open()
    yield* host.backend.reply(["one", ScriptedBackend.gate().wait])
    const turn = yield* host.session.submit({ content: "work" })
    yield* host.seen("TextDelta")
    yield* Effect.all([host.backend.link.pause, host.port.remove(host.id)])
    yield* Effect.all([host.backend.link.cut, host.backend.link.resume, TestClock.adjust("1 second")])
    expect((yield* turn.result).outcome).toEqual({ _tag: "Interrupted", reason: "user" })
    yield* host.seen("SessionDeleted")
  }).pipe(Effect.provide(layer())),
)
