import { appendFileSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs"
import { dirname } from "node:path"
import { CommandExecutor, Presence } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it, vi } from "@effect/vitest"
import { Context, Effect, Latch, Queue, Schema, Stream } from "effect"
import { Entry } from "../src/InboxEntry.ts"
import * as InboxFile from "../src/InboxFile.ts"
import * as InboxText from "../src/InboxText.ts"
import { nameOfAgent } from "../src/internal/inbox/labels.ts"
import { askToRun, copyFixture, pass, scenario, settle, startHost, temporaryFile } from "./inboxSupport.ts"

const Backend = ScriptedBackend.ScriptedBackend
const brief = (entries: ReadonlyArray<Entry>) =>
  entries.map(({ title, state, outcome }) => `${title}: ${outcome ?? state}`)

/** Waits until the file has what a list shows, since nobody waits for its writes. */
const written = (file: string, entries: ReadonlyArray<Entry>) =>
  Effect.promise(() =>
    vi.waitFor(
      async () => {
        const { sessions } = await InboxFile.read(file)
        expect(new Set(sessions.map(({ entry }) => entry))).toEqual(new Set(entries))
        return sessions
      },
      { timeout: 20_000, interval: 2 },
    ),
  )

/** One session of each kind, whose clients have all left. */
const populate = Effect.fnUntraced(function* (host: Effect.Success<ReturnType<typeof startHost>>) {
  const backend = yield* Backend
  yield* Context.get(host.context, CommandExecutor.CommandExecutor).register({
    name: "migrate",
    resumable: true,
    execute: () => Effect.never,
  })
  const start = Effect.fnUntraced(function* (lines: ReadonlyArray<string>, ...replies: Array<ScriptedBackend.Reply>) {
    yield* backend.reply(...replies)
    const session = yield* host.open()
    yield* Effect.forEach(lines, session.type)
    yield* Effect.andThen(session.leave, pass("1 second"))
    return session.id
  })
  return {
    asks: yield* start(["Asks"], askToRun),
    queued: yield* start(["Runs", "Afterwards"], Effect.never),
    loop: yield* start(["/loop 1h Check"]),
    goal: yield* start(["/goal Pass"], Effect.never),
    command: yield* start(["/migrate now"]),
    done: yield* start(["Ends"], [ScriptedBackend.usage({ input: 900, output: 300 }), "Ended."]),
    failed: yield* start(["Breaks"], ScriptedBackend.failure("failed", "It broke.")),
    unused: yield* start([]),
  }
})

describe("the list", () => {
  scenario("has those that wait first, and calls no backend", function* () {
    const [host, backend] = [yield* startHost(), yield* Backend]
    yield* populate(host)
    const { length } = yield* backend.calls
    const entries = yield* host.list
    expect(yield* backend.calls).toHaveLength(length)
    expect(brief(entries)).toEqual([
      "Asks: waiting",
      "/migrate now: running",
      "Pass: running",
      "Runs: running",
      "Check: scheduled",
      "Breaks: failed",
      "Ends: done",
    ])
    expect(entries.slice(3)).toMatchObject([
      { queue: ["Afterwards"], updatedAt: 1000 },
      { nextRoundAt: 2000 + 3_600_000 },
      { reason: "It broke." },
      { tokens: 1200, directory: "/project", clients: 0 },
    ])
    expect(Schema.is(Schema.Array(Entry))(entries)).toBe(true)
  })

  scenario("takes the agent's title, keeps an outcome through a visit, and drops a deleted session", function* () {
    const [host, backend] = [yield* startHost(), yield* Backend]
    const session = yield* host.open()
    yield* session.type(`  Fix\nthe ${"🙂".repeat(500)}`)
    const [{ title = "" } = {}] = yield* host.list
    expect([title.length <= 200, title.isWellFormed(), title.slice(0, 10)]).toEqual([true, true, "Fix the 🙂"])
    yield* backend.emit({ _tag: "TitleChanged", sessionId: session.id, title: "Build fix" })
    yield* Effect.all([settle, session.stop("close"), session.leave, pass("1 hour")])
    const visit = yield* host.attach(session.id)
    expect(yield* host.list).toMatchObject([{ title: "Build fix", outcome: "done", updatedAt: 0, clients: 1 }])
    yield* visit.stop("delete")
    expect(yield* host.list).toEqual([])
    yield* visit.leave
    expect(yield* host.list).toEqual([])
  })

  scenario("shows a shell in the background, and says so if the backend does not tell", function* () {
    const [host, backend] = [yield* startHost(), yield* Backend]
    const session = yield* host.open()
    yield* backend.reply(ScriptedBackend.tool("shell"))
    const shell = yield* backend.background(session.id)
    yield* session.type("Serve")
    expect(brief(yield* host.list)).toEqual(["Serve: background"])
    yield* backend.delay("activity", "1 hour")
    yield* pass("35 seconds")
    expect(yield* host.list).toMatchObject([{ state: "unknown", unknown: ["state"] }])
    yield* shell.finish("It has ended.")
    expect(brief(yield* host.list)).toEqual(["Serve: done"])
  })

  scenario("shows a stop that the backend has not confirmed", function* () {
    const [host, backend] = [yield* startHost(), yield* Backend]
    yield* backend.reply(Effect.never)
    const session = yield* host.open()
    yield* session.type("Work")
    const held = yield* Effect.all([backend.hold("announce"), backend.hold("interrupt")])
    yield* Effect.addFinalizer(() => Effect.forEach(held, ({ open }) => open))
    yield* Effect.forkScoped(session.stop("cancel"))
    expect(brief(yield* host.list)).toEqual(["Work: stopping"])
    yield* Effect.forEach(held, ({ open }) => open)
    expect(brief(yield* host.list)).toEqual(["Work: cancelled"])
  })

  scenario("keeps 50 finished sessions for a week", function* () {
    const host = yield* startHost()
    for (let index = 1; index <= 52; index++) {
      const session = yield* host.open()
      yield* Effect.all([session.prompt({ content: `${index}` }), session.leave, pass("1 hour")])
    }
    const titles = Effect.map(host.list, (all) => all.map(({ title }) => Number(title)))
    expect(yield* titles).toEqual(Array.from({ length: 50 }, (_, index) => 52 - index))
    yield* pass(`${7 * 24 - 3} hours`)
    expect(yield* titles).toEqual([52, 51])
  })

  scenario("is followed live, with nothing for a text delta and only the latest for a slow reader", function* () {
    const [host, backend, gate] = [yield* startHost(), yield* Backend, ScriptedBackend.gate()]
    const lists = yield* Queue.bounded<ReadonlyArray<Entry>>(0)
    yield* Effect.forkScoped(Stream.runForEach(host.inbox.changes, (list) => Queue.offer(lists, list)))
    const drain = Effect.gen(function* () {
      const taken: Array<ReadonlyArray<Entry>> = []
      const taker = yield* Effect.forkChild(Effect.forever(Effect.map(Queue.take(lists), (list) => taken.push(list))))
      yield* settle
      taker.interruptUnsafe()
      return taken
    })
    const session = yield* host.open()
    for (let turn = 0; turn < 30; turn++) yield* session.prompt({ content: "Again" })
    yield* backend.reply([gate.wait, ...Array.from({ length: 100 }, () => "word "), Effect.never])
    yield* session.type("Write")
    const backlog = yield* drain
    expect(backlog.length).toBeLessThanOrEqual(3)
    expect(brief(backlog.at(-1)!)).toEqual(["Again: running"])
    yield* Effect.andThen(gate.open, backend.emitted("TextDelta", 130))
    expect(yield* drain).toEqual([])
  })
})

describe("when a runtime ends", () => {
  scenario("a finished turn is done, however late the journal hears of it", function* () {
    const [disk, turn] = [Latch.makeUnsafe(true), ScriptedBackend.gate()]
    const host = yield* startHost({ beforeWrite: disk.await })
    yield* Effect.addFinalizer(() => disk.open)
    yield* (yield* Backend).reply([turn.wait, "Done."])
    const session = yield* host.open()
    yield* Effect.all([session.type("Work"), session.leave, disk.close, turn.open, settle, disk.open])
    expect(brief(yield* host.list)).toEqual(["Work: done"])
  })

  scenario("with its last client, a loop is paused", function* () {
    const host = yield* startHost({ whenUnattended: "disconnect" })
    const session = yield* host.open()
    yield* Effect.all([session.type("/loop 1h Check"), session.leave])
    expect(brief(yield* host.list)).toEqual(["Check: paused"])
    expect([yield* host.inbox.storedWork, host.told()]).toEqual([[session.id], []])
  })
})

describe("after a restart", () => {
  const stored = ["/migrate now: paused", "Pass: paused", "Check: paused", "Runs: paused"]

  scenario(
    "stored work is paused and does not run, a cut turn has failed, and finished work is remembered",
    function* () {
      const [file, backend] = [yield* temporaryFile, yield* Backend]
      const first = yield* startHost({ file })
      const ids = yield* populate(first)
      const left = (yield* written(file, yield* first.list)).map(({ entry, withoutHost }) => withoutHost ?? entry)
      const disk = yield* first.kill
      const expected = [...stored, "Breaks: failed", "Ends: done", "Asks: failed"]
      expect(brief(InboxFile.listed(left, 0))).toEqual(expected)

      const { length } = yield* backend.calls
      const host = yield* startHost({ file, disk })
      yield* pass("2 hours")
      expect(brief(yield* host.list)).toEqual(expected)
      expect((yield* host.list).at(-1)).toMatchObject({ reason: expect.stringContaining("cut off"), waitingFor: [] })
      expect(yield* host.inbox.storedWork).toEqual([ids.command, ids.goal, ids.loop, ids.queued])
      expect(yield* backend.calls).toHaveLength(length)

      const loop = yield* host.attach(ids.loop)
      expect(yield* host.inbox.storedWork).not.toContain(ids.loop)
      yield* Effect.all([settle, loop.stop("cancel"), loop.leave])
      expect(brief(yield* host.list)).toContain("Check: cancelled")
    },
  )

  scenario("interrupted work calls once, unless a client has come back to it", function* () {
    const file = yield* temporaryFile
    const first = yield* startHost({ file })
    const ids = yield* populate(first)
    yield* written(file, yield* first.list)
    const second = yield* startHost({ file, disk: yield* first.kill })
    const loop = yield* second.attach(ids.loop)
    yield* pass("5 seconds")
    expect(second.notices.map(({ title, event }) => `${title}: ${event}`).toSorted()).toEqual([
      "/migrate now: paused",
      "Asks: failed",
      "Pass: paused",
      "Runs: paused",
    ])

    yield* loop.stop("cancel")
    yield* written(file, yield* second.list)
    const third = yield* startHost({ file, disk: yield* second.kill })
    yield* pass("1 minute")
    expect(third.notices).toEqual([])
  })

  const damages: Record<string, (file: string) => void> = {
    removed: (file) => rmSync(file),
    "full of zeros": (file) => writeFileSync(file, Buffer.alloc(4096)),
    "from a newer release": (file) => writeFileSync(file, '{"version":2}\n'),
  }
  for (const [name, damage] of Object.entries(damages)) {
    scenario(`no stored work is lost if the file is ${name}`, function* () {
      const file = yield* temporaryFile
      const first = yield* startHost({ file })
      yield* populate(first)
      const disk = yield* first.kill
      damage(file)
      const host = yield* startHost({ file, disk })
      expect(brief(yield* host.list).toSorted()).toEqual([...stored, "Asks: failed"].toSorted())
      yield* written(file, yield* host.list)
    })
  }

  scenario("a turn whose end the file has lost in a power cut has the journal's outcome", function* () {
    const [file, gate] = [yield* temporaryFile, ScriptedBackend.gate()]
    const first = yield* startHost({ file })
    yield* (yield* Backend).reply([gate.wait, "Done."])
    const session = yield* first.open(Presence.absent)
    yield* Effect.andThen(session.remark("The journal keeps this."), session.type("Work"))
    yield* written(file, yield* first.list)
    const flushed = readFileSync(file)
    const disk = yield* Effect.andThen(Effect.andThen(gate.open, settle), first.kill)
    writeFileSync(file, flushed)
    expect(brief(yield* (yield* startHost({ file, disk })).list)).toEqual(["Work: done"])
  })
})

describe("the file", () => {
  scenario("of version 1 is read, also with a damaged line and a torn end", function* () {
    const file = yield* temporaryFile
    copyFixture("inbox-version-1.jsonl", file)
    expect((yield* Effect.promise(() => InboxFile.read(file))).problem).toBeUndefined()
    appendFileSync(file, '{"entry":{"sessionId":"ses_b","state":7}}\nnull\n{"entry":{"sessi')
    expect((yield* Effect.promise(() => InboxFile.read(file))).problem).toMatch(/is damaged/)
    expect(yield* (yield* startHost({ file })).list).toMatchObject([
      {
        sessionId: "ses_a",
        outcome: "budget",
        reason: "The session's budget is used up.",
        agent: "codex-acp",
        cost: 2.01,
      },
      { sessionId: "ses_b", outcome: "failed", tokens: 1200 },
    ])
  })

  scenario("stays small and private, and comes back after it is removed or could not be written", function* () {
    const file = yield* temporaryFile
    writeFileSync(dirname(file), "A file in the place of the directory.")
    const host = yield* startHost({ file })
    const session = yield* host.open()
    const turn = Effect.all([
      session.prompt({ content: "Again" }),
      pass(1),
      Effect.flatMap(host.list, (list) => written(file, list)),
    ])
    yield* session.type("Again")
    rmSync(dirname(file))
    mkdirSync(dirname(file))
    yield* Effect.replicateEffect(turn, 260)
    expect(readFileSync(file, "utf8").split("\n").length).toBeLessThan(210)
    rmSync(file)
    yield* turn
    expect(statSync(file).mode & 0o777).toBe(0o600)
  })
})

it.each([
  ["opencode", "opencode"],
  [["/usr/bin/gemini", "--acp", "--key", "secret"], "gemini"],
  [["npx", "-y", "@zed-industries/codex-acp@0.9", "secret"], "codex-acp"],
  [["env", "KEY=secret", "node", "/opt/my agent/main.js", "secret"], "main"],
  [["node", "/zed/node_modules/@acp/codex-acp/dist/index.js"], "codex-acp"],
  [["npx", "--token", "secret", "agent"], "npx"],
  [["npx", "https://me:secret@example.test/a.tgz"], "npx"],
  [["env", "KEY=secret"], "env"],
  [["sh", "-c", "KEY=secret agent"], "sh"],
])("names the agent %j", (agent, name) => expect(nameOfAgent(agent)).toBe(name))

it("resolves the start of an id, and says what to do otherwise", () => {
  const resolve = (typed: string) => InboxText.resolveId(typed, ["ses_1", "ses_1~2", "ses_Ab", "ses_Ac"])
  expect([" ses_1\r\n", "ses_1~", "SES_AB"].map(resolve)).toMatchObject(
    ["ses_1", "ses_1~2", "ses_Ab"].map((sessionId) => ({ sessionId })),
  )
  expect(resolve("ab")).toEqual({ _tag: "Found", sessionId: "ses_Ab" })
  expect(resolve("ses_A")).toEqual({ _tag: "Ambiguous", message: expect.stringContaining("ses_Ab, ses_Ac") })
  expect(["", "x"].map(resolve)).toMatchObject([{ _tag: "Unknown" }, { _tag: "Unknown" }])
})
