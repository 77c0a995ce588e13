/**
 * What version 1 stores in OpenCode must open in every later release, so never change this fixture or these ids. It is a
 * session as the real server returned it, after a prompt with context, a steered command of two cycles, another client's
 * prompt, one more prompt, and a rollback that was staged and left.
 */
import { readFileSync } from "node:fs"
import { Backend, History } from "@acp-lifetime/core"
import { TestClient } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { HttpClient, HttpClientResponse } from "effect/http"
import { bodyOf, isRead, routeOf, stack } from "./recorded/tape.ts"

const { session, messages } = JSON.parse(readFileSync(new URL("fixtures/version-1.json", import.meta.url), "utf8")) as {
  session: { id: string; location: { directory: string }; metadata: { "acp-lifetime": object } }
  messages: Array<object>
}
const { id, location } = session
const turnIds = ["turn-1", "turn-2", "at:1798232544832", "turn-é"]
const inputIds = {
  "turn-1": "msg_f1e380a2c40567b1b8046073ec8686a0",
  "steer-1": "msg_7bf9aca424642b40e6cdbe9cf2f1d0fa",
  "turn-é": "msg_5e73423e60bfe726a0a33c4bed4776f8",
}

/** A server that holds the fixture and nothing else, and notes the bodies of writes. */
function serving(metadata: object = session.metadata, stored = messages) {
  const written: Array<unknown> = []
  const model = { id: "m", providerID: "fake", name: "m", variants: [], limit: { context: 1 } }
  const data: Record<string, unknown> = {
    [id]: { ...session, metadata },
    message: stored,
    active: {},
    model: [model],
    default: model,
    agent: [{ id: "build", name: "Build", mode: "primary", hidden: false }],
  }
  const connected = new TextEncoder().encode('data: {"type":"server.connected"}\n\n')
  const client = HttpClient.make((request, url) =>
    Effect.sync(() => {
      const name = url.pathname.split("/").at(-1) ?? ""
      if (!isRead(routeOf(request, url))) written.push(bodyOf(request))
      const response =
        name === "event"
          ? new Response(new ReadableStream({ start: (stream) => stream.enqueue(connected) }))
          : Response.json({ data: data[name] ?? [], cursor: {}, output: { running: false, finished: false } })
      return HttpClientResponse.fromWeb(request, response)
    }),
  )
  return { written, provide: Effect.provide(stack({ url: "http://127.0.0.1" }, client)) }
}

describe("a session stored by version 1", () => {
  it.effect("has the same turns, which begin at the same messages", () =>
    Effect.gen(function* () {
      const turns = yield* History.History.use((history) => history.turns(id))
      expect(turns.map(({ turnId }) => turnId)).toEqual(turnIds)
      expect(turns.map(({ inputId }) => inputId)).toEqual([
        `${inputIds["turn-1"]}_context`,
        "msg_2af031011001Ju1LtjnngJadBq",
        "msg_2af0315de001SDsHhrFo1LBPUh",
        inputIds["turn-é"],
      ])
    }).pipe(serving().provide),
  )

  it.effect("has the same cursor ids", () =>
    Effect.gen(function* () {
      const client = yield* TestClient.make({ capabilities: { session: { cursors: {} } } })
      yield* client.loadSession(id, { cwd: location.directory })
      expect(client.updates(id, "cursor_update").map(({ cursorId }) => cursorId)).toEqual(turnIds)
    }).pipe(Effect.scoped, serving().provide),
  )

  it.effect("gives a message that is sent again the same input id", () =>
    Effect.gen(function* () {
      const backend = yield* Backend.Backend
      for (const [messageId, inputId] of Object.entries(inputIds)) expect(backend.inputId(id, messageId)).toBe(inputId)
    }).pipe(serving().provide),
  )

  it.effect("tells a rollback that it staged from one of the user's", () =>
    Effect.gen(function* () {
      const snapshot = Backend.Backend.use((backend) => backend.snapshot(id, { after: Infinity }))
      expect(yield* serving().provide(snapshot)).toMatchObject({ staged: true })
      expect(yield* serving({}).provide(snapshot)).toMatchObject({ staged: false })
    }),
  )
})

it.effect.each([
  ["edit", "edit"],
  ["a later level", "read"],
])("a session whose stored level is %s is held to %s", ([stored, level]) =>
  Effect.gen(function* () {
    const snapshot = yield* (yield* Backend.Backend).snapshot(id, { after: Infinity })
    expect(snapshot.session.allow).toBe(level)
  }).pipe(serving({ "acp-lifetime.allow": stored }).provide),
)

describe("a range with the command as it was typed", () => {
  /** The stored form of a command with two inputs, and of a later one with none. Never change these either. */
  const rounds = { turn: "turn-2", from: 1798232542901, name: "rounds", text: "go", after: 1798232542901 }
  const closed = { ...rounds, to: 1798232544130, inputs: [1798232543304, 1798232544130] }
  const silent = {
    turn: "s",
    from: 1798232545042,
    to: 1798232545042,
    name: "goal",
    text: "",
    after: 1798232545042,
    inputs: [],
  }

  const userMessages = (commands: ReadonlyArray<object>, stored = messages) =>
    Effect.gen(function* () {
      const client = yield* TestClient.make()
      yield* client.loadSession(id, { cwd: location.directory })
      return client.updates(id, "user_message_chunk").map(({ content }) => content.type === "text" && content.text)
    }).pipe(Effect.scoped, serving({ "acp-lifetime": { v: 1, commands } }, stored).provide)

  it.effect("is replayed as typed", () =>
    Effect.gen(function* () {
      expect(yield* userMessages([closed, silent])).toEqual([
        "apple",
        "/rounds go",
        "banana",
        "cherry",
        "/goal",
        "damson",
      ])
    }),
  )

  it.effect("that was never closed takes no prompt from after its server stopped", () =>
    Effect.gen(function* () {
      // The server was killed in the command's second cycle, which so has an unfinished step and no `idle` message.
      const killed = (messages as Array<{ time: { created: number } }>)
        .filter(({ time }) => time.created !== 1798232544377)
        .map((each) => (each.time.created === 1798232544209 ? { ...each, time: { created: each.time.created } } : each))
      expect(yield* userMessages([rounds], killed)).toEqual(["apple", "/rounds go", "banana", "cherry", "damson"])
    }),
  )
})

describe("this release writes", () => {
  it.effect.each([{ v: 2 }, { v: 1, commands: "damaged" }])("nothing over the record %j", (record) =>
    Effect.gen(function* () {
      const { written, provide } = serving({ "acp-lifetime": record })
      const stage = Backend.BackendHistory.use((history) => history.stage(id, { before: "msg_1", files: false }))
      expect((yield* provide(Effect.flip(stage))).message).toContain("newer release")
      expect(written).toEqual([])
    }),
  )

  it.effect("a prompt and its context in the form of version 1", () =>
    Effect.gen(function* () {
      const { written, provide } = serving()
      const content = [{ _tag: "Text", text: "context", audience: "assistant" } as const]
      const inputId = inputIds["turn-1"]
      yield* provide(Backend.Backend.use((backend) => backend.admit({ sessionId: id, inputId, turnId: "t", content })))
      const metadata = { "acp-lifetime": { v: 1, turn: "t" } }
      expect(written).toMatchObject([
        { id: `${inputId}_context`, metadata },
        { id: inputId, metadata },
      ])
    }),
  )

  it.effect("a session's record in the form of version 1, and keeps the keys that it does not know", () =>
    Effect.gen(function* () {
      const record = { v: 1, later: true, commands: [{ turn: "a", from: 1, to: 2, later: true }] }
      const { written, provide } = serving({ plugin: "own", "acp-lifetime": record })
      const command = { name: "say", text: "", attachments: [], turnId: "b" }
      yield* provide(Backend.BackendHistory.use((history) => history.stage(id, { before: "msg_1", files: false })))
      yield* provide(Backend.BackendCommands.use((commands) => commands.run({ id, ...location }, command)))
      const range = { turn: "b", from: 1798232545877, name: "say", text: "", after: expect.any(Number) as number }
      const patch = (change: object) => ({ metadata: { plugin: "own", "acp-lifetime": { ...record, ...change } } })
      expect(written).toContainEqual(patch({ staged: "msg_1" }))
      expect(written).toContainEqual(patch({ commands: [...record.commands, range] }))
    }),
  )
})

it.effect("an undo that version 1 recorded stays out of the history, and is no rollback to clear", () => {
  const record = {
    undone: [{ before: inputIds["turn-é"], filesAt: 1798232545877 }],
    allowed: { session: id, grants: [{ action: "shell", pattern: "rm *" }] },
    hiddenServers: ["ide"],
  }
  return Effect.gen(function* () {
    const turns = yield* (yield* History.History).turns(id)
    expect(turns.map(({ turnId }) => turnId)).toEqual(turnIds.slice(0, -1))
    expect((yield* (yield* Backend.Backend).snapshot(id, { after: Infinity })).staged).toBe(false)
  }).pipe(serving({ "acp-lifetime": { ...session.metadata["acp-lifetime"], staged: undefined, ...record } }).provide)
})
