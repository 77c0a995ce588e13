/** Turn boundaries, fork and rollback on the real server, through the services. */
import { execFileSync } from "node:child_process"
import { mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Latch } from "@acp-lifetime/e2e"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { gapOn, type Refuse, scriptOn, startHost } from "./host.ts"
import { guarded, shellUntil, startWorld, type World } from "./world.ts"

let world: World
beforeAll(async () => {
  world = await startWorld()
})
afterAll(() => world[Symbol.asyncDispose]())

const stored = (id: string) =>
  Effect.promise(() => world.server.api<{ data: Record<string, unknown> }>("GET", `/api/session/${id}`)).pipe(
    Effect.map(({ data }) => data),
  )

function folder(name: string): string {
  const directory = join(world.sandbox.root, name)
  mkdirSync(directory)
  return directory
}

/** A session after the turns `apple` and `banana`. */
const twoTurns = Effect.fnUntraced(function* (refuse?: Refuse) {
  const script = scriptOn(world, (_, index) => `reply ${index + 1}`)
  const host = yield* startHost(world, refuse)
  const s = yield* host.create(script.marker)
  yield* Effect.forEach(["apple", "banana"], s.say)
  return { script, host, s }
})

const apple = ["user: apple", "assistant: reply 1"]
const banana = ["user: banana", "assistant: reply 2"]

describe("turn boundaries", () => {
  it.live("make one turn of a command's cycles and steers, after a restart and in a fork of a fork", () =>
    Effect.gen(function* () {
      const gap = gapOn(world)
      const { script, host: earlier, s } = yield* twoTurns()
      const command = yield* s.run("rounds", gap.marker)
      yield* gap.reached
      yield* s.steer("cherry")
      yield* s.seen("CycleEnded", 4)
      gap.open()
      yield* command.result
      yield* s.say("damson")
      const live = s.all("Boundary").map(({ turnId, inputId }) => ({ turnId, inputId }))
      yield* earlier.quit

      const host = yield* startHost(world)
      expect(yield* host.history.turns(s.id)).toMatchObject(live)
      const fork = yield* host.history.fork((yield* host.history.fork(s.id)).id)
      expect(yield* host.turnIds(fork.id)).toEqual(["apple", "banana", "rounds", "damson"])
      yield* host.history.rollback(fork.id, { last: 2 })
      yield* (yield* host.open(fork.id, script.marker)).say("elder")
      expect(script.sent(-1)).toEqual([...apple, ...banana, "user: elder"])
    }),
  )

  it.live("keep a command's turn when another program replaces the session's whole metadata", () =>
    Effect.gen(function* () {
      const gap = gapOn(world)
      const { host, s } = yield* twoTurns()
      const replace = (plan: string) =>
        Effect.promise(() => world.server.api("PATCH", `/api/session/${s.id}`, { metadata: { plan } }))
      const command = yield* s.run("rounds", gap.marker)
      yield* gap.reached
      yield* replace("during")
      gap.open()
      yield* command.result
      yield* replace("after")
      yield* s.say("damson")
      const turnIds = ["apple", "banana", "rounds", "damson"]
      expect(s.all("Boundary").map(({ turnId }) => turnId)).toEqual(turnIds)
      yield* host.quit
      expect(yield* (yield* startHost(world)).turnIds(s.id)).toEqual(turnIds)
      expect(yield* stored(s.id)).toMatchObject({ metadata: { plan: "after" } })
    }),
  )

  it.live("keep a command's turn when its host quits in the gap", () =>
    Effect.gen(function* () {
      const gap = gapOn(world)
      const { script, host: earlier, s } = yield* twoTurns()
      yield* s.run("rounds", gap.marker)
      yield* gap.reached
      yield* earlier.quit

      const host = yield* startHost(world)
      const again = yield* host.open(s.id, script.marker)
      gap.open()
      yield* again.seen("TurnEnded")
      yield* again.say("cherry")
      expect(yield* host.turnIds(s.id)).toEqual(["apple", "banana", "rounds", "cherry"])
    }),
  )

  it.live("keep the turn of a command that ends in a rejection", () =>
    Effect.gen(function* () {
      const script = scriptOn(world, [guarded, "one"])
      const host = yield* startHost(world)
      const s = yield* host.create(script.marker)
      const command = yield* s.run("say", "apple")
      const { requestId } = yield* s.seen("PermissionAsked")
      yield* host.backend.answer(s.id, requestId, { _tag: "Permission", decision: "reject" })
      yield* command.result
      yield* s.say("banana")
      expect(yield* host.turnIds(s.id)).toEqual(["say", "banana"])
    }),
  )

  it.live("give another client's prompt a turn of its own, even before the command ahead of it is on record", () =>
    Effect.gen(function* () {
      const [hold, recording] = [new Latch(), new Latch()]
      const script = scriptOn(world, [["one", { hold }], "two", "three"])
      const events = yield* Effect.promise(() => world.server.events())
      let delaying = false
      const host = yield* startHost(world, async ({ url }) => {
        if (delaying && url.endsWith("/wait")) await recording.wait()
        return false
      })
      const s = yield* host.create(script.marker)
      const command = { name: "say", text: `apple ${script.marker}`, attachments: [], turnId: "say" }
      delaying = true
      yield* host.commands.run(s.session.info, command)
      hold.open()
      yield* s.seen("CycleEnded")
      yield* Effect.promise(() => world.server.api("POST", `/api/session/${s.id}/prompt`, { text: "banana" }))
      yield* s.seen("CycleEnded", 2)
      recording.open()
      yield* Effect.promise(() =>
        events.waitFor(({ data }) => data.sessionID === s.id && JSON.stringify(data.metadata)?.includes('"to"')),
      )

      const turnIds = yield* host.turnIds(s.id)
      expect(turnIds).toEqual(["say", expect.stringMatching(/^at:\d+$/)])
      expect(yield* host.turnIds((yield* host.history.fork(s.id)).id)).toEqual(turnIds)
      yield* host.history.rollback(s.id, { last: 1 })
      yield* s.say("cherry")
      expect(script.sent(2)).toEqual(["user: apple", "assistant: one", "user: cherry"])
    }),
  )

  it.live("count the built-in /goal once and a compaction not at all, and can be rolled back past both", () =>
    Effect.gen(function* () {
      const { script, host, s } = yield* twoTurns()
      yield* Effect.promise(() => world.server.api("POST", `/api/session/${s.id}/prompt`, { text: "cherry" }))
      yield* s.seen("TurnEnded", 3)
      const reviews = ["continue", "done"].map((verdict) => JSON.stringify({ verdict, reason: "r", next_step: "n" }))
      world.model.script(reviews, { when: ({ last }) => last.includes('"verdict"') })
      yield* (yield* s.run("goal", "damson")).result
      yield* (yield* s.run("compact", "")).result
      yield* s.say("elder")
      const turnIds = yield* host.turnIds(s.id)
      expect(turnIds).toEqual(["apple", "banana", expect.stringMatching(/^at:/), "goal", "elder"])
      // Live, another client's prompt is a wake: the time that names it is known only once it is stored.
      expect(s.all("Boundary").map(({ turnId }) => turnId)).toEqual(turnIds.toSpliced(2, 1))
      yield* host.history.rollback(s.id, { after: "banana" })
      yield* s.say("fig")
      expect(script.sent(-1)).toEqual([...apple, ...banana, "user: fig"])
    }),
  )

  it.live("put the text that was meant for the model alone inside its turn", () =>
    Effect.gen(function* () {
      const { script, host, s } = yield* twoTurns()
      const context = { _tag: "Text", text: "context", audience: "assistant" } as const
      yield* s.session.prompt({ content: [context, { _tag: "Text", text: "cherry" }] })
      expect(script.sent(-1).join()).toMatch(/context.*cherry/s)
      yield* host.history.rollback(s.id, { last: 1 })
      yield* s.say("damson")
      expect(script.sent(-1)).toEqual([...apple, ...banana, "user: damson"])
    }),
  )

  it.live("refuse a cut at a turn that was rolled back", () =>
    Effect.gen(function* () {
      const { host, s } = yield* twoTurns()
      const at = { before: "banana" }
      yield* host.history.rollback(s.id, at)
      const refusal = { _tag: "NoSuchCut", reason: "unknown-turn" }
      expect(yield* Effect.flip(host.history.rollback(s.id, at))).toMatchObject(refusal)
      expect(yield* Effect.flip(host.history.fork(s.id, { at }))).toMatchObject(refusal)
    }),
  )
})

describe("a fork", () => {
  it.live("works in the target's directory under the target's rules, and its move is no wake", () =>
    Effect.gen(function* () {
      const { host, s } = yield* twoTurns()
      const directory = folder("café & co #1 100%")
      const permissions = [{ action: "shell", resource: "*", effect: "ask" } as const]
      const source = yield* stored(s.id)
      const info = yield* host.history.fork(s.id, { at: { after: "apple" }, directory: `${directory}/`, permissions })
      expect(info.directory).toBe(directory)
      expect(yield* stored(s.id)).toEqual(source)

      const script = scriptOn(world, [{ tool: "shell", input: { command: "pwd" } }, "done"])
      const fork = yield* host.open(info.id, script.marker)
      const turn = yield* fork.submit("cherry")
      const { requestId } = yield* fork.seen("PermissionAsked")
      yield* host.backend.answer(fork.id, requestId, { _tag: "Permission", decision: "once" })
      yield* turn.result
      expect(script.sent(1).at(-1)).toBe(`tool: ${directory}`)
      expect(script.sent(1).join()).not.toContain("banana")
      expect(fork.all("TurnStarted")).toMatchObject([{ turnId: "cherry" }])

      yield* host.history.rollback(fork.id, { before: "apple" })
      expect(yield* stored(fork.id)).toMatchObject({ location: { directory }, permissions })
    }),
  )

  it.live("into a directory that does not exist is refused, and leaves no session behind", () =>
    Effect.gen(function* () {
      const { host, s } = yield* twoTurns()
      const sessions = Effect.promise(() => world.server.api<{ data: Array<unknown> }>("GET", "/api/session?limit=999"))
      const before = (yield* sessions).data.length
      const directory = join(world.sandbox.root, "missing")
      const error = yield* Effect.flip(host.history.fork(s.id, { directory }))
      expect(error).toMatchObject({ reason: "invalid", message: `The directory ${directory} does not exist.` })
      expect((yield* sessions).data).toHaveLength(before)
    }),
  )

  it.live("from before the first turn, or of an empty session, is empty and works", () =>
    Effect.gen(function* () {
      const { script, host, s } = yield* twoTurns()
      const empty = yield* host.history.fork(s.id, { at: { before: "apple" } })
      const permissions = [{ action: "shell", resource: "*", effect: "deny" } as const]
      const fork = yield* host.history.fork((yield* host.history.fork(empty.id, { permissions })).id)
      expect(yield* stored(fork.id)).toMatchObject({ permissions })
      yield* (yield* host.open(fork.id, script.marker)).say("cherry")
      expect(script.sent(-1)).toEqual(["user: cherry"])
    }),
  )

  it.live("of a subagent's session is refused", () =>
    Effect.gen(function* () {
      const prompt = scriptOn(world, ["found"]).marker
      const task = { tool: "subagent", input: { agent: "general", description: "Look", prompt } }
      const host = yield* startHost(world)
      const s = yield* host.create(scriptOn(world, [task, "done"]).marker)
      yield* s.say("apple")
      const { childId } = yield* s.seen("ChildStarted")
      expect(yield* Effect.flip(host.history.fork(childId))).toMatchObject({ _tag: "NoSuchCut", reason: "subagent" })
    }),
  )
})

describe("a rollback", () => {
  for (const restoreFiles of [undefined, true]) {
    it.live(restoreFiles ? "restores files if asked" : "leaves files alone", () =>
      Effect.gen(function* () {
        const directory = folder(`repository-${restoreFiles}`)
        const path = join(directory, "notes.txt")
        writeFileSync(path, "old")
        const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        for (const args of [["init"], ["add", "."], [...identity, "commit", "-m", "Start"]])
          execFileSync("git", args, { cwd: directory, env: world.sandbox.env, stdio: "pipe" })

        const script = scriptOn(world, ["one", { tool: "write", input: { path, content: "new" } }, "two"])
        const host = yield* startHost(world)
        const s = yield* host.create(script.marker, directory)
        yield* Effect.forEach(["apple", "banana"], s.say)
        expect(readFileSync(path, "utf8")).toBe("new")
        yield* host.history.rollback(s.id, { last: 1 }, { restoreFiles })
        expect(readFileSync(path, "utf8")).toBe(restoreFiles ? "old" : "new")
      }),
    )
  }

  it.live("lists the kept turns of a session that this host has never opened", () =>
    Effect.gen(function* () {
      const { script, host: earlier, s } = yield* twoTurns()
      yield* earlier.quit
      const host = yield* startHost(world)
      expect(yield* host.history.rollback(s.id, { after: "apple" })).toMatchObject({ kept: [{ turnId: "apple" }] })
      yield* (yield* host.open(s.id, script.marker)).say("banana")
      expect(script.sent(2)).toEqual([...apple, "user: banana"])
    }),
  )

  it.live("whose commit fails is cleared, and the clear's empty cycle is no wake", () =>
    Effect.gen(function* () {
      const { script, host, s } = yield* twoTurns(({ url }) => url.endsWith("/revert/commit"))
      expect(yield* Effect.flip(host.history.rollback(s.id, { last: 1 }))).toMatchObject({ _tag: "BackendError" })
      expect(yield* stored(s.id)).not.toHaveProperty("revert")
      yield* s.say("cherry")
      expect(script.sent(2)).toEqual([...apple, ...banana, "user: cherry"])
      expect(s.all("TurnStarted").map(({ turnId }) => turnId)).toEqual(["apple", "banana", "cherry"])
    }),
  )

  it.live("that cannot be cleared lets no prompt through until it has been, also by the next host", () =>
    Effect.gen(function* () {
      const { script, host, s } = yield* twoTurns(({ url }) => /\/revert(\/commit)?$/.test(url))
      yield* Effect.flip(host.history.rollback(s.id, { last: 1 }))
      expect(yield* stored(s.id)).toHaveProperty("revert")
      expect(yield* s.say("cherry")).toMatchObject({ outcome: { _tag: "Failed" } })
      yield* host.quit

      const again = yield* (yield* startHost(world)).open(s.id, script.marker)
      yield* again.say("damson")
      expect(script.sent(2)).toEqual([...apple, ...banana, "user: damson"])
      expect(again.all("TurnStarted")).toMatchObject([{ turnId: "damson" }])
    }),
  )

  it.live("holds back a prompt that is sent meanwhile", () =>
    Effect.gen(function* () {
      const { script, host, s } = yield* twoTurns()
      yield* Effect.all([host.history.rollback(s.id, { last: 1 }), s.say("cherry")], { concurrency: 2 })
      expect(script.sent(2)).toEqual([...apple, "user: cherry"])
    }),
  )
})

describe("a cut is refused", () => {
  const reasons = ({ history }: Effect.Success<ReturnType<typeof startHost>>, id: string) =>
    Effect.all([Effect.flip(history.fork(id)), Effect.flip(history.rollback(id, { last: 1 }))]).pipe(
      Effect.map((errors) => errors.map(({ _tag, reason }) => `${_tag} ${reason}`)),
    )

  it.live("in a command's gap, when the server thinks the session idle", () =>
    Effect.gen(function* () {
      const gap = gapOn(world)
      const { host, s } = yield* twoTurns()
      const command = yield* s.run("rounds", gap.marker)
      yield* gap.reached
      expect(yield* host.backend.snapshot(s.id, { after: Infinity })).toMatchObject({ running: false })
      expect(yield* reasons(host, s.id)).toEqual(["Busy turn", "Busy turn"])
      gap.open()
      yield* command.result
    }),
  )

  it.live("during another client's run, whether or not the session is open here", () =>
    Effect.gen(function* () {
      const hold = new Latch()
      const script = scriptOn(world, [["one", { hold }]])
      const other = yield* (yield* startHost(world)).create(script.marker)
      const turn = yield* other.submit("apple")
      yield* script.asked(0)

      const host = yield* startHost(world)
      expect(yield* reasons(host, other.id)).toEqual(["Busy foreign-run", "Busy foreign-run"])
      yield* (yield* host.open(other.id, script.marker)).seen("TurnStarted")
      expect(yield* reasons(host, other.id)).toEqual(["Busy wake", "Busy wake"])
      hold.open()
      expect(yield* turn.result).toMatchObject({ outcome: { _tag: "Completed" } })
    }),
  )

  for (const kind of ["shell", "subagent"]) {
    it.live(`for a rollback until a background ${kind} has reported, and its wake is no turn to cut at`, () =>
      Effect.gen(function* () {
        const hold = new Latch()
        const prompt = scriptOn(world, [["found", { hold }]]).marker
        const task = { tool: "subagent", input: { agent: "general", description: "Look", prompt, background: true } }
        const start = kind === "shell" ? shellUntil("job", { background: true }) : task
        const script = scriptOn(world, ["one", start, "started", "noted", "two"])
        const host = yield* startHost(world)
        const s = yield* host.create(script.marker)
        yield* Effect.forEach(["apple", "banana"], s.say)
        const refusal = yield* Effect.flip(host.history.rollback(s.id, { last: 1 }))
        expect(refusal).toMatchObject({ _tag: "Busy", reason: "background" })
        expect(yield* host.turnIds((yield* host.history.fork(s.id)).id)).toEqual(["apple", "banana"])

        if (kind === "shell") yield* Effect.promise(() => world.sandbox.write("job", ""))
        else hold.open()
        expect(yield* s.seen("TurnEnded", 3)).toMatchObject({ kind: "wake" })
        expect(yield* host.history.rollback(s.id, { last: 1 })).toMatchObject({ removed: [{ turnId: "banana" }] })
        yield* s.say("cherry")
        expect(script.sent(4)).toEqual(["user: apple", "assistant: one", "user: cherry"])
      }),
    )
  }
})
