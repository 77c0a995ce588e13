/** Steering and the queue on the real server, through the services. */
import { Latch } from "@acp-lifetime/e2e"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { gapOn, scriptOn, startHost } from "./host.ts"
import { shellUntil, startWorld, type World } from "./world.ts"

let world: World
beforeAll(async () => {
  world = await startWorld()
})
afterAll(() => world[Symbol.asyncDispose]())

const completed = { outcome: { _tag: "Completed" } }
const inboxOf = (id: string) => Effect.promise(() => world.server.api("GET", `/api/session/${id}/inbox`))

it.live("a host steers a shell turn, queues two and cancels one, forks from the first turn and rolls back", () =>
  Effect.gen(function* () {
    const script = scriptOn(world, [shellUntil("tour"), "one", "two", "in the fork", "in the source"])
    const host = yield* startHost(world)
    const source = yield* host.create(script.marker)

    const first = yield* source.submit("apple")
    yield* source.seen("ToolCalled")
    expect(yield* source.steer("banana")).toEqual({ _tag: "Injected", turnId: "apple" })
    const [dropped, second] = [yield* source.submit("cherry"), yield* source.submit("damson")]
    yield* source.session.queue.cancel("cherry")
    expect((yield* source.session.queue.list).map(({ turnId }) => turnId)).toEqual(["damson"])
    expect(yield* inboxOf(source.id)).toMatchObject({
      data: [{ delivery: "steer", payload: { text: `banana ${script.marker}` } }],
    })
    yield* Effect.promise(() => world.sandbox.write("tour", ""))

    expect(yield* Effect.all([first.result, dropped.result, second.result])).toMatchObject([
      completed,
      { outcome: { _tag: "Stopped" } },
      completed,
    ])
    const firstTurn = ["user: apple", "assistant:", "tool: finished", "user: banana", "assistant: one"]
    expect(script.sent(1)).toEqual(firstTurn.slice(0, -1))
    expect(script.sent(2)).toEqual([...firstTurn, "user: damson"])
    expect(source.all("CycleEnded")).toMatchObject([completed, completed])

    const { id } = yield* host.history.fork(source.id, { at: { after: "apple" } })
    yield* (yield* host.open(id, script.marker)).say("elder")
    expect(script.sent(3)).toEqual([...firstTurn, "user: elder"])
    expect(yield* host.turnIds(source.id)).toEqual(["apple", "damson"])

    const cut = yield* host.history.rollback(source.id, { last: 1 })
    expect(cut).toMatchObject({ kept: [{ turnId: "apple" }], removed: [{ turnId: "damson" }] })
    yield* source.say("fig")
    expect(script.sent(4)).toEqual([...firstTurn, "user: fig"])
    expect(source.all("TurnStarted").map(({ turnId }) => turnId)).toEqual(["apple", "damson", "fig"])
  }),
)

describe("a steer", () => {
  it.live("joins a command in its cycles and in its idle gap", () =>
    Effect.gen(function* () {
      const [gap, hold] = [gapOn(world), new Latch()]
      const script = scriptOn(world, ["one", "two", ["three", { hold }], "four"])
      const s = yield* (yield* startHost(world)).create(script.marker)
      const turn = yield* s.run("rounds", gap.marker)
      yield* gap.reached
      expect(yield* s.steer("apple")).toEqual({ _tag: "Injected", turnId: "rounds" })
      yield* s.seen("CycleEnded", 2)
      gap.open()
      yield* script.asked(2)
      yield* s.steer("banana")
      hold.open()
      expect(yield* turn.result).toMatchObject(completed)
      expect(script.sent(3)).toEqual([
        "user: first",
        "assistant: one",
        "user: apple",
        "assistant: two",
        "user: second",
        "assistant: three",
        "user: banana",
      ])
      expect(s.all("TurnStarted")).toMatchObject([{ kind: "command" }])
      expect(s.all("TextEnded").map(({ text }) => text)).toEqual(["one", "two", "three", "four"])
    }),
  )

  it.live("that its cycle never reads gets another cycle in the same turn", () =>
    Effect.gen(function* () {
      const failing = new Latch()
      const script = scriptOn(world, (_, index) => (index > 0 ? "one" : failing.wait().then(() => ({ status: 400 }))))
      const s = yield* (yield* startHost(world)).create(script.marker)
      const turn = yield* s.submit("apple")
      yield* script.asked(0)
      yield* s.steer("banana")
      failing.open()
      expect(yield* turn.result).toMatchObject(completed)
      expect(s.all("CycleEnded")).toMatchObject([{ outcome: { _tag: "Failed" } }, completed])
      expect(script.sent(1).at(-1)).toMatch(/banana$/)
      expect(s.all("TurnStarted")).toHaveLength(1)
    }),
  )

  for (const failing of [false, true]) {
    it.live(`that a stop leaves unread is withdrawn${failing ? ", before the next prompt if not at once" : ""}`, () =>
      Effect.gen(function* () {
        const script = scriptOn(world, [["one", { hold: new Latch() }], "two"])
        let refusing = failing
        const host = yield* startHost(world, ({ method, url }) => refusing && method === "DELETE" && /inbox/.test(url))
        const s = yield* host.create(script.marker)
        const turn = yield* s.submit("apple")
        yield* s.seen("TextDelta")
        yield* s.session.steer({
          content: [
            { _tag: "Text", text: "banana" },
            { _tag: "Text", text: "context", audience: "assistant" },
          ],
        })
        yield* s.session.stop("cancel")
        expect((yield* turn.result).outcome).toEqual({ _tag: "Stopped", intent: "cancel" })
        expect(yield* inboxOf(s.id)).toMatchObject({ data: failing ? [{}, {}] : [] })
        refusing = false
        yield* s.say("cherry")
        expect(script.sent(1)).toEqual(["user: apple", "assistant: one", "user: cherry"])
      }),
    )
  }
})

describe("a message id", () => {
  it.live("that a restarted host sends again adds no message, no model call and no turn", () =>
    Effect.gen(function* () {
      const script = scriptOn(world, ["one", "two"])
      const earlier = yield* startHost(world)
      const { id, say } = yield* earlier.create(script.marker)
      yield* say("apple")
      yield* earlier.quit

      const host = yield* startHost(world)
      const s = yield* host.open(id, script.marker)
      expect(yield* s.say("apple")).toMatchObject(completed)
      yield* s.say("banana")
      expect(script.requests).toHaveLength(2)
      expect(script.sent(1)).toEqual(["user: apple", "assistant: one", "user: banana"])
      expect(yield* host.turnIds(id)).toEqual(["apple", "banana"])
      expect(s.all("TurnStarted").filter(({ kind }) => kind === "wake")).toEqual([])
    }),
  )

  it.live("of a steer that a restarted host sends again lands on the same inbox item", () =>
    Effect.gen(function* () {
      const hold = new Latch()
      const script = scriptOn(world, [["one", { hold }], "two"])
      const earlier = yield* startHost(world)
      const before = yield* earlier.create(script.marker)
      yield* before.submit("apple")
      yield* script.asked(0)
      yield* before.steer("banana")
      yield* earlier.quit

      const s = yield* (yield* startHost(world)).open(before.id, script.marker)
      yield* s.seen("TurnStarted")
      expect(yield* s.steer("banana")).toMatchObject({ _tag: "Injected" })
      expect(yield* inboxOf(s.id)).toMatchObject({ data: [{}] })
      hold.open()
      expect(yield* s.seen("TurnEnded")).toMatchObject(completed)
      expect(script.sent(-1)).toEqual(["user: apple", "assistant: one", "user: banana"])
    }),
  )

  it.live("may be used by two hosts on one server at once, and again in a fork", () =>
    Effect.gen(function* () {
      const script = scriptOn(world, () => "ok")
      const [left, right] = [yield* startHost(world), yield* startHost(world)]
      const [a, b] = [yield* left.create(script.marker), yield* right.create(script.marker)]
      expect(yield* Effect.all([a.say("1"), b.say("1")], { concurrency: 2 })).toMatchObject([completed, completed])
      yield* a.say("2")
      const fork = yield* right.history.fork(a.id, { at: { before: "2" } })
      expect(yield* (yield* right.open(fork.id, script.marker)).say("2")).toMatchObject(completed)
      expect(script.requests).toHaveLength(4)
    }),
  )

  it.live("may be any text, of any length", () =>
    Effect.gen(function* () {
      const host = yield* startHost(world)
      const s = yield* host.create(scriptOn(world, () => "ok").marker)
      const ids = ["../é ?#%2F\r\n", "x".repeat(5000)]
      for (const id of ids) expect(yield* s.say(id)).toMatchObject(completed)
      expect(yield* host.turnIds(s.id)).toEqual(ids)
    }),
  )
})

it.live("the queue reaches the model as it was edited and reordered, one turn at a time", () =>
  Effect.gen(function* () {
    const hold = new Latch()
    const script = scriptOn(world, [["one", { hold }], "two", "three"])
    const s = yield* (yield* startHost(world)).create(script.marker)
    const turns = yield* Effect.forEach(["apple", "banana", "cherry"], s.submit)
    yield* script.asked(0)
    yield* s.session.queue.edit("banana", { content: "blueberry" })
    yield* s.session.queue.move("cherry", 0)
    expect(yield* inboxOf(s.id)).toEqual({ data: [] })
    hold.open()
    yield* Effect.forEach(turns, ({ result }) => result)
    expect(script.sent(2)).toEqual([
      "user: apple",
      "assistant: one",
      "user: cherry",
      "assistant: two",
      "user: blueberry",
    ])
    expect(s.all("TurnEnded").map(({ turnId }) => turnId)).toEqual(["apple", "cherry", "banana"])
  }),
)
