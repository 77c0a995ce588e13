/** Loops and goals start a round when the session is idle, so a session must not look idle while it has work. */
import type { Sessions } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { layer, open } from "./host.ts"

it.effect("a session does not look idle between one turn and the next in its queue", () =>
  Effect.gen(function* () {
    const { session, backend, id } = yield* open()
    const states: Array<string> = []
    const note = (attachment: Sessions.Attachment) => Effect.map(attachment.state, ({ _tag }) => void states.push(_tag))
    yield* open({ sessionId: id, onUpdate: ({ _tag }) => (_tag === "TurnEnded" ? note(session) : Effect.void) })
    const [first, second] = [ScriptedBackend.gate(), ScriptedBackend.gate()]
    yield* backend.reply(["one", first.wait], ["two", second.wait])
    yield* session.submit({ content: "first" })
    yield* first.reached
    yield* session.submit({ content: "second" })
    yield* Effect.all([first.open, second.reached, session.allCaughtUp])
    expect(states).toEqual(["Running"])
  }).pipe(Effect.provide(layer())),
)
