import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import type { Api } from "../src/internal/transport/api.ts"
import { makeInbox } from "../src/internal/turns/inbox.ts"

it.effect.each([
  { active: [], calls: ["DELETE inbox/msg_1", "DELETE revert", "POST prompt"] },
  { active: ["ses_1"], calls: ["DELETE revert"] },
])("an empty cycle sets an input aside only if no cycle is about to read it: $active", ({ active, calls }) =>
  Effect.gen(function* () {
    const made: Array<string> = []
    const api = {
      inbox: () => Effect.succeed([{ id: "msg_1", type: "user", payload: { text: "Next" }, time: { created: 1 } }]),
      active: Effect.succeed(new Set(active)),
      wait: () => Effect.void,
      act: (method: string, _: string, path: Array<string>) =>
        Effect.sync(() => made.push(`${method} ${path.join("/")}`)),
    } as unknown as Api
    yield* (yield* makeInbox(api)).runEmptyCycle("ses_1")
    expect(made).toEqual(calls)
  }),
)
