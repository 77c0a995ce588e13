/** A steer that waits while its turn's cycle fails starts another cycle, whose success must not hide that failure. */
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { newSession, startHost } from "./process.ts"

const brokeOff = { _tag: "Failed", failure: { code: "broke-off", message: expect.stringContaining("The cause.") } }

it.effect.each([
  { code: "unavailable", outcome: brokeOff },
  { code: "agent-unavailable", outcome: brokeOff },
  { code: "rate-limit", outcome: { _tag: "Completed" } },
])("the user is told where a reply broke off with $code, and a retry gets the same outcome", ({ code, outcome }) =>
  Effect.gen(function* () {
    const backend = yield* ScriptedBackend.ScriptedBackend
    const session = yield* (yield* startHost()).attach(yield* newSession)
    const held = ScriptedBackend.gate()
    yield* backend.reply(["Half", held.wait, ScriptedBackend.failure(code, "The cause.")], "Steered")
    const { result } = yield* session.send("go")
    yield* Effect.all([held.reached, session.steer({ content: "more" }), held.open])

    expect((yield* result).outcome).toEqual(outcome)
    const texts = session.updates.flatMap((it) => (it._tag === "TextDelta" || it._tag === "Remark" ? [it.text] : []))
    expect(texts).toEqual(["Half", "The reply broke off here. The cause.", "Steered"])
    expect((yield* session.say("go")).outcome).toEqual(outcome)
  }).pipe(Effect.provide(ScriptedBackend.layer())),
)
