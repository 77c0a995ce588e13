import { Journal } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { layer, open } from "./host.ts"

const { thought, tool } = ScriptedBackend

it.effect.each<[string, Array<ScriptedBackend.Reply>, string | undefined]>([
  ["follows the last tool call", [["Let me look.", tool("look")], "Found it."], "Found it."],
  ["is whole if a thought splits it", [["One, ", thought("Hm"), "two."]], "One, two."],
  ["stays if the last step says nothing", [["Writing.", tool("write")], []], "Writing."],
  ["is absent if the model only thinks", [thought("Hm")], undefined],
])("a reply %s, also when the message is sent again", ([, replies, reply]) =>
  Effect.gen(function* () {
    const { id, backend, say, seen } = yield* open()
    yield* say("earlier")
    yield* backend.reply(...replies, "A wake's text.", "A later reply.")
    const result = yield* say("first")
    expect(result.reply).toBe(reply)
    yield* Effect.andThen(backend.wake(id, "Report"), seen("TurnEnded", 3))
    expect(yield* say("first")).toEqual(result)
    yield* say("later")
    expect(yield* say("first")).toEqual(result)
  }).pipe(Effect.provide(layer())),
)

it.effect("the journal holds no reply, and a prompt or a command that it has lost still gives its reply", () =>
  Effect.gen(function* () {
    const journal = yield* Journal.Journal
    const { id, backend, commands, turns, say, run, disconnect } = yield* open()
    yield* commands.register({ name: "ask", execute: (invocation) => turns.cycle(invocation, "Well?") })
    yield* backend.reply("To the prompt.", "To the command.")
    yield* say("first")
    yield* (yield* run("ask", "second")).result
    const stored = JSON.stringify(yield* journal.read(id, "turns"))
    expect([stored.includes("second"), stored.includes("To the")]).toEqual([true, false])

    yield* Effect.andThen(disconnect, journal.write(id, "turns", undefined))
    const again = yield* open({ sessionId: id })
    const results = [yield* again.say("first"), yield* (yield* again.run("ask", "second")).result]
    expect(results.map(({ reply }) => reply)).toEqual(["To the prompt.", "To the command."])
    expect([again.all("TurnStarted").length, (yield* backend.requests).length]).toEqual([2, 2])
  }).pipe(Effect.provide(layer())),
)
