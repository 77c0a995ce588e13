import { Transcript } from "@acp-lifetime/core"
import { expect, it } from "vitest"
import { Dice } from "../../testing/test/schedules/dice.ts"
import { foldReplay } from "../src/internal/transcript/longReplay.ts"

type Update = Parameters<typeof foldReplay>[1][number]

const started = (turnId: string): Update => ({ _tag: "TurnStarted", turnId, kind: "prompt" })
const ended = (turnId: string): Update => ({
  _tag: "TurnEnded",
  turnId,
  kind: "prompt",
  outcome: { _tag: "Completed" },
})
const remark = (sessionId: string, text: string): Update => ({ _tag: "Remark", sessionId, text })

it("gives what the updates give one by one, when turns come again and subagents outlast their turns", () => {
  for (let seed = 0; seed < 300; seed++) {
    const dice = new Dice(seed)
    const updates = [remark("s", "first")]
    let latest = 0
    const recent = (prefix: string) => prefix + (latest - dice.pick([0, 0, 0, 0, 1, 3]))
    for (let step = 0; step < 60; step++) {
      const parent = dice.pick(["s", "s", recent("child")])
      const make = dice.pick<() => Update>([
        () => started(`turn${++latest}`),
        () => started(`turn${++latest}`),
        () => started(recent("turn")),
        () => ended(recent("turn")),
        () => remark(parent, `${step}`),
        () => ({ _tag: "ChildStarted", sessionId: parent, childId: recent("child"), title: `${step}` }),
      ])
      updates.push(make())
    }
    expect(Transcript.reduce(Transcript.empty, { _tag: "Replayed", history: true, updates })).toEqual(
      updates.reduce(Transcript.reduce, Transcript.empty),
    )
  }
})

it("folds each update of a long session into a short list of turns", () => {
  const updates = Array.from({ length: 1000 }, (_, n) => [started(`${n}`), remark("s", `${n}`), ended(`${n}`)]).flat()
  let longest = 0
  const { turns } = foldReplay(Transcript.empty, updates, (transcript, update) => {
    longest = Math.max(longest, transcript.turns.length)
    return Transcript.reduce(transcript, update)
  })
  expect([turns.length, longest]).toEqual([1000, 1])
})
