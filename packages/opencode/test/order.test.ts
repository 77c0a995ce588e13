/** Which command sent which input, and the order of things when the server's clock is set back. */
import { type Backend, Content } from "@acp-lifetime/core"
import { Latch } from "@acp-lifetime/e2e"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { gapOn, scriptOn, startHost } from "./host.ts"
import { startWorld, type World } from "./world.ts"

let world: World
/** A session that is used only to move the clock. */
let spare: string
beforeAll(async () => {
  world = await startWorld()
  const body = { location: { directory: world.sandbox.project } }
  spare = (await world.server.api<{ data: { id: string } }>("POST", "/api/session", body)).data.id
})
afterAll(() => world[Symbol.asyncDispose]())

const api = (method: string, path: string, body?: object) => Effect.promise(() => world.server.api(method, path, body))
const moveClock = (minutes: number) =>
  api("POST", `/api/session/${spare}/command`, { name: "clock", text: `${minutes}` })

/** A prompt as OpenCode's own clients send it. */
const promptFromElsewhere = (id: string, text: string) =>
  Effect.andThen(
    api("POST", `/api/session/${id}/prompt`, { text }),
    api("POST", `/api/experimental/session/${id}/wait`),
  )

/** For each input and each command without one: the command that sent it, or else its first word. */
const senders = (events: Backend.Snapshot["events"]): ReadonlyArray<string> =>
  events.flatMap((event) => {
    if (event._tag === "CommandRan") return [`only /${event.command.name}`]
    if (event._tag !== "InputAdmitted") return []
    return [event.command ? `/${event.command.name} in ${event.turnId}` : Content.textOf(event.content).split(" ")[0]!]
  })

const start = Effect.fnUntraced(function* (
  replies: Parameters<typeof scriptOn>[1] = (_, index) => `reply ${index + 1}`,
) {
  const script = scriptOn(world, replies)
  const host = yield* startHost(world)
  const s = yield* host.create(script.marker)
  const run = (name: string, text = "") => Effect.flatMap(s.run(name, text), ({ result }) => result)
  const stored = (id = s.id) => Effect.map(host.backend.snapshot(id, { after: 0 }), ({ events }) => senders(events))
  return { script, host, s, run, stored }
})

describe("a command", () => {
  it.live("is named on its inputs, live for another process too, and in the history and its fork", () =>
    Effect.gen(function* () {
      const { script, host, s, run, stored } = yield* start()
      const other = yield* (yield* startHost(world)).open(s.id, script.marker)
      yield* run("clock", "0")
      yield* run("say", "héllo")
      yield* promptFromElsewhere(s.id, `apple ${script.marker}`)
      yield* other.seen("CycleEnded", 2)
      for (const each of [s, other]) {
        expect(each.all("InputAdmitted")[0]?.command).toEqual({ name: "say", text: `héllo ${script.marker}` })
      }
      expect(senders(other.all("InputAdmitted"))).toEqual(["/say in say", "apple"])
      const expected = ["only /clock", "/say in say", "apple"]
      expect(yield* stored()).toEqual(expected)
      expect(yield* stored((yield* host.history.fork(s.id)).id)).toEqual(expected)
    }),
  )

  it.live("ends only when its record says so, which keeps a prompt that follows from being taken for its input", () =>
    Effect.gen(function* () {
      const [reply, observed] = [new Latch(), new Latch()]
      const script = scriptOn(world, [["reply", { hold: reply }]])
      const log: Array<string> = []
      let writes = 0
      const host = yield* startHost(world, async ({ method, url }) => {
        // The first wait shows that the executor has returned while its cycle was running.
        if (url.endsWith("/wait")) observed.open()
        if (method !== "PATCH" || ++writes === 1) return false
        // A turn that did not wait for this write would end within two round trips.
        for (let trip = 0; trip < 5; trip++) await world.server.api("GET", "/api/session/active")
        log.push("record")
        return false
      })
      const s = yield* host.create(script.marker)
      const { result } = yield* s.run("say", "hello")
      yield* Effect.promise(() => observed.wait())
      reply.open()
      yield* result
      expect(log).toEqual(["record"])
    }),
  )

  it.live("of a host's is stored with its input", () =>
    Effect.gen(function* () {
      const { script, host, s, stored } = yield* start()
      const input = { inputId: host.backend.inputId(s.id, "a"), content: Content.from(script.marker) }
      yield* host.backend.admit({ ...input, sessionId: s.id, turnId: "t", command: { name: "own", text: "" } })
      yield* s.seen("CycleEnded")
      expect([senders(s.all("InputAdmitted")), yield* stored()]).toEqual([["/own in t"], ["/own in t"]])
    }),
  )

  it.live("that sent no input goes with the turn before it in a rollback, and not with the turn after it", () =>
    Effect.gen(function* () {
      const { host, s, run, stored } = yield* start()
      yield* s.say("apple")
      yield* run("clock", "0")
      yield* s.say("banana")
      yield* host.history.rollback(s.id, { last: 1 })
      expect(yield* stored()).toEqual(["apple", "only /clock"])
      yield* host.history.rollback(s.id, { last: 1 })
      expect(yield* stored()).toEqual([])
    }),
  )

  it.live("that sends only synthetic input, as the built-in /goal does, is named on that", () =>
    Effect.gen(function* () {
      const { host, s, run, stored } = yield* start(() => JSON.stringify({ verdict: "done", reason: "It is." }))
      yield* run("goal", "finish")
      expect(new Set(yield* stored())).toEqual(new Set(["/goal in goal"]))
      expect(yield* host.turnIds(s.id)).toEqual(["goal"])
    }),
  )

  it.live("that was stopped keeps the prompt that the fence interrupts, so an undo removes the whole command", () =>
    Effect.gen(function* () {
      const gap = gapOn(world)
      const { script, host, s, stored } = yield* start(({ last }) =>
        last.startsWith("second") ? { hold: new Latch() } : "reply",
      )
      const command = yield* s.run("rounds", gap.marker)
      yield* gap.reached
      yield* s.session.stop("cancel")
      yield* command.result
      const events = yield* Effect.promise(() => world.server.events())
      const isClosed = async () =>
        JSON.stringify(await world.server.api("GET", `/api/session/${s.id}`)).includes("stopped")
      yield* Effect.promise(
        async () => (await isClosed()) || events.waitFor(({ type }) => type === "session.metadata.updated"),
      )
      gap.open()
      yield* Effect.promise(() => events.waitFor(({ type }) => type === "session.execution.interrupted"))
      expect(yield* stored()).toEqual(["/rounds in rounds", "/rounds in rounds"])
      yield* s.say("apple")
      yield* promptFromElsewhere(s.id, `banana ${script.marker}`)
      expect((yield* stored()).slice(2)).toEqual(["apple", "banana"])
      expect(yield* host.turnIds(s.id)).toEqual(["rounds", "apple", expect.stringMatching(/^at:/)])
    }),
  )
})

describe("when the clock is set back an hour", () => {
  const texts = (events: ReadonlyArray<{ readonly text: string }>): string => events.map(({ text }) => text).join(", ")

  it.live("a session that is opened again gets its replies, and its commands keep their own inputs", () =>
    Effect.gen(function* () {
      const { script, host: earlier, s: before, run } = yield* start()
      yield* run("say", "apple")
      yield* promptFromElsewhere(before.id, `banana ${script.marker}`)
      yield* earlier.quit
      yield* moveClock(-60)

      const host = yield* startHost(world)
      const s = yield* host.open(before.id, script.marker)
      expect((yield* s.say("cherry")).outcome).toEqual({ _tag: "Completed" })
      const gap = gapOn(world)
      const command = yield* s.run("rounds", gap.marker)
      yield* gap.reached
      const stored = Effect.map(host.backend.snapshot(s.id, { after: 0 }), ({ events }) => senders(events))
      expect(yield* stored).toEqual(["/say in say", "banana", "cherry", "/rounds in rounds"])
      gap.open()
      yield* command.result
      expect(texts(s.all("TextEnded"))).toBe("reply 3, reply 4, reply 5")
      yield* promptFromElsewhere(s.id, `damson ${script.marker}`)
      expect((yield* stored).slice(3)).toEqual(["/rounds in rounds", "/rounds in rounds", "damson"])

      const later = yield* host.backend.snapshot(s.id, { after: (yield* s.seen("CycleEnded")).at })
      expect(senders(later.events)).toEqual(["/rounds in rounds", "/rounds in rounds", "damson"])
      const { events } = yield* host.backend.snapshot(s.id, { after: 0 })
      const marks = events.flatMap((event) =>
        event._tag === "CycleStarted" || event._tag === "CycleEnded" ? [event.at] : [],
      )
      expect(marks).toEqual(marks.toSorted((a, b) => a - b))
    }),
  )

  it.live("in the middle of a reply, that reply is still running for a newcomer, and ends once for everyone", () =>
    Effect.gen(function* () {
      const hold = new Latch()
      const { script, host, s } = yield* start([["one", { hold }], "two"])
      const turn = yield* s.submit("apple")
      yield* s.seen("TextDelta")
      yield* moveClock(-60)
      const newcomer = yield* (yield* startHost(world)).open(s.id, script.marker)
      hold.open()
      expect((yield* turn.result).outcome).toEqual({ _tag: "Completed" })
      expect((yield* newcomer.seen("TurnEnded")).outcome).toEqual({ _tag: "Completed" })
      const { events } = yield* host.backend.snapshot(s.id, { after: 0 })
      expect(events.filter(({ _tag }) => _tag === "CycleEnded")).toMatchObject([{ outcome: { _tag: "Completed" } }])
      yield* s.say("banana")
      yield* newcomer.seen("CycleEnded", 2)
      for (const each of [s, newcomer]) expect(texts(each.all("TextEnded"))).toBe("one, two")
    }),
  )
})
