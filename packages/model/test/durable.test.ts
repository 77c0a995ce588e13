import { spawn } from "node:child_process"
import { join } from "node:path"
import { createInterface } from "node:readline"
import * as NodeServices from "@effect/platform-node/NodeServices"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as FileSystem from "effect/FileSystem"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as KeyValueStore from "effect/persistence/KeyValueStore"
import * as TestClock from "effect/testing/TestClock"
import { Backend, BackendHistory, BackendSessions } from "../../core/src/Backend.ts"
import * as InProcessBackend from "../src/InProcessBackend.ts"
import withLevel from "./fixtures/version-1-allow.json" with { type: "json" }
import rare from "./fixtures/version-1-rare.json" with { type: "json" }
import version1 from "./fixtures/version-1.json" with { type: "json" }
import { count, create, only, send, settled, snapshot, turn, turnsOf } from "./support.ts"

type Write = (key: string, value: string) => Effect.Effect<void, KeyValueStore.KeyValueStoreError>

/** A store whose contents a test can see. Each `boot` is a new process on it. */
const disk = (records = new Map<string, string>()) => {
  const put: Write = (key, value) => Effect.sync(() => void records.set(key, value))
  const boot = ({ step = count, set = put }: { step?: InProcessBackend.Step; set?: Write } = {}) => {
    const store = KeyValueStore.makeStringOnly({
      get: (key) => Effect.sync(() => records.get(key)),
      set,
      remove: (key) => Effect.sync(() => void records.delete(key)),
      clear: Effect.die("unused"),
      size: Effect.die("unused"),
      keys: Effect.die("unused"),
    })
    const layer = Layer.provide(
      InProcessBackend.layerDurable({ step }),
      Layer.succeed(KeyValueStore.KeyValueStore, store),
    )
    return Effect.provide(layer, { local: true })
  }
  return { records, put, boot }
}

const diskOf = (fixture: object) =>
  disk(new Map(Object.entries(fixture).map(([key, value]) => [key, JSON.stringify(value)])))

const withTurns = (...texts: Array<string>) =>
  Effect.tap(create, (id) => Effect.forEach(texts, (text) => turn(id, text)))
const listed = BackendSessions.use(({ list }) => Effect.map(list({}), (page) => page.sessions.map(({ id }) => id)))
const full = new KeyValueStore.KeyValueStoreError({ method: "set", message: "No space left" })

it.effect("a restart finds the same history, forks and rollbacks, and marks go on growing", () =>
  Effect.gen(function* () {
    const { boot } = disk()
    const before = yield* boot()(
      Effect.gen(function* () {
        const history = yield* BackendHistory
        const id = yield* withTurns("one", "two")
        const fork = yield* history.fork(id, {})
        yield* history.stage(id, { before: (yield* Backend).inputId(id, "two"), files: false })
        yield* history.commit(id, { redoable: false })
        return [yield* snapshot(id), yield* snapshot(fork.id)]
      }),
    )
    expect(yield* boot()(listed)).toEqual(before.map(({ session }) => session.id))
    for (const stored of before) {
      const { id } = stored.session
      expect(yield* boot()(snapshot(id))).toEqual(stored)
      expect(only((yield* boot()(turn(id, "three"))).events, "CycleStarted")[0]?.at).toBeGreaterThan(stored.ended)
    }
  }),
)

it.effect("a restart finds the command behind an input, and marks go on growing though the clock was set back", () =>
  Effect.gen(function* () {
    const { boot } = disk()
    const command = { name: "greet", text: "Ada" }
    yield* TestClock.setTime(7_200_000)
    const id = yield* boot()(
      Effect.tap(create, (sessionId) =>
        Backend.use(({ admit }) => admit({ sessionId, inputId: "a", turnId: "t", content: [], command })).pipe(
          Effect.andThen(settled(sessionId)),
        ),
      ),
    )
    yield* TestClock.setTime(3_600_000)
    const stored = yield* boot()(snapshot(id))
    expect(only(stored.events, "InputAdmitted")).toMatchObject([{ turnId: "t", command }])
    expect(only((yield* boot()(turn(id, "later"))).events, "CycleStarted")[0]?.at).toBeGreaterThan(stored.ended)
  }),
)

it.effect("reads format version 1", () =>
  Effect.gen(function* () {
    const { boot } = diskOf(version1)
    const [id = ""] = yield* boot()(listed)
    const { session, events } = yield* boot()(snapshot(id))
    expect(session).toMatchObject({ directory: "/project", title: "Café" })
    expect(only(events, "InputAdmitted").map((input) => input.turnId)).toEqual(["one", "three"])
    expect(only(events, "CycleEnded").map(({ outcome }) => outcome._tag)).toEqual(["Completed", "Failed"])
    let read: ReadonlyArray<InProcessBackend.Message> = []
    yield* boot({ step: ({ history }) => Effect.sync(() => void (read = [...history])) })(turn(id, "four"))
    expect(read.slice(0, 3)).toMatchObject([
      { origin: "user", content: [{ text: "one" }, { data: "aGk=" }] },
      { memo: { signature: "signed" }, parts: [{ text: "hm" }, { name: "read", result: { metadata: { lines: 1 } } }] },
      { parts: [{ _tag: "Text", text: "Done" }] },
    ])
  }),
)

it.effect("reads every field of version 1's rarer events, and a session's rules", () =>
  Effect.gen(function* () {
    const { boot } = diskOf(rare)
    const [id = "", ...removed] = yield* boot()(listed)
    expect(removed).toEqual([])
    const stored = Object.values(rare).flatMap(({ data }) =>
      typeof data === "object" && "cycles" in data ? data.cycles.flatMap<unknown>((cycle) => cycle.entries) : [],
    )
    expect((yield* boot()(snapshot(id))).events).toEqual(stored)
    const { outcome } = yield* boot({ step: ({ permission }) => permission({ action: "edit" }) })(turn(id, "two"))
    expect(outcome).toMatchObject({ failure: { code: "denied" } })
  }),
)

it.effect("reads a session's level of `allow` in version 1", () =>
  Effect.gen(function* () {
    expect((yield* diskOf(withLevel).boot()(snapshot("ses_1"))).session.allow).toBe("edit")
  }),
)

it.effect("a cycle has not ended until it is stored", () =>
  Effect.gen(function* () {
    const { boot, put } = disk()
    const id = yield* boot()(create)
    const [writing, written] = [yield* Latch.make(), yield* Latch.make()]
    const set: Write = (key, value) => writing.open.pipe(Effect.andThen(written.await), Effect.andThen(put(key, value)))
    yield* Effect.gen(function* () {
      yield* send(id, "one")
      yield* writing.await
      const { running, events } = yield* snapshot(id)
      yield* written.open
      expect([running, only(events, "CycleEnded")]).toEqual([true, []])
      expect((yield* settled(id)).outcome).toEqual({ _tag: "Completed" })
    }).pipe(boot({ set }))
  }),
)

it.effect("a write that is cut short, at any point, loses no earlier turn", () =>
  Effect.gen(function* () {
    const { boot, put, records } = disk()
    const id = yield* boot()(withTurns("one"))
    const crashes: Array<Map<string, string>> = []
    const set: Write = (key, value) => {
      for (const torn of key.endsWith("head") ? [""] : ["", value.slice(0, 40), value])
        crashes.push(new Map(records).set(key, torn))
      return put(key, value)
    }
    yield* boot({ set })(turn(id, "two"))
    const found = yield* Effect.forEach(crashes, (left) => {
      const { boot } = disk(left)
      return Effect.andThen(boot()(turn(id, "three")), boot()(turnsOf(id)))
    })
    // The prompt is stored before the model gets it, and the reply at the end. Each has four points at which to die.
    expect(found.map(String)).toEqual([...Array(3).fill("one,three"), ...Array(5).fill("one,two,three")])
  }),
)

for (const [name, key, value, message] of [
  ["a damaged record", "1", '{"version":1,"da', /is damaged/],
  ["a damaged last record", "2", "", /is damaged/],
  ["a record of the wrong shape", "1", '{"version":1,"data":{}}', /is damaged/],
  ["a damaged head", "head", "oops", /is damaged/],
  ["a newer record", "2", '{"version":2}', /version 2.*Upgrade/],
  ["a newer head", "head", '{"version":2,"data":7}', /version 2.*Upgrade/],
] as const)
  it.effect(`${name} is named in an error, and left as it is`, () =>
    Effect.gen(function* () {
      const { boot, records } = disk()
      const [id, healthy] = yield* boot()(Effect.all([withTurns("one", "two"), create]))
      const before = new Map(records.set(`acp-lifetime.${id}.${key}`, value))
      for (const call of [snapshot(id), send(id, "three"), Backend.use((backend) => backend.remove(id))]) {
        const error = yield* boot()(Effect.flip(Effect.asVoid<unknown, Error, Backend>(call)))
        expect(error.message).toMatch(message)
        expect(error.message).toContain(`${id}.${key}`)
      }
      expect(yield* boot()(listed)).toContain(healthy)
      expect(records).toEqual(before)
    }),
  )

it.effect("a failed write fails the cycle, and the next write makes up for it", () =>
  Effect.gen(function* () {
    for (const failing of [".1", ".head"]) {
      const { boot, put } = disk()
      const id = yield* boot()(create)
      let broken = true
      const set: Write = (key, value) =>
        broken && key.endsWith(failing) ? Effect.andThen(put(key, ""), Effect.fail(full)) : put(key, value)
      yield* Effect.gen(function* () {
        const message = expect.stringContaining("No space left")
        expect((yield* turn(id, "one")).outcome).toMatchObject({ failure: { code: "storage", message } })
        broken = false
        yield* turn(id, "two")
      }).pipe(boot({ set }))
      expect(yield* boot()(turnsOf(id))).toEqual(["one", "two"])
    }
  }),
)

it.effect("a value that JSON cannot hold fails its step, and later turns are still stored", () =>
  Effect.gen(function* () {
    const spoilers: ReadonlyArray<InProcessBackend.Step> = [
      ({ memo }) => memo(1n),
      ({ usage }) => usage({ input: NaN, output: 0, reasoning: 0, cacheRead: 0, cacheWrite: 0 }),
      ({ tool }) => Effect.asVoid(tool({ name: "t" }, () => Effect.succeed({ content: [], metadata: { size: 1n } }))),
    ]
    for (const spoil of spoilers) {
      const { boot } = disk()
      const id = yield* boot({ step: (step) => (step.history.length === 1 ? spoil(step) : count(step)) })(
        withTurns("one", "two"),
      )
      const { events } = yield* boot()(snapshot(id))
      expect(only(events, "CycleEnded").map(({ outcome }) => outcome._tag)).toEqual(["Failed", "Completed"])
    }
  }),
)

it.effect("does not overwrite what another process has added", () =>
  Effect.gen(function* () {
    const { boot } = disk()
    const id = yield* Effect.gen(function* () {
      const id = yield* withTurns("one")
      yield* boot()(turn(id, "theirs"))
      expect((yield* turn(id, "ours")).outcome).toMatchObject({
        failure: { message: expect.stringContaining("Another process") },
      })
      return id
    }).pipe(boot())
    expect(yield* boot()(turnsOf(id))).toEqual(["one", "theirs"])
  }),
)

it.effect("closing the layer stores the running cycle as interrupted", () =>
  Effect.gen(function* () {
    const { boot } = disk()
    const begun = yield* Latch.make()
    const step: InProcessBackend.Step = ({ text }) =>
      text("Half").pipe(Effect.andThen(begun.open), Effect.andThen(Effect.never))
    const id = yield* boot({ step })(Effect.tap(create, (id) => Effect.andThen(send(id, "one"), begun.await)))
    const { events, outcome } = yield* boot()(settled(id))
    expect([only(events, "TextEnded")[0]?.text, outcome?._tag]).toEqual(["Half", "Interrupted"])
  }),
)

it.effect("removing a session removes its records", () =>
  Effect.gen(function* () {
    const { boot, records } = disk()
    const id = yield* boot()(withTurns("one"))
    yield* boot()(Backend.use((backend) => backend.remove(id)))
    expect([...records.keys()].filter((key) => key.includes(id))).toEqual([])
    expect(yield* boot()(listed)).toEqual([])
  }),
)

it.effect("the last of 10,000 cycles writes no more than the first, and all of them load", () =>
  Effect.gen(function* () {
    const { boot, put } = disk()
    let largest = 0
    const set: Write = (key, value) =>
      Effect.tap(
        put(key, value),
        Effect.sync(() => (largest = Math.max(largest, value.length))),
      )
    const id = yield* boot({ set })(withTurns(...Array.from({ length: 10_000 }, (_, index) => `${index}`)))
    expect(largest).toBeLessThan(2000)
    expect(yield* boot()(turnsOf(id))).toHaveLength(10_000)
  }),
)

it.effect("a kill keeps what a running cycle had put out a second earlier, and the model reads it", () =>
  Effect.gen(function* () {
    const { boot, records } = disk()
    const isRunning = yield* Latch.make()
    const step: InProcessBackend.Step = Effect.fnUntraced(function* ({ text, tool }) {
      yield* text("Building.")
      yield* tool({ name: "make" }, () => Effect.succeed("made"))
      yield* tool({ name: "deploy" }, () => Effect.andThen(isRunning.open, Effect.never))
    })
    const [id, left] = yield* Effect.gen(function* () {
      const id = yield* Effect.tap(create, (id) => send(id, "one"))
      yield* Effect.andThen(isRunning.await, TestClock.adjust("1 second"))
      return [id, new Map(records)] as const
    }).pipe(boot({ step }))

    let read: ReadonlyArray<InProcessBackend.Message> = []
    yield* disk(left).boot({ step: ({ history }) => Effect.sync(() => void (read = [...history])) })(turn(id, "two"))
    const parts = [
      { text: "Building." },
      { name: "make", result: { content: [{ text: "made" }] } },
      { name: "deploy", result: { error: "The tool call was interrupted." } },
    ]
    expect(read).toMatchObject([{ _tag: "Input" }, { _tag: "Reply", parts }, { _tag: "Input" }])
  }),
)

/** Kills a writer once it has reported a few turns, and returns the last count that it reported. */
const killWriter = async (directory: string, sessionId: string): Promise<number> => {
  const script = join(import.meta.dirname, "fixtures", "writer.ts")
  const child = spawn(process.execPath, [script, directory, sessionId], { stdio: ["ignore", "pipe", "inherit"] })
  const reported: Array<number> = []
  for await (const line of createInterface(child.stdout)) if (reported.push(Number(line)) === 20) child.kill("SIGKILL")
  expect(reported.length).toBeGreaterThanOrEqual(20)
  return Math.max(...reported)
}

it.live(
  "a killed process loses no finished turn",
  () =>
    Effect.gen(function* () {
      const directory = yield* (yield* FileSystem.FileSystem).makeTempDirectoryScoped({ prefix: "história " })
      const layer = Layer.provide(
        InProcessBackend.layerDurable({ step: count }),
        KeyValueStore.layerFileSystem(directory),
      )
      const boot = Effect.provide(layer, { local: true })
      const id = yield* boot(create)
      for (let kills = 0; kills < 3; kills++) {
        const finished = yield* Effect.promise(() => killWriter(directory, id))
        const turns = yield* boot(turnsOf(id))
        expect(turns.length).toBeGreaterThanOrEqual(finished)
        expect(turns).toEqual(turns.map((_, index) => `${index}`))
      }
      expect((yield* boot(Effect.flip(snapshot("x".repeat(5000))))).reason).toBe("not-found")
    }).pipe(Effect.provide(NodeServices.layer)),
  90_000,
)
