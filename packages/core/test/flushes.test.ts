import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { journalInMemory } from "../src/internal/journal/inMemory.ts"
import { emptyRecord, type Ended } from "../src/internal/journal/records.ts"
import { SessionJournal, type Unfinished } from "../src/internal/journal/sessionJournal.ts"
import type { SessionFiles } from "../src/SessionFiles.ts"

it.effect("a journal on files flushes what the history cannot tell, and nothing else", () =>
  Effect.gen(function* () {
    const journal = { ...journalInMemory(), files: { bootedAt: 1 } as SessionFiles }
    const flushes: Array<boolean | undefined> = []
    const write: typeof journal.write = (_id, name, _record, options) =>
      Effect.sync(() => void flushes.push(...(name === "turns" ? [options?.flush] : [])))
    const turns = new SessionJournal({ ...journal, write }, "s", emptyRecord)
    const prompt = { turnId: "t", request: { content: "Hi" }, inHistory: true, resumable: false }
    const command = { ...prompt, request: { content: [], command: { name: "c", text: "" } } }
    const step = (running: Unfinished["running"], outcome?: Ended["outcome"], stopIsUnconfirmed = false) =>
      Effect.suspend(() => {
        if (outcome) turns.addEnded({ turnId: "t", outcome })
        turns.setUnfinished({ queue: [], running, stopIsUnconfirmed })
        return Effect.map(turns.flush, () => flushes.pop())
      })
    const completed = { _tag: "Completed" } as const
    const life = (running: NonNullable<Unfinished["running"]>, outcome: Ended["outcome"]) =>
      Effect.all([step({ ...running, inHistory: false, resumable: false }), step(running), step(undefined, outcome)])
    expect(yield* life(prompt, completed)).toEqual([true, false, false])
    expect(yield* life(prompt, { _tag: "Stopped", intent: "cancel" })).toEqual([true, false, true])
    expect(yield* life({ ...prompt, resumable: true }, completed)).toEqual([true, true, true])
    expect(yield* life(command, completed)).toEqual([true, true, true])

    const stop = (running: NonNullable<Unfinished["running"]>, outcome: Ended["outcome"]) =>
      Effect.all([step(running), step(running, undefined, true), step(undefined, outcome)])
    expect(yield* stop(prompt, { _tag: "Stopped", intent: "cancel" })).toEqual([true, true, false])
    expect(yield* stop(prompt, { _tag: "Stopped", intent: "close" })).toEqual([true, true, true])
    expect(yield* stop(command, { _tag: "Stopped", intent: "cancel" })).toEqual([true, true, true])
  }),
)
