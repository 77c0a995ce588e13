/** One `Sessions` on several agents. */
import {
  Agents,
  Backend,
  CommandExecutor,
  CycleEngine,
  History,
  Journal,
  Lifetime,
  Limits,
  Sessions,
} from "acp-lifetime"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Context, Effect, Exit, Fiber, Layer, Scope } from "effect"
import { KeyValueStore } from "effect/persistence"
import { TestClock } from "effect/testing"
import { readFileSync } from "node:fs"

const fixture: Record<string, string> = JSON.parse(
  readFileSync(new URL("fixtures/agents-version-1.json", import.meta.url), "utf8"),
)

const directory = "/project"

/** A backend that replies with its agent's name, and that numbers its sessions from `s1`, as every other one does. */
const counting = (
  agent: Agents.Agent,
  { store, firstSession = false }: { store?: KeyValueStore.KeyValueStore; firstSession?: boolean } = {},
) =>
  Layer.effectContext(
    Effect.gen(function* () {
      const engine = yield* CycleEngine.make(
        (cycle) =>
          Effect.sync(() => {
            cycle.deliver()
            const step = cycle.beginStep()
            step.write("text", String(agent))
            step.end()
            return { _tag: "Completed" }
          }),
        store && KeyValueStore.prefix(store, `${String(agent)}.`),
      )
      let count = 0
      const create = () => Effect.map(engine.add({ id: `s${++count}`, directory }), ({ info }) => info)
      if (firstSession) yield* Effect.orDie(create())
      return Context.make(Backend.Backend, { ...engine.backend, create }).pipe(
        Context.add(Backend.BackendHistory, engine.history),
      )
    }),
  )

/** Builds a host in a scope of its own, and notes when its agents start and end. */
const startHost = Effect.fnUntraced(function* (
  backendFor: (agent: Agents.Agent) => Layer.Layer<Backend.Backend, unknown> = counting,
  {
    store,
    limits = {},
    ...options
  }: Agents.Options & { store?: KeyValueStore.KeyValueStore; limits?: Limits.Changes } = {},
) {
  const log: Array<string> = []
  const logged = (agent: Agents.Agent) =>
    Layer.effectDiscard(
      Effect.acquireRelease(
        Effect.sync(() => log.push(`start ${String(agent)}`)),
        () => Effect.sync(() => log.push(`end ${String(agent)}`)),
      ),
    )
  const scope = yield* Scope.fork(yield* Effect.scope)
  const context = yield* Lifetime.layer.pipe(
    Layer.provideMerge([
      Agents.layer((agent) => Layer.provide(backendFor(agent), logged(agent)), options),
      Limits.layer(limits),
      store ? Layer.provide(Journal.layer, Layer.succeed(KeyValueStore.KeyValueStore, store)) : Layer.empty,
    ]),
    Layer.fresh,
    Layer.buildWithScope(scope),
  )
  const sessions = Context.get(context, Sessions.Sessions)
  const history = Context.get(context, History.History)
  return {
    log,
    context,
    sessions,
    history,
    shutDown: Scope.close(scope, Exit.void),
    create: (agent?: Agents.Agent) => Effect.map(sessions.create({ directory, agent }), ({ id }) => id),
    turnIds: (id: string) => Effect.map(history.turns(id), (turns) => turns.map(({ turnId }) => turnId)),
    /** Gives the text that the session itself has sent in reply. */
    ask: Effect.fnUntraced(function* (id: string, messageId: string = crypto.randomUUID()) {
      let reply = ""
      const session = yield* sessions.attach(id, {
        onUpdate: (it) =>
          Effect.sync(() => void (reply += it._tag === "TextDelta" && it.sessionId === id ? it.text : "")),
      })
      expect(session.info.id).toBe(id)
      yield* session.prompt({ messageId, content: "Who are you?" })
      return reply
    }, Effect.scoped),
  }
})

const memory = Effect.provide(KeyValueStore.KeyValueStore, Layer.fresh(KeyValueStore.layerMemory))

describe("an agent", () => {
  it.effect("starts at its first use, is shared by its sessions, and is named by them", () =>
    Effect.gen(function* () {
      const { sessions, create, ask, log, shutDown } = yield* startHost()
      expect(log).toEqual([])
      const ids = yield* Effect.all([create("a"), create(["b", "c"]), create(["b", "c"])], { concurrency: 3 })
      expect(yield* Effect.forEach(ids, (id) => ask(id))).toEqual(["a", "b,c", "b,c"])
      expect((yield* sessions.attach(ids[1])).agent).toEqual(["b", "c"])
      expect(yield* sessions.list).toMatchObject([{ agent: ["b", "c"] }])
      yield* shutDown
      expect(log).toEqual(["start a", "start b,c", "end a", "end b,c"])
    }),
  )

  it.effect("is built afresh, even from the very Layer of another", () =>
    Effect.gen(function* () {
      const layer = counting("same")
      const { create } = yield* startHost(() => layer)
      expect([yield* create("a"), yield* create("b")]).toEqual(["s1", "s1~2"])
    }),
  )

  it.effect("keeps the sessions that it has only in memory, however long it is unused", () =>
    Effect.gen(function* () {
      const { create, ask, turnIds } = yield* startHost(counting)
      const id = yield* create("a")
      yield* ask(id, "first")
      yield* TestClock.adjust("30 days")
      expect(yield* turnIds(id)).toEqual(["first"])
    }),
  )

  it.effect("ends `idleTime` after its last runtime, and starts again for its session", () =>
    Effect.gen(function* () {
      const store = yield* memory
      const { sessions, create, ask, turnIds, log } = yield* startHost((agent) => counting(agent, { store }), {
        idleTime: "10 minutes",
      })
      const id = yield* create("a")
      yield* ask(id, "first")
      yield* Effect.scoped(Effect.andThen(sessions.attach(id), TestClock.adjust("1 hour")))
      yield* TestClock.adjust("9 minutes")
      expect(log).toEqual(["start a"])
      yield* TestClock.adjust("1 minute")
      expect(log).toEqual(["start a", "end a"])
      expect(yield* turnIds(id)).toEqual(["first"])
    }),
  )

  it.effect("gets no service from the caller that starts it", () =>
    Effect.gen(function* () {
      const Label = Context.Reference("label", { defaultValue: () => "none" })
      const { create, ask } = yield* startHost(() => Layer.unwrap(Effect.map(Label, counting)))
      expect(yield* ask(yield* Effect.provideService(create("a"), Label, "the caller's"))).toBe("none")
    }),
  )

  it.effect("is built with the settings of the sessions, also those that are provided beside `Agents.layer`", () =>
    Effect.gen(function* () {
      const seen: Array<string> = []
      const noting = Layer.effectDiscard(Effect.map(Sessions.WhenUnattended, (value) => seen.push(value)))
      const beneath = [
        Agents.layer(() => Layer.merge(counting("a"), noting)),
        Layer.succeed(Sessions.WhenUnattended, "continue"),
      ] as const
      const create = Sessions.Sessions.use((sessions) => sessions.create({ directory, agent: "a" }))
      yield* Effect.provide(create, Layer.provide(Lifetime.layer, Layer.mergeAll(...beneath)))
      expect(seen).toEqual(["continue"])
    }),
  )

  it.effect("is the default one unless it is named, also for a session that the journal does not know", () =>
    Effect.gen(function* () {
      const { create, ask } = yield* startHost((agent) => counting(agent, { firstSession: true }), { default: "a" })
      expect([yield* ask("s1"), yield* ask(yield* create())]).toEqual(["a", "a"])
    }),
  )

  it.effect("must be named if there is no default, and cannot be named for a single backend", () =>
    Effect.gen(function* () {
      const { create, ask, context } = yield* startHost()
      expect(yield* Effect.flip(create())).toMatchObject({
        reason: "invalid",
        message: expect.stringContaining("Name the session's agent"),
      })
      expect(yield* Effect.flip(ask("s1"))).toMatchObject({ reason: "not-found" })
      const direct = yield* Effect.flip(Context.get(context, Backend.Backend).create({ directory }))
      expect(direct.message).toContain("no single backend")
      const named = Sessions.Sessions.use((single) => Effect.flip(single.create({ directory, agent: "a" })))
      expect((yield* Effect.provide(named, Layer.provide(Lifetime.layer, counting("one")))).message).toContain(
        "Agents.layer",
      )
    }),
  )
})

describe("no other agent is touched by", () => {
  it.effect.each([
    ["fails", Effect.fail(new Error("No such program."))],
    ["dies", Effect.die(new Error("No such program."))],
  ] as const)("one whose start %s, which gives the cause and is tried again", ([, failure]) =>
    Effect.gen(function* () {
      let isBroken = true
      const { create, ask } = yield* startHost((agent) =>
        agent === "bad" && isBroken ? Layer.effect(Backend.Backend, failure) : counting(agent),
      )
      const good = yield* create("good")
      expect(yield* Effect.flip(create("bad"))).toMatchObject({
        reason: "unavailable",
        message: 'The agent "bad" could not be started. No such program.',
      })
      expect(yield* ask(good)).toBe("good")
      isBroken = false
      expect(yield* ask(yield* create("bad"))).toBe("bad")
    }),
  )

  it.effect("one whose start hangs, which is given up at the deadline", () =>
    Effect.gen(function* () {
      const { create, ask, log } = yield* startHost(
        (agent) => (agent === "slow" ? Layer.effect(Backend.Backend, Effect.never) : counting(agent)),
        { limits: { callDeadline: "5 seconds" } },
      )
      const slow = yield* Effect.forkChild(Effect.flip(create("slow")), { startImmediately: true })
      expect(yield* ask(yield* create("good"))).toBe("good")
      yield* TestClock.adjust("5 seconds")
      expect((yield* Fiber.join(slow)).message).toMatch(/"slow" could not be started.*within 5s/)
      expect(log).toContain("end slow")
    }),
  )

  it.effect("one whose events stop in the middle of a turn", () =>
    Effect.gen(function* () {
      const scripted = yield* Layer.build(ScriptedBackend.layer())
      const { link } = Context.get(scripted, ScriptedBackend.ScriptedBackend)
      const { sessions, create, ask } = yield* startHost((agent) =>
        agent === "down" ? Layer.succeedContext(scripted) : counting(agent),
      )
      const good = yield* create("good")
      yield* sessions.attach(good)
      const down = yield* sessions.attach(yield* create("down"))
      yield* Effect.andThen(link.refuse, link.cut)
      const turn = yield* down.submit({ content: "Hello" })
      expect(yield* ask(good)).toBe("good")
      yield* TestClock.adjust("11 seconds")
      expect(yield* ask(good)).toBe("good")
      yield* TestClock.adjust("1 minute")
      expect((yield* turn.result).outcome).toMatchObject({ _tag: "Failed", failure: { code: "unavailable" } })
    }),
  )
})

describe("two sessions that were given one id", () => {
  it.effect("keep their own replies, histories, forks and services", () =>
    Effect.gen(function* () {
      const { sessions, history, create, ask, turnIds } = yield* startHost()
      const [a, b] = [yield* create("a"), yield* create("b")]
      expect([a, b]).toEqual(["s1", "s1~2"])
      yield* sessions.attach(a)
      const { services } = yield* sessions.attach(b)
      expect([yield* ask(a, "one"), yield* ask(b, "one"), yield* ask(b, "two")]).toEqual(["a", "b", "b"])
      const fork = yield* history.fork(b)
      yield* history.rollback(b, { last: 2 })
      expect(yield* Effect.forEach([a, b, fork.id], turnIds)).toEqual([["one"], [], ["one", "two"]])
      expect(yield* ask(fork.id)).toBe("b")
      expect((yield* Context.get(services, Backend.Backend).snapshot(b, { after: 0 })).session.id).toBe(b)
    }),
  )

  it.effect.each(["is open", "has had a turn"])(
    "stay apart if the first was made outside the sessions, and %s",
    (state) =>
      Effect.gen(function* () {
        const backendFor = (agent: Agents.Agent) => counting(agent, { firstSession: agent === "a" })
        const { sessions, create, ask } = yield* startHost(backendFor, { default: "a" })
        if (state === "is open") yield* sessions.attach("s1")
        else yield* ask("s1")
        expect([yield* ask(yield* create("b")), yield* ask("s1")]).toEqual(["b", "a"])
      }),
  )

  it.effect("stay apart if an agent that has forgotten the first gives its id out again", () =>
    Effect.gen(function* () {
      const { create, ask } = yield* startHost(counting, { idleTime: "1 second" })
      const forgotten = yield* create("a")
      yield* TestClock.adjust("1 second")
      expect(yield* ask(yield* create("a"))).toBe("a")
      expect(yield* Effect.flip(ask(forgotten))).toMatchObject({ reason: "not-found" })
    }),
  )
})

describe("the journal", () => {
  it.effect("gives each session and fork its agent after a restart", () =>
    Effect.gen(function* () {
      const store = yield* memory
      const host = () => startHost((agent) => counting(agent, { store }), { store })
      const first = yield* host()
      const ids = [yield* first.create("writer"), yield* first.create(["review", "--acp"])]
      for (const [key, value] of Object.entries(fixture)) expect(yield* store.get(key)).toBe(value)
      ids.push((yield* first.history.fork(ids[1]!)).id)
      yield* first.shutDown
      const { ask } = yield* host()
      expect(yield* Effect.forEach(ids, (id) => ask(id))).toEqual(["writer", "review,--acp", "review,--acp"])
    }),
  )

  it.effect("reads the records of version 1, and names one that it cannot read", () =>
    Effect.gen(function* () {
      const store = yield* memory
      for (const [key, value] of Object.entries(fixture)) yield* store.set(key, value)
      yield* store.set("acp-lifetime.journal.agent.newer", '{"version":2}')
      const { ask } = yield* startHost((agent) => counting(agent, { firstSession: true }), { store, default: "other" })
      expect([yield* ask("s1"), yield* ask("s1~2")]).toEqual(["writer", "review,--acp"])
      expect((yield* Effect.flip(ask("newer"))).message).toContain('The record "agent"')
    }),
  )

  it.effect("that cannot be written fails `create`, which leaves no session behind", () =>
    Effect.gen(function* () {
      const full = new KeyValueStore.KeyValueStoreError({ method: "set", message: "The disk is full." })
      const store = { ...(yield* memory), set: () => Effect.fail(full) }
      const backend = yield* Layer.build(counting("a"))
      const { create } = yield* startHost(() => Layer.succeedContext(backend), { store })
      expect((yield* Effect.flip(create("a"))).message).toContain("The disk is full.")
      const left = yield* Effect.flip(Context.get(backend, Backend.Backend).snapshot("s1", { after: 0 }))
      expect(left.reason).toBe("not-found")
    }),
  )
})

it.effect("each session has the commands that its own agent can serve, and an executor has that agent's backend", () =>
  Effect.gen(function* () {
    const bare = Layer.provide(Layer.effect(Backend.Backend, Backend.Backend), counting("bare"))
    const { sessions, context, create } = yield* startHost((agent) =>
      agent === "bare" ? bare : ScriptedBackend.layer(),
    )
    const found: Array<string> = []
    const execute = Effect.fnUntraced(function* ({ sessionId }: CommandExecutor.Invocation) {
      found.push((yield* (yield* Backend.Backend).snapshot(sessionId, { after: 0 })).session.id)
      yield* create("bare")
    })
    yield* Effect.provide(
      CommandExecutor.CommandExecutor.use((it) => it.register({ name: "look", execute })),
      context,
    )
    const use = Effect.fnUntraced(function* (agent: string) {
      const session = yield* sessions.attach(yield* create(agent))
      const { outcome } = yield* session.prompt({ content: [], command: { name: "look", text: "" } })
      expect([outcome._tag, found.at(-1)]).toEqual(["Completed", session.info.id])
      return (yield* session.commands.list).map(({ name }) => name)
    })
    expect([yield* use("bare"), yield* use("full")]).toEqual([["look"], ["look", "undo", "redo", "fork"]])
  }),
)
