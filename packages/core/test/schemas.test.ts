import { Backend, History, Turn } from "@acp-lifetime/core"
import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"

const remark = { _tag: "Remark", sessionId: "s", text: "Hello" }
const novel = { _tag: "Novel", sessionId: "s" }

it.effect("the decoder skips an unknown kind of update, also in a replay", () =>
  Effect.gen(function* () {
    const replayed = (...updates: Array<object>) => ({ _tag: "Replayed", history: true, updates })
    const decoded = yield* Effect.forEach([remark, novel, replayed(novel, remark)], Turn.decodeUpdate)
    expect(decoded).toEqual([remark, undefined, replayed(remark)])
  }),
)

it.effect.each([null, "Remark", {}, { ...remark, text: 1 }])("the decoder refuses the malformed update %j", (value) =>
  Effect.map(Effect.flip(Turn.decodeUpdate(value)), (error) => expect(error._tag).toBe("SchemaError")),
)

it("an answer and a cut are decoded, and a cut that names two places is refused", () => {
  const decoded = (schema: Schema.Decoder<unknown>, values: Array<object>) =>
    values.filter((value) => Schema.decodeUnknownOption(schema)(value)._tag === "Some")
  const answers = [{ _tag: "Permission", decision: "once" }, { _tag: "Reply", values: { a: 1 } }, { _tag: "Dismiss" }]
  expect(decoded(Backend.Answer, [...answers, { _tag: "Permission", decision: "yes" }])).toEqual(answers)
  const cuts = [{ before: "a" }, { after: "a" }, { last: 2 }]
  expect(decoded(History.Cut, [...cuts, {}, { last: "2" }, { before: "a", last: 2 }])).toEqual(cuts)
})
