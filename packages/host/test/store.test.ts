/** The journal and the engine on the files of a `FileStore`. Each `boot` stands for another process. */
import { execFile } from "node:child_process"
import * as fs from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { promisify } from "node:util"
import { Backend, Content, Journal, Lifetime, Sessions } from "@acp-lifetime/core"
import { FileStore } from "@acp-lifetime/host"
import { CycleEngine, InProcessBackend } from "@acp-lifetime/model"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Context, Effect, Exit, Layer, Scope, Stream } from "effect"
import { KeyValueStore } from "effect/persistence"
import { onTestFinished } from "vitest"
import { Dice } from "../../testing/test/schedules/dice.ts"
import { digestOf } from "../src/internal/store/files.ts"
import { ownIdentity, startTimeOf } from "../src/internal/store/processes.ts"
import version1 from "./store-version-1.json" with { type: "json" }

function scratch(): string {
  const root = fs.mkdtempSync(join(tmpdir(), "acp-lifetime-store-"))
  onTestFinished(() => fs.rmSync(root, { recursive: true }))
  return join(root, "é store")
}

const fileOf = (directory: string, name: string) => join(directory, "sessions", name)
const bytesIn = (directory: string): number =>
  fs.readdirSync(fileOf(directory, "")).reduce((sum, name) => sum + fs.statSync(fileOf(directory, name)).size, 0)

const build = <A, E, R>(layer: Layer.Layer<A, E, R>) => Layer.build(Layer.fresh(layer))
const storeIn = (directory: string) =>
  Effect.map(build(FileStore.layer(directory)), Context.get(KeyValueStore.KeyValueStore))
const journalIn = (directory: string) =>
  Effect.map(build(Layer.provide(Journal.layer, FileStore.layer(directory))), Context.get(Journal.Journal))
const engineIn = (directory: string, driver: CycleEngine.Driver = () => Effect.succeed({ _tag: "Completed" })) =>
  Effect.flatMap(storeIn(directory), (store) => CycleEngine.make(driver, store))

/** A host on the backend of the context. */
const boot = Effect.fnUntraced(function* (directory: string, name?: string, journal = Journal.layer) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const layer = Lifetime.layer.pipe(Layer.provide(journal), Layer.provide(FileStore.layer(directory, { name })))
  const sessions = Context.get(yield* Scope.provide(build(layer), scope), Sessions.Sessions)
  return { attach: (id: string) => Scope.provide(sessions.attach(id), scope), close: Scope.close(scope, Exit.void) }
})

const newSession = Backend.Backend.use((backend) => Effect.map(backend.create({ directory: "/p" }), ({ id }) => id))
const scripted = Effect.provide(ScriptedBackend.layer({ otherwise: () => "ok" }))

const runNode = async (script: string, args: ReadonlyArray<string>, before = ""): Promise<string> => {
  const imports = `
    import * as Effect from "effect/Effect"
    import * as Layer from "effect/Layer"
    import { KeyValueStore } from "effect/persistence/KeyValueStore"
    import * as Journal from "@acp-lifetime/core/Journal"
    import * as FileStore from "../src/FileStore.ts"`
  const words = [
    "-c",
    `${before} exec "$@"`,
    "sh",
    process.execPath,
    "--input-type=module",
    "-e",
    imports + script,
    ...args,
  ]
  return (await promisify(execFile)("sh", words, { cwd: import.meta.dirname })).stdout
}

describe("the journal", () => {
  it.effect("gives another process each record as it was last written, whatever happens to its lists", () =>
    Effect.gen(function* () {
      const directory = scratch()
      const [writer, reader] = [yield* journalIn(directory), yield* journalIn(directory)]
      const dice = new Dice(1)
      let list: Array<unknown> = []
      for (let step = 0; step < 400; step++) {
        const item = dice.pick([step, "same", { text: "é\n\t\u001e\ud800".repeat(200) }, null])
        list = dice.pick([
          [...list, item],
          [...list.slice(1), item],
          [item, ...list],
          list.toSpliced(2, 1),
          list.slice(-3),
        ])
        const record = dice.pick([{ step, list }, { list, other: [step] }, { list }, list, "text", undefined])
        yield* writer.write("A/ü", "record", record, { flush: false })
        expect(yield* reader.read("A/ü", "record")).toEqual(record)
      }
      const long = "x".repeat(300)
      yield* Effect.all([writer.write(long, "record", 1), writer.write("A/ü", "record", 1)])
      expect((yield* reader.sessions!).toSorted()).toEqual(["A/ü", long])
      expect(bytesIn(directory)).toBeLessThan(100_000)
      const paths = [".", ...fs.readdirSync(directory, { recursive: true, encoding: "utf8" })]
      expect(paths.filter((path) => fs.statSync(join(directory, path)).mode & 0o077)).toEqual([])
    }),
  )

  it.effect("encodes a final item once, and any other item at each write", () =>
    Effect.gen(function* () {
      const journal = yield* journalIn(scratch())
      let encodings = 0
      const item = { toJSON: () => ++encodings }
      for (const step of [1, 2, 3]) yield* journal.write("s", "final", { list: [item, step] }, { itemsAreFinal: true })
      expect(yield* journal.read("s", "final")).toEqual({ list: [1, 3] })
      for (const step of [1, 2]) yield* journal.write("s", "other", { list: [item, step] })
      expect(yield* journal.read("s", "other")).toEqual({ list: [3, 2] })
    }),
  )

  it.effect("loses only the write that a crash has cut short, at whichever byte", () =>
    Effect.gen(function* () {
      const directory = scratch()
      const [journal, file] = [yield* journalIn(directory), fileOf(directory, "s.journal")]
      yield* journal.write("s", "a", { list: ["é"] })
      const first = fs.statSync(file).size
      yield* journal.write("s", "a", { list: ["é", "ü"] })
      const whole = fs.readFileSync(file)
      for (let size = 0; size < whole.length; size++) {
        fs.writeFileSync(file, Buffer.concat([whole.subarray(0, size), Buffer.alloc(size % 3)]))
        yield* (yield* journalIn(directory)).write("s", "b", size, { flush: false })
        const next = yield* journalIn(directory)
        const found = [yield* next.read("s", "a"), yield* next.read("s", "b")]
        expect(found).toEqual([size < first ? undefined : { list: ["é"] }, size])
      }
    }),
  )

  it.effect("names a file that is damaged or newer, leaves it as it is, and serves the other sessions", () =>
    Effect.gen(function* () {
      const directory = scratch()
      const [journal, file] = [yield* journalIn(directory), fileOf(directory, "s.journal")]
      yield* Effect.forEach(["s", "s", "other"], (id) => journal.write(id, "a", { n: 1 }))
      const whole = fs.readFileSync(file, "utf8")
      for (const [text, cause] of [
        [whole.replace('{"n"', "{n"), "is damaged at byte"],
        ["oops", "is damaged at byte 0"],
        [whole.replace('"version":1', '"version":22'), "has format version 22"],
      ] as const) {
        fs.writeFileSync(file, text)
        for (const call of [journal.read("s", "a"), journal.write("s", "b", 1)])
          expect((yield* Effect.flip(call)).message).toContain(`${file} ${cause}`)
        expect([fs.readFileSync(file, "utf8"), yield* journal.read("other", "a")]).toEqual([text, { n: 1 }])
      }
    }),
  )

  it("names the cause when a file cannot grow, and can still remove a record", async () => {
    const directory = scratch()
    const script = `
      await Effect.gen(function* () {
        const journal = yield* Journal.Journal
        yield* journal.write("s", "kept", 1)
        yield* journal.write("s", "a-request-with-a-long-name", 1)
        console.log((yield* Effect.flip(Effect.forever(journal.write("s", "n", 1, { flush: false })))).message)
        yield* journal.write("s", "a-request-with-a-long-name", undefined)
        process.exit()
      }).pipe(Effect.provide(Layer.provide(Journal.layer, FileStore.layer(process.argv[1]))), Effect.runPromise)`
    expect(await runNode(script, [directory], "ulimit -f 2;")).toMatch(/é store failed: EFBIG/)
    const read = Effect.flatMap(journalIn(directory), (journal) =>
      Effect.forEach(["kept", "a-request-with-a-long-name"], (name) => journal.read("s", name)),
    )
    expect(await Effect.runPromise(Effect.scoped(read))).toEqual([1, undefined])
  })

  it.effect(
    "writes about as much for the 1,100th turn as for an early one, and nothing stays of a deleted session",
    () =>
      Effect.gen(function* () {
        const directory = scratch()
        const [id, host] = [yield* newSession, yield* boot(directory)]
        const session = yield* host.attach(id)
        const costs: Array<number> = []
        for (let turn = 0; turn < 1100; turn++) {
          const before = turn === 0 ? 0 : bytesIn(directory)
          yield* session.prompt({ messageId: crypto.randomUUID(), content: "A secret" })
          costs.push(bytesIn(directory) - before)
        }
        const median = (some: Array<number>) => some.toSorted((a, b) => a - b)[some.length >> 1]!
        expect(median(costs.slice(-9))).toBeLessThan(1.2 * median(costs.slice(1, 10)))
        // A file that has shrunk has been written anew.
        expect(costs.filter((cost) => cost < 0).length).toBeLessThan(3)
        yield* Effect.andThen(session.stop("delete"), host.close)
        expect(fs.readdirSync(fileOf(directory, ""))).toEqual([])
      }).pipe(scripted),
    120_000,
  )

  for (const [when, bootedAt, outcome] of [
    ["runs a prompt that the backend had not read when its host was killed", undefined, "Completed"],
    ["reports such a prompt as cut off after a power cut, which may have lost the sign that it was read", 1, "Failed"],
  ] as const)
    it.effect(when, () =>
      Effect.gen(function* () {
        const directory = scratch()
        const [id, journal] = [yield* newSession, yield* journalIn(directory)]
        const running = { turnId: "t", requestNumber: 1, inHistory: false, resumable: false }
        const turns = { version: 1, queue: [], stopIsUnconfirmed: false, ended: [] }
        yield* journal.write(id, "request-1", { version: 1, request: { content: "Hello" } })
        yield* journal.write(id, "turns", {
          ...turns,
          running: { ...running, bootedAt: bootedAt ?? journal.files?.bootedAt },
        })
        const session = yield* (yield* boot(directory)).attach(id)
        expect((yield* session.prompt({ messageId: "t", content: "Hello" })).outcome._tag).toBe(outcome)
      }).pipe(scripted),
    )
})

describe("a history", () => {
  const say = Effect.fnUntraced(function* ({ backend }: CycleEngine.Engine, sessionId: string, text = "Go") {
    yield* backend.admit({ sessionId, inputId: text, turnId: text, content: Content.from(text) })
    yield* backend.barrier(sessionId)
  })
  const eventsOf = ({ backend }: CycleEngine.Engine, id: string) =>
    Effect.map(backend.snapshot(id, { after: 0 }), ({ events }) => events)
  const randomText = (length: number) => Buffer.from(crypto.getRandomValues(new Uint8Array(length / 2))).toString("hex")

  it.effect("stores a slow reply once, and has all of it at each checkpoint", () =>
    Effect.gen(function* () {
      const directory = scratch()
      const chunks = Array.from({ length: 1000 }, () => randomText(100))
      const engine = yield* engineIn(directory, (cycle) =>
        Effect.gen(function* () {
          cycle.deliver()
          const step = cycle.beginStep()
          for (const [index, chunk] of chunks.entries()) {
            step.write("text", chunk)
            yield* cycle.checkpoint(() => [])
            if (index % 333 > 0) continue
            const found = (yield* eventsOf(yield* engineIn(directory), "s")).find(({ _tag }) => _tag === "TextEnded")
            expect(found).toMatchObject({ text: chunks.slice(0, index + 1).join("") })
          }
          step.end()
          return { _tag: "Completed" } as const
        }).pipe(Effect.scoped),
      )
      yield* Effect.andThen(engine.add({ id: "s", directory: "/p" }), say(engine, "s"))
      const events = yield* eventsOf(engine, "s")
      expect(events.at(-1)).toMatchObject({ outcome: { _tag: "Completed" } })
      expect(yield* eventsOf(yield* engineIn(directory), "s")).toEqual(events)
      expect(bytesIn(directory)).toBeLessThan(1.1 * chunks.join("").length)
    }),
  )

  it.effect("reads back texts that repeat, grow, enclose each other, or look like references", () =>
    Effect.gen(function* () {
      const directory = scratch()
      const dice = new Dice(2)
      const memos: Array<unknown> = []
      const texts = [
        "\u00010",
        "\u0001",
        `\u0001${randomText(100)}`,
        "\t\n\u001e😀".repeat(30),
        randomText(200),
        `é😀"${randomText(5000)}`,
      ]
      const engine = yield* engineIn(directory, (cycle) =>
        Effect.gen(function* () {
          cycle.deliver()
          const step = cycle.beginStep()
          for (let count = 0; count < 100; count++) {
            const [a, b] = [dice.pick(texts), dice.pick(texts)]
            const text = dice.pick([a, a + b, `<${a}>`, a.slice(3, -1), randomText(90)]).slice(0, 20_000)
            texts.push(text)
            if (dice.pick([true, true, false])) step.write(dice.pick(["text", "text", "thought"] as const), text)
            else step.memo(memos[memos.push({ [text]: [text, a], text }) - 1])
            if (dice.pick([true, true, false])) yield* cycle.checkpoint(() => [])
          }
          step.end()
          return { _tag: "Completed" } as const
        }),
      )
      const session = yield* engine.add({ id: "s", directory: "/p" })
      const events = yield* engine.backend.connect
      for (const text of ["one", "two", "three", "four"]) yield* say(engine, "s", text)
      const live = yield* Stream.runCollect(
        Stream.take(
          Stream.filter(events, ({ _tag }) => _tag === "TextEnded"),
          20,
        ),
      )
      expect(session.entries.filter(({ _tag }) => _tag === "TextEnded").slice(0, 20)).toEqual(live)
      expect(session.entries.flatMap((entry) => (entry._tag === "Memo" ? [entry.value] : []))).toEqual(memos)
      expect((yield* (yield* engineIn(directory)).get("s")).entries).toEqual(session.entries)
    }),
  )

  it.effect("keeps a large text in its file and not in memory, and a copy has its own", () =>
    Effect.gen(function* () {
      const directory = scratch()
      const text = randomText(10_000)
      const engine = yield* engineIn(directory, (cycle) =>
        Effect.sync(() => (cycle.deliver(), cycle.beginStep().memo({ text }), { _tag: "Completed" })),
      )
      const original = yield* Effect.tap(engine.add({ id: "s", directory: "/p" }), say(engine, "s"))
      const copy = yield* engine.copy("s", undefined, { directory: "/p" })
      const memoOf = ({ entries }: CycleEngine.Session) => entries.find(({ _tag }) => _tag === "Memo")
      expect(memoOf(original)).toMatchObject({ value: { text } })
      yield* engine.backend.remove("s")
      expect(memoOf(original)).toMatchObject({ value: { text: expect.stringContaining("no longer") } })
      expect(memoOf(copy)).toMatchObject({ value: { text } })
    }),
  )

  it.effect("is not read in order to find, stop or delete its session, unless a newer release has written it", () =>
    Effect.gen(function* () {
      const directory = scratch()
      const first = yield* engineIn(directory, (cycle) => Effect.sync(() => (cycle.deliver(), { _tag: "Completed" })))
      for (const id of ["s", "newer"])
        yield* Effect.andThen(first.add({ id, directory: "/p", note: 7 }), say(first, id))
      const atRest = yield* first.backend.snapshot("s", { after: Infinity })
      const edit = (name: string, from: string, to: string) =>
        fs.writeFileSync(fileOf(directory, name), fs.readFileSync(fileOf(directory, name), "utf8").replace(from, to))
      edit("s.history", '"keep"', '"kept"')
      edit("newer.history", '"version":1', '"version":10')

      const { backend, history, outline } = yield* engineIn(directory)
      const events = yield* backend.connect
      expect(yield* outline("s")).toEqual({ info: atRest.session, note: 7 })
      expect(yield* backend.snapshot("s", { after: Infinity })).toEqual(atRest)
      yield* backend.interrupt("s", { background: true })
      expect(yield* backend.barrier("s")).toBe(atRest.started)
      expect(yield* history.activity("s")).toEqual({ running: false, background: false })
      yield* backend.remove("s")
      expect(yield* Stream.runCollect(Stream.take(events, 1))).toEqual([{ _tag: "SessionDeleted", sessionId: "s" }])
      expect((yield* Effect.flip(backend.barrier("s"))).reason).toBe("not-found")
      expect((yield* Effect.flip(backend.remove("newer"))).message).toContain("format version 10")
      expect(fs.readdirSync(fileOf(directory, ""))).toEqual(["newer.history"])
    }),
  )

  it("lists every session that three processes have made at once under the same ids", async () => {
    const directory = scratch()
    const script = `
      import { CycleEngine } from "@acp-lifetime/model"
      await Effect.gen(function* () {
        const engine = yield* CycleEngine.make(() => Effect.never, yield* KeyValueStore)
        console.log("ready")
        for (let n = 0; n < 50; n++) yield* engine.add({ id: "s" + n, directory: "/p", title: process.pid + "." + n })
      }).pipe(Effect.scoped, Effect.provide(FileStore.layer(process.argv[1])), Effect.runPromise)`
    await Promise.all([1, 2, 3].map(() => runNode(script, [directory])))
    const all = await Effect.runPromise(Effect.scoped(Effect.flatMap(engineIn(directory), (engine) => engine.all)))
    expect(new Set(all.map(({ info }) => info.title)).size).toBe(150)
  }, 60_000)

  it.effect("that is damaged costs its own session, and one that another process has changed is read again", () =>
    Effect.gen(function* () {
      const directory = scratch()
      const echo: CycleEngine.Driver = (cycle) => Effect.sync(() => (cycle.deliver(), { _tag: "Completed" }))
      const [first, second] = [yield* engineIn(directory, echo), yield* engineIn(directory, echo)]
      yield* Effect.forEach(["s", "broken"], (id) => first.add({ id, directory: "/p" }))
      const file = fileOf(directory, "broken.history")
      fs.writeFileSync(file, fs.readFileSync(file, "utf8").replace('"keep"', '"kept"'))
      expect((yield* Effect.flip(second.get("broken"))).message).toContain(`${file} is damaged`)
      yield* say(second, "s")
      expect((yield* eventsOf(first, "s")).map(({ _tag }) => _tag)).toContain("InputDelivered")
      yield* first.backend.remove("s")
      expect(fs.readdirSync(fileOf(directory, ""))).toEqual(["broken.history"])
    }),
  )
})

describe("a session's owner", () => {
  for (const [name, journal] of Object.entries({ stored: Journal.layer, ephemeral: Journal.layerEphemeral }))
    it.effect(
      `with a journal that is ${name} is named while it works, and others are told of its work afterwards`,
      () =>
        Effect.gen(function* () {
          const directory = scratch()
          const [id, backend] = [yield* newSession, yield* ScriptedBackend.ScriptedBackend]
          const [owner, early, late] = [
            yield* boot(directory, "the first", journal),
            yield* boot(directory),
            yield* boot(directory),
          ]
          const [session, atRest] = [yield* owner.attach(id), yield* early.attach(id)]
          const held = ScriptedBackend.gate()
          yield* backend.reply(held.wait)
          const turn = yield* session.submit({ content: "Work" })
          yield* held.reached
          const message = expect.stringContaining(`the first (process ${process.pid})`)
          expect(yield* Effect.flip(late.attach(id))).toMatchObject({ reason: "owned", message })
          expect(yield* Effect.flip(atRest.submit({ content: "Too" }))).toMatchObject({ message })

          yield* Effect.andThen(held.open, turn.result)
          yield* Effect.eventually(Effect.andThen(Effect.yieldNow, late.attach(id)))
          expect((yield* Effect.flip(atRest.submit({ content: "Stale" }))).message).toContain("open it again")
          expect((yield* (yield* early.attach(id)).prompt({ content: "Fresh" })).outcome._tag).toBe("Completed")
          expect((yield* backend.requests).map(({ inputs }) => inputs.at(-1))).toEqual(["Work", "Fresh"])
        }).pipe(scripted),
    )

  it.effect("does not count once it has died, even if another process has its id", () =>
    Effect.gen(function* () {
      const directory = scratch()
      const [id, host] = [yield* newSession, yield* boot(directory)]
      const dead = Number(
        yield* Effect.promise(() => promisify(execFile)("sh", ["-c", "echo $$"]).then((it) => it.stdout)),
      )
      const claimAs = (identity: object) => {
        fs.mkdirSync(join(directory, "owners"), { recursive: true })
        fs.writeFileSync(join(directory, "owners", `${digestOf(id)}.1.x`), JSON.stringify({ ...identity, name: "it" }))
        return Effect.isSuccess(Effect.flatMap(boot(directory), (other) => other.attach(id)))
      }
      yield* host.close
      expect(yield* claimAs(ownIdentity())).toBe(false)
      expect(yield* claimAs({ ...ownIdentity(), pid: dead })).toBe(true)
      expect(yield* claimAs({ ...ownIdentity(), start: "1" })).toBe(true)
      expect(fs.readdirSync(join(directory, "owners"))).toEqual([])
    }).pipe(scripted),
  )

  it.skipIf(!fs.existsSync("/bin/ps"))("is told by its start as ps gives it, on a system with no /proc", () => {
    expect(Math.abs(startTimeOf(process.ppid) - Date.now())).toBeLessThan(24 * 3_600_000)
    expect(startTimeOf(process.pid)).toBeLessThan(performance.timeOrigin + 2000)
  })
})

describe("what a program has stored", () => {
  const step: InProcessBackend.Step = ({ text, history }) => text(`I have read ${history.length}.`.repeat(9))
  const program = (store: Layer.Layer<KeyValueStore.KeyValueStore>) =>
    Effect.provide(
      Lifetime.layer.pipe(
        Layer.provideMerge([Journal.layer, InProcessBackend.layerDurable({ step })]),
        Layer.provide(store),
      ),
      { local: true },
    )
  const prompt = (id: string, messageId: string) =>
    Sessions.Sessions.use(({ attach }) =>
      Effect.flatMap(attach(id), (it) => it.prompt({ messageId, content: "Hi" })),
    ).pipe(
      Effect.map(({ reply }) => reply?.slice(0, 14)),
      Effect.scoped,
    )

  it.effect(
    "under the keys of a FileStore opens whole, and a store that wraps a FileStore goes on using the keys",
    () =>
      Effect.gen(function* () {
        const directory = scratch()
        const wrapping = Layer.effect(
          KeyValueStore.KeyValueStore,
          Effect.map(storeIn(directory), (store) => ({ ...store })),
        )
        const id = yield* program(wrapping)(Effect.tap(newSession, (id) => prompt(id, "one")))
        expect(yield* program(wrapping)(prompt(id, "two"))).toBe("I have read 3.")
        expect(fs.existsSync(fileOf(directory, ""))).toBe(false)
        const onFiles = program(FileStore.layer(directory))
        const turns = yield* onFiles(Journal.Journal.use((journal) => journal.read(id, "turns")))
        expect(turns).toMatchObject({ ended: [{ turnId: "one" }, { turnId: "two" }] })
        expect([yield* onFiles(prompt(id, "three")), yield* onFiles(prompt(id, "four"))]).toEqual([
          "I have read 5.",
          "I have read 7.",
        ])
      }),
  )

  it.effect("in files of version 1 opens whole", () =>
    Effect.gen(function* () {
      const directory = scratch()
      fs.mkdirSync(fileOf(directory, ""), { recursive: true })
      for (const [name, lines] of Object.entries(version1))
        fs.writeFileSync(fileOf(directory, name), lines.map((line) => `\x1e${line}\n`).join(""))
      const journal = yield* journalIn(directory)
      expect([yield* journal.read("s", "list"), yield* journal.read("s", "gone")]).toEqual([
        { n: 2, items: ["b", "c"] },
        undefined,
      ])
      const session = yield* (yield* engineIn(directory)).get("s")
      expect(session.title).toBe("Café")
      expect(session.entries.flatMap((entry) => (entry._tag === "Memo" ? entry.value : []))).toEqual([
        "Hello",
        "<ell>Hello and more",
      ])
    }),
  )
})
