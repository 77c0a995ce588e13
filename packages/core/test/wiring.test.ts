/** Layers that are put together wrongly fail at once with the cause, and those that are put together rightly work. */
import { Backend, InProcessBackend, Journal, Lifetime, Limits, Sessions } from "acp-lifetime"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Context, Effect, Layer, Logger } from "effect"
import { KeyValueStore } from "effect/persistence"

const backend = (reply: string) => InProcessBackend.layer({ step: ({ text }) => text(reply) })
const lifetimeOn = (reply: string) => Layer.provideMerge(Lifetime.layer, backend(reply))
const journal = Layer.provideMerge(Journal.layer, KeyValueStore.layerMemory)

/** Runs one prompt in a new session, and gives the reply. */
const ask = Effect.gen(function* () {
  const sessions = yield* Sessions.Sessions
  const { id } = yield* sessions.create({ directory: "/project" })
  let reply = ""
  const session = yield* sessions.attach(id, {
    onUpdate: (update) => Effect.sync(() => void (reply += update._tag === "TextDelta" ? update.text : "")),
  })
  yield* session.prompt({ messageId: "first", content: "Hello" })
  return reply
}).pipe(Effect.scoped)

const defectOf = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.catchDefect(Effect.as(effect, "no defect"), (defect) => Effect.succeed(String(defect)))
const whileBuilding = <A, E>(layer: Layer.Layer<A, E>) => defectOf(Effect.provide(Effect.void, layer))

describe("a journal", () => {
  it.effect("beneath the sessions stores their turns", () =>
    Effect.gen(function* () {
      yield* ask
      expect(yield* (yield* KeyValueStore.KeyValueStore).size).toBeGreaterThan(0)
    }).pipe(Effect.provide(Layer.provideMerge(lifetimeOn("one"), journal))),
  )

  it.effect.each([
    ["after", Layer.merge(lifetimeOn("one"), journal)],
    ["before", Layer.merge(journal, lifetimeOn("one"))],
    ["above", Layer.provideMerge(journal, lifetimeOn("one"))],
  ] as const)("%s them fails the build", ([, layer]) =>
    Effect.gen(function* () {
      expect(yield* whileBuilding(layer)).toMatch(/Journal.layer has no effect.*beneath Lifetime.layer/)
    }),
  )

  it.effect("that is provided inside them fails the first use", () =>
    Effect.gen(function* () {
      expect(yield* defectOf(Effect.provide(ask, journal))).toContain("Journal has no effect")
    }).pipe(Effect.provide(lifetimeOn("one"))),
  )
})

describe("limits", () => {
  const few = Limits.layer({ sessions: 3 })
  const short = Limits.layer({ queueLength: 2 })

  it.effect("keep those that another layer beneath has set", () =>
    Effect.gen(function* () {
      expect(yield* Limits.Limits).toMatchObject({ sessions: 3, queueLength: 2, hookGrace: "1 second" })
      expect(yield* ask).toBe("one")
    }).pipe(Effect.provide(lifetimeOn("one").pipe(Layer.provideMerge(short), Layer.provide(few)))),
  )

  it.effect.each([
    ["beside the sessions", Layer.merge(lifetimeOn("one"), few)],
    ["beside other limits", Layer.provide(lifetimeOn("one"), [few, short])],
  ] as const)("%s fail the build", ([, layer]) =>
    Effect.gen(function* () {
      expect(yield* whileBuilding(layer)).toContain("Limits.layer has no effect")
    }),
  )
})

it.effect("WhenUnattended beside the sessions fails the first use", () =>
  Effect.gen(function* () {
    expect(yield* defectOf(ask)).toContain("WhenUnattended has no effect")
  }).pipe(Effect.provide(Layer.merge(lifetimeOn("one"), Layer.succeed(Sessions.WhenUnattended, "continue")))),
)

describe("a second backend", () => {
  const replyOf = (key: Context.Service<string, string>, layer: ReturnType<typeof lifetimeOn>) =>
    Layer.provide(Layer.effect(key, Effect.orDie(ask)), layer)
  const [First, Second] = [Context.Service<string>("first"), Context.Service<string>("second")]

  it.effect("beside the first fails the build", () =>
    Effect.gen(function* () {
      expect(yield* whileBuilding(Layer.merge(lifetimeOn("one"), lifetimeOn("two")))).toMatch(
        /Agents.layer.*Layer.fresh/,
      )
    }),
  )

  it.effect("inside the first fails the build", () =>
    Effect.gen(function* () {
      expect(yield* whileBuilding(lifetimeOn("two"))).toMatch(/Agents.layer.*Layer.fresh/)
    }).pipe(Effect.provide(lifetimeOn("one"))),
  )

  it.effect("in Layer.fresh has sessions of its own, beside the first and inside it", () =>
    Effect.gen(function* () {
      const both = Layer.merge(replyOf(First, lifetimeOn("one")), replyOf(Second, Layer.fresh(lifetimeOn("two"))))
      expect(yield* Effect.provide(Effect.all([First, Second]), both)).toEqual(["one", "two"])
      const nested = Effect.all([ask, Effect.provide(ask, Layer.fresh(lifetimeOn("two")))])
      expect(yield* Effect.provide(nested, lifetimeOn("one"))).toEqual(["one", "two"])
    }),
  )

  it.effect("does not take an optional service of the backend that it is built inside", () =>
    Effect.gen(function* () {
      yield* Backend.BackendCommands
      expect(yield* whileBuilding(Layer.fresh(lifetimeOn("two")))).toContain("BackendCommands it would use as its own")
    }).pipe(Effect.provide(Layer.provideMerge(Lifetime.layer, ScriptedBackend.layer()))),
  )
})

it.effect("two uses of Lifetime.layer on one backend share their sessions", () =>
  Effect.gen(function* () {
    expect(yield* Effect.provide(Sessions.Sessions, Lifetime.layer)).toBe(yield* Sessions.Sessions)
  }).pipe(Effect.provide(lifetimeOn("one"))),
)

it.effect("onUpdate runs with the caller's logger and services", () =>
  Effect.gen(function* () {
    const Label = Context.Service<string>("label")
    const logged: Array<unknown> = []
    const sessions = yield* Sessions.Sessions
    const { id } = yield* sessions.create({ directory: "/project" })
    const session = yield* sessions
      .attach(id, { onUpdate: ({ _tag }) => (_tag === "TurnEnded" ? Label.use(Effect.log) : Effect.void) })
      .pipe(
        Effect.provideService(Label, "mine"),
        Effect.provide(Logger.layer([Logger.make(({ message }) => logged.push(message))])),
      )
    yield* session.prompt({ content: "Hello" })
    expect(logged).toEqual([["mine"]])
  }).pipe(Effect.provide(lifetimeOn("one"))),
)
