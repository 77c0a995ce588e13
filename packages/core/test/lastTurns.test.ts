/** What needs only the end of a long session reads only that, and gets the same as from the whole. */
import { Backend, Sessions, Transcript } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { layer, open, settle } from "./host.ts"

const names = Array.from({ length: 40 }, (_, index) => `turn ${index + 1}`)

const longSession = Effect.gen(function* () {
  const s = yield* open()
  yield* Effect.forEach(names, s.say)
  const execute = (invocation: Parameters<typeof s.turns.cycle>[0]) =>
    Effect.repeat(s.turns.cycle(invocation, "again"), { times: 11 })
  yield* s.commands.register({ name: "long", execute })
  return { ...s, runLong: Effect.flatMap(s.run("long", "long"), ({ result }) => result) }
})

/** Runs the work, and gives the number of cycles that each of its reads of the history has asked for. */
const withReads = Effect.fnUntraced(function* <A, E, R>(work: Effect.Effect<A, E, R>) {
  const { calls } = yield* ScriptedBackend.ScriptedBackend
  const before = (yield* calls).length
  const value = yield* work
  const reads = (yield* calls).slice(before).flatMap(({ method, args }) => {
    const { after, lastCycles = "all" } = (args[1] ?? {}) as { after?: number; lastCycles?: number }
    return method === "snapshot" && after === 0 ? [lastCycles] : []
  })
  return { value, reads }
})

const transcriptOf = (sessionId: string, lastTurns?: number) =>
  open({ sessionId, history: true, lastTurns }).pipe(
    Effect.map(({ updates }) => updates.reduce(Transcript.reduce, Transcript.empty)),
    Effect.scoped,
  )

const idsOf = (turns: ReadonlyArray<{ readonly turnId: string }>) => turns.map(({ turnId }) => turnId)

it.effect("the last turns take one short read, with or without a runtime, and keep their remarks and the goal", () =>
  Effect.gen(function* () {
    const s = yield* open()
    const goal = { objective: "Ship", status: "paused" } as const
    const report = (session: Sessions.Observed) => session.report({ _tag: "GoalChanged", sessionId: s.id, goal })
    yield* (yield* Sessions.Sessions).observe(report).pipe(Effect.scoped)
    for (const name of names) yield* Effect.andThen(s.say(name), s.session.remark(`After ${name}`))
    const whole = yield* transcriptOf(s.id)
    for (const prepare of [Effect.void, s.disconnect]) {
      yield* prepare
      const { value, reads } = yield* withReads(transcriptOf(s.id, 3))
      expect(reads).toEqual([5])
      expect(value).toEqual({ ...whole, turns: whole.turns.slice(-3), hasEarlierTurns: true, goal })
    }
    expect(yield* transcriptOf(s.id, 40)).toEqual(whole)
    expect(idsOf((yield* transcriptOf(s.id, 0)).turns)).toEqual(["turn 40"])
  }).pipe(Effect.provide(layer())),
)

it.effect("a turn of many cycles is read until it is whole", () =>
  Effect.gen(function* () {
    const s = yield* longSession
    yield* Effect.andThen(s.runLong, s.say("last"))
    const whole = yield* transcriptOf(s.id)
    for (const prepare of [Effect.void, s.disconnect]) {
      yield* prepare
      const { value, reads } = yield* withReads(transcriptOf(s.id, 2))
      expect([value.turns, reads]).toEqual([whole.turns.slice(-2), [4, 32]])
    }
  }).pipe(Effect.provide(layer())),
)

it.effect("consumers that join at once each get as much as they have asked for", () =>
  Effect.gen(function* () {
    const { id } = yield* longSession
    const all = yield* Effect.forEach([1, undefined, 20, 1], (count) => transcriptOf(id, count), { concurrency: 4 })
    expect(all.map(({ turns }) => turns.length)).toEqual([1, 40, 20, 1])
  }).pipe(Effect.provide(layer())),
)

it.effect("a fork and a cut near the end read only the end", () =>
  Effect.gen(function* () {
    const { id, history } = yield* longSession
    const fork = yield* withReads(history.fork(id, { at: { after: "turn 38" } }))
    const cut = yield* withReads(history.rollback(id, { last: 2 }, { withKept: false }))
    expect([fork.reads, cut.reads]).toEqual([[8], [8]])
    expect([cut.value.kept, idsOf(cut.value.removed)]).toEqual([[], names.slice(38)])
    for (const each of [id, fork.value.id]) expect(idsOf(yield* history.turns(each))).toEqual(names.slice(0, 38))
    expect(idsOf((yield* history.rollback(id, { last: 1 })).kept)).toEqual(names.slice(0, 37))
  }).pipe(Effect.provide(layer())),
)

it.effect("a notice of a cut reads the whole history only if shown turns have gone", () =>
  Effect.gen(function* () {
    const { id, backend, history, all } = yield* longSession
    const notice = Effect.andThen(backend.emit({ _tag: "HistoryCut", sessionId: id }), settle)
    expect((yield* withReads(notice)).reads).toEqual([8])

    // After a replay or a gap, the latest turns that were shown may be newer than the cut.
    yield* transcriptOf(id, 1)
    expect((yield* withReads(notice)).reads).toEqual([82])

    const port = yield* Backend.BackendHistory
    yield* port.stage(id, { before: (yield* history.turns(id))[20]!.inputId, files: false })
    yield* Effect.andThen(port.commit(id, { redoable: false }), notice)
    expect(all("RolledBack").map(({ turnIds }) => turnIds)).toEqual([names.slice(20)])
  }).pipe(Effect.provide(layer())),
)

it.effect("a cut before a turn that began earlier than the end removes all of that turn", () =>
  Effect.gen(function* () {
    const { id, history, runLong } = yield* longSession
    yield* runLong
    expect(idsOf((yield* history.rollback(id, { last: 1 }, { withKept: false })).removed)).toEqual(["long"])
    expect(idsOf(yield* history.turns(id))).toEqual(names)
  }).pipe(Effect.provide(layer())),
)
