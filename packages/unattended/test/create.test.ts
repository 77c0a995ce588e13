/** The options of `Sessions.create`, on the in-process backend. */
import { Backend, History, Lifetime, Sessions } from "@acp-lifetime/core"
import { InProcessBackend } from "@acp-lifetime/model"
import { Budgets } from "@acp-lifetime/unattended"
import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { KeyValueStore } from "effect/persistence"

const step: InProcessBackend.Step = Effect.fnUntraced(function* ({ permission, usage }) {
  for (const action of ["read", "edit", "shell"]) yield* permission({ action, resources: ["notes.txt"] })
  yield* usage({ input: 30, output: 0, reasoning: 0, cacheRead: 0, cacheWrite: 0 })
})

const plain = Lifetime.layer.pipe(Layer.provideMerge(InProcessBackend.layer({ step })))
const minute = { unit: "milliseconds", value: 60_000 } as const
const withBudgets = Layer.provideMerge(Budgets.layer({ default: [minute, { unit: "tokens", value: 1000 }] }), plain)

const create = (options: Omit<Sessions.CreateOptions, "directory">) =>
  Sessions.Sessions.use((sessions) => sessions.create({ directory: "/project", ...options }))

const askedIn = Effect.fnUntraced(function* (id: string) {
  const asked: Array<string> = []
  const session: Sessions.Attachment = yield* (yield* Sessions.Sessions).attach(id, {
    onUpdate: (update) => {
      if (update._tag !== "PermissionAsked") return Effect.void
      asked.push(update.action)
      return Effect.ignore(session.answer(update.requestId, { _tag: "Permission", decision: "once" }))
    },
  })
  yield* session.prompt({ content: "Go" })
  return asked
}, Effect.scoped)

const expectRefusal = Effect.fnUntraced(function* (options: Parameters<typeof create>[0], reason: string) {
  const message = expect.stringContaining(reason)
  expect(yield* Effect.flip(create(options))).toMatchObject({ reason: "invalid", message })
  expect((yield* Backend.BackendSessions.use(({ list }) => list({}))).sessions).toEqual([])
})

it.effect.each([
  [undefined, ["read", "edit", "shell"]],
  ["read", ["edit", "shell"]],
  ["edit", ["shell"]],
  ["all", []],
] as const)("the level %s and the title hold after a restart and in a fork", ([allow, asked]) =>
  Effect.gen(function* () {
    const host = () => Effect.provide(Lifetime.layer.pipe(Layer.provide(InProcessBackend.layerDurable({ step }))))
    const { id } = yield* host()(create({ allow, title: " Mine " }))
    yield* Effect.gen(function* () {
      const fork = yield* (yield* History.History).fork(id)
      expect(fork.title).toBe("Mine")
      expect([yield* askedIn(id), yield* askedIn(fork.id)]).toEqual([asked, asked])
    }).pipe(host())
  }).pipe(Effect.provide(KeyValueStore.layerMemory)),
)

it.effect("a level lifts no rule that denies", () =>
  Effect.gen(function* () {
    const permissions = [{ action: "shell", resource: "*", effect: "deny" }] as const
    const fork = yield* (yield* History.History).fork((yield* create({ allow: "all" })).id, { permissions })
    const session = yield* (yield* Sessions.Sessions).attach(fork.id)
    expect((yield* session.prompt({ content: "Go" })).outcome).toMatchObject({ failure: { code: "denied" } })
  }).pipe(Effect.provide(plain)),
)

it.effect("caps replace the default of their unit, and stop the work", () =>
  Effect.gen(function* () {
    const caps = { unit: "tokens", value: 20 } as const
    const { id } = yield* create({ allow: "all", caps })
    const session = yield* (yield* Sessions.Sessions).attach(id)
    yield* session.prompt({ content: "Go" })
    expect(yield* (yield* Budgets.Budgets).list(id)).toMatchObject([{ cap: minute }, { cap: caps, reached: true }])
    expect(yield* Effect.flip(session.prompt({ content: "Again" }))).toMatchObject({ reason: "blocked" })
  }).pipe(Effect.provide(withBudgets)),
)

it.effect("a cap that cannot be kept is refused", () =>
  Effect.gen(function* () {
    yield* expectRefusal({ caps: [minute, { unit: "dollars", value: 1 }] }, "price")
    yield* expectRefusal({ caps: { unit: "tokens", value: Number.NaN } }, "above 0")
  }).pipe(Effect.provide(withBudgets)),
)

it.effect("what the host has no service for is refused, and so is an unknown level", () =>
  Effect.gen(function* () {
    yield* expectRefusal({ caps: minute }, "Caps need budgets")
    yield* expectRefusal({ options: { model: "big" } }, "no options")
    yield* expectRefusal({ allow: "write" as never }, 'not "write"')
  }).pipe(Effect.provide(plain)),
)

it.effect("a backend that ignores the level or the title is refused", () => {
  const ignoring = Layer.effect(
    Backend.Backend,
    Backend.Backend.useSync((inner) => ({
      ...inner,
      create: ({ directory }: Backend.NewSession) => inner.create({ directory }),
    })),
  )
  const backend = Layer.provideMerge(ignoring, InProcessBackend.layer({ step }))
  return Effect.gen(function* () {
    yield* expectRefusal({ allow: "read" }, 'cannot be held to allow "read"')
    yield* expectRefusal({ title: "Mine" }, "title")
  }).pipe(Effect.provide(Layer.provideMerge(Lifetime.layer, backend)))
})
