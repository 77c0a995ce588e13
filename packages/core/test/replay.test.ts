import { readFileSync } from "node:fs"
import { Backend, type Sessions, type Turn } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { settle } from "./host.ts"
import { newSession, type Options, startHost } from "./process.ts"

const scripted = Effect.provide(ScriptedBackend.layer({ commands: [{ name: "quiet", execute: () => Effect.void }] }))
type Host = Effect.Success<ReturnType<typeof startHost>>

const storyTags = new Set(["TurnStarted", "Prompted", "TurnEnded", "Remark", "GoalChanged", "TextEnded", "Boundary"])

const storyOf = (updates: ReadonlyArray<Turn.Update>) =>
  updates
    .flatMap((update): ReadonlyArray<Turn.Update> => (update._tag === "Replayed" ? update.updates : [update]))
    .filter(({ _tag }) => storyTags.has(_tag))

const reload = Effect.fnUntraced(function* (host: Host, id: string) {
  const session = yield* host.attach(id, { history: true })
  yield* session.detach
  return storyOf(session.updates)
})

const inWords = (updates: ReadonlyArray<Turn.Update>) =>
  storyOf(updates).flatMap((update) => {
    if (update._tag === "TurnEnded") return `${update.turnId} ${update.outcome._tag}`
    return update._tag === "Remark" ? update.text : []
  })

const setUp = Effect.fnUntraced(function* (options?: Options) {
  const [id, host] = [yield* newSession, yield* startHost(options)]
  yield* host.register({
    name: "broken",
    execute: (invocation) => Effect.andThen(host.turns.cycle(invocation, "try"), Effect.fail(new Error("It broke"))),
  })
  yield* host.register({ name: "nothing", execute: () => Effect.void })
  let observed!: Sessions.Observed
  yield* host.sessions.observe((session) => Effect.sync(() => void (observed = session)))
  const session = yield* host.attach(id)
  const run = (name: string) => Effect.flatMap(session.run(name), ({ result }) => result)
  return { backend: yield* ScriptedBackend.ScriptedBackend, id, host, session, observed, run }
})

it.effect("a replay has every kind of turn and line as the live stream had it, also after a restart", () =>
  Effect.gen(function* () {
    const { backend, id, host, session, observed, run } = yield* setUp()
    yield* session.remark("Before all")
    yield* session.say("plain")
    yield* run("nothing")
    yield* run("broken")
    yield* run("quiet")
    yield* session.remark("Between")
    yield* backend.reply(ScriptedBackend.failure("quota", "No credit"))
    yield* session.prompt({ messageId: "round", content: "again", round: { of: "loop", number: 2 } })

    const held = ScriptedBackend.gate()
    yield* backend.reply(held.wait)
    yield* Effect.all([session.send("stopped"), held.reached, settle])
    yield* session.remark("The budget is used up")
    yield* observed.stop("cancel", { cause: { code: "budget", message: "Used up" } })
    yield* observed.report({ _tag: "GoalChanged", sessionId: id, goal: { objective: "Ship", status: "paused" } })

    const port = yield* Backend.Backend
    yield* port.admit({ sessionId: id, inputId: "theirs", turnId: "theirs", content: [{ _tag: "Text", text: "Hi" }] })
    yield* session.seen("TurnEnded", 7)
    yield* session.say("last")

    const live = storyOf(session.updates)
    expect(inWords(live)).toEqual([
      "Before all",
      "plain Completed",
      "nothing Completed",
      "broken Failed",
      "quiet Completed",
      "Between",
      "round Failed",
      "The budget is used up",
      "stopped Stopped",
      expect.stringMatching(/^wake:\S+ Completed$/),
      "last Completed",
    ])
    // Only a replay marks where another host's turn can be cut.
    const own = (story: typeof live) => story.filter((it) => it._tag !== "Boundary" || it.turnId !== "theirs")
    expect(own(yield* reload(host, id))).toEqual(live)
    expect(own(yield* reload(yield* startHost({ disk: yield* host.crash }), id))).toEqual(live)
  }).pipe(scripted),
)

it.effect("with no journal, the history still gives each turn its start, its prompt and its end", () =>
  Effect.gen(function* () {
    const { backend, id, session } = yield* setUp()
    yield* backend.reply("ok", ScriptedBackend.failure("quota", "No credit"))
    yield* Effect.all([session.say("one"), session.say("two")])
    expect(yield* reload(yield* startHost(), id)).toEqual(storyOf(session.updates))
  }).pipe(scripted),
)

it.effect("a runtime that has not read the history puts its lines after the turns that are there", () =>
  Effect.gen(function* () {
    const { id, host, session } = yield* setUp()
    yield* Effect.all([session.say("one"), session.detach])
    const again = yield* host.attach(id)
    yield* Effect.all([again.remark("Between"), again.say("two")])
    expect(inWords(yield* reload(host, id))).toEqual(["one Completed", "Between", "two Completed"])
  }).pipe(scripted),
)

it.effect("an undo hides a turn's lines and outcome, and a redo brings them back", () =>
  Effect.gen(function* () {
    const { id, host, session, run } = yield* setUp()
    yield* Effect.all([session.say("one"), session.remark("Kept"), run("broken"), session.remark("After")])
    yield* host.history.undo(id, { last: 1 })
    yield* session.remark("Undone")
    expect(inWords(yield* reload(host, id))).toEqual(["one Completed", "Kept", "Undone"])
    const next = yield* startHost({ disk: yield* host.crash })
    yield* next.history.redo(id)
    expect(inWords(yield* reload(next, id))).toEqual(["one Completed", "Kept", "Undone", "broken Failed", "After"])
  }).pipe(scripted),
)

it.effect("a rollback leaves a replay with the goal's latest status", () =>
  Effect.gen(function* () {
    const { id, host, session, observed } = yield* setUp()
    const report = (status: "active" | "complete") =>
      observed.report({ _tag: "GoalChanged", sessionId: id, goal: { objective: "Ship", status } })
    yield* Effect.all([report("active"), session.say("one"), report("complete")])
    yield* host.history.rollback(id, { last: 1 })
    expect(yield* reload(host, id)).toMatchObject([{ goal: { status: "active" } }, { goal: { status: "complete" } }])
  }).pipe(scripted),
)

it.effect("a message that is sent again after a rollback does not get its earlier outcome", () =>
  Effect.gen(function* () {
    const { backend, id, host, session } = yield* setUp()
    yield* backend.reply(ScriptedBackend.failure("quota", "No credit"))
    yield* Effect.all([session.say("one"), session.remark("Stale")])
    yield* host.history.rollback(id, { last: 1 })
    expect(yield* reload(host, id)).toEqual([])
    yield* session.say("one")
    expect(inWords(yield* reload(host, id))).toEqual(["one Completed"])
  }).pipe(scripted),
)

it.effect("the annotations stay within their bound, no write grows with the past, and a deletion removes them", () =>
  Effect.gen(function* () {
    const { id, host, session } = yield* setUp()
    for (let count = 0; count < 300; count++) yield* session.remark(`${count} `.padEnd(count % 2 ? 8000 : 100_000, "x"))
    yield* settle
    expect(host.disk.size).toBe(33)
    expect(Math.max(...Array.from(host.disk.values(), (text) => text.length))).toBeLessThan(64 * 1024)

    const next = yield* startHost({ disk: yield* host.crash })
    const again = yield* next.attach(id, { history: true })
    const numbers = again.all("Remark").map(({ text }) => Number.parseInt(text))
    expect(numbers.length).toBeGreaterThan(100)
    expect(numbers).toEqual(numbers.map((_, index) => 300 - numbers.length + index))
    yield* Effect.all([again.stop("delete"), again.detach])
    expect(next.disk.size).toBe(0)
  }).pipe(scripted),
)

it.effect("annotations of version 1 are read, and those of a later version are left as they are", () =>
  Effect.gen(function* () {
    const { id, session } = yield* setUp()
    yield* session.say("one")
    const text = readFileSync(new URL("fixtures/annotations-version-1.json", import.meta.url), "utf8")
      .replaceAll("SESSION", id)
      .replaceAll("INPUT", session.all("Boundary")[0]!.inputId)
    const diskWith = (change: object) =>
      new Map(Object.entries<object>(JSON.parse(text)).map(([key, it]) => [key, JSON.stringify({ ...it, ...change })]))
    const story = yield* reload(yield* startHost({ disk: diskWith({}) }), id)
    expect(inWords(story)).toEqual(["lint Failed", "one Completed", "Café is closed."])
    expect([story[1], story.at(-1)]).toMatchObject([{ round: { number: 1 } }, { goal: { status: "complete" } }])

    const later = yield* startHost({ disk: diskWith({ version: 2 }) })
    yield* Effect.all([(yield* later.attach(id)).remark("New"), later.shutDown])
    expect(later.disk).toEqual(diskWith({ version: 2 }))
  }).pipe(scripted),
)

it.effect("a fork has the outcomes, remarks and rounds of the turns that it keeps", () =>
  Effect.gen(function* () {
    const { backend, id, host, session, run } = yield* setUp()
    yield* session.remark("Before all")
    yield* run("broken")
    yield* session.prompt({ messageId: "round", content: "again", round: { of: "loop", number: 2 } })
    yield* session.remark("Between")
    yield* backend.reply(ScriptedBackend.failure("quota", "No credit"))
    yield* session.say("left out")
    yield* session.remark("Afterwards")

    const whole = yield* host.history.fork(id)
    expect(inWords(yield* reload(host, whole.id))).toEqual(inWords(session.updates))
    const fork = yield* host.history.fork(whole.id, { at: { last: 1 } })
    const next = yield* startHost({ disk: yield* host.crash })
    const story = yield* reload(next, fork.id)
    expect(inWords(story)).toEqual(["Before all", "broken Failed", "round Completed", "Between"])
    expect(story).toContainEqual(expect.objectContaining({ _tag: "TurnStarted", round: { of: "loop", number: 2 } }))
    expect(story).toContainEqual({ _tag: "Remark", sessionId: fork.id, text: "Between" })
    expect((yield* next.history.turns(fork.id)).map(({ outcome }) => outcome?._tag)).toEqual(["Failed", "Completed"])
  }).pipe(scripted),
)
