import { Backend, History } from "@acp-lifetime/core"
import type { ScriptedBackend, TestClient } from "@acp-lifetime/testing"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { cancelled, connect, endTurn, open, scenario, type Setup, timeline } from "./host.ts"

const capabilities = { session: { cursors: {} } }
const setup: Setup = { otherwise: ({ inputs }) => `re ${inputs.join()}` }
const test: typeof scenario = (name, body) => scenario(name, body, setup)

/** A session with the turns A, B and C. */
const three = Effect.fnUntraced(function* (options: TestClient.Options = { capabilities }) {
  const host = yield* open(options)
  const { backend, client, id } = host
  for (const name of ["A", "B", "C"]) yield* client.prompt(id, name)
  const [b, c] = client.updates(id, "cursor_update").map(({ cursorId }) => cursorId)
  return {
    ...host,
    cursors: { b, c },
    fork: (params?: object) =>
      client.request<Acp.ForkSessionResponse>("session/fork", { sessionId: id, cwd: "/project", ...params }),
    rewind: (cursorId: unknown) => client.request("_session/rewind", { sessionId: id, cursorId }),
    /** The reply to a prompt. */
    reply: Effect.fnUntraced(function* (line: string) {
      const before = client.text(id).length
      expect(yield* client.prompt(id, line)).toEqual(endTurn)
      return client.text(id).slice(before)
    }),
    /** The user's messages that the model is sent with a further prompt. */
    known: Effect.fnUntraced(function* (sessionId = id) {
      yield* client.prompt(sessionId, "?")
      const { history } = (yield* backend.requests).at(-1)!
      const inputs = history.flatMap((message) => (message._tag === "Input" ? message.content : []))
      return inputs.map((content) => (content._tag === "Text" ? content.text : "")).join("")
    }),
  }
})

describe("cursors", () => {
  test("are advertised, and sent only to a client that opts in", function* () {
    const { client, id } = yield* three({})
    expect(client.initialized.agentCapabilities?.sessionCapabilities?.fork).toEqual({})
    expect(client.initialized._meta).toMatchObject({
      jetbrains: { air: { version: 1, capabilities: ["sessionRewind"] } },
    })
    expect(client.updates(id, "cursor_update")).toEqual([])
  })

  test("come live before each later turn, anchored after what the client holds", function* () {
    const { client, id } = yield* three()
    expect(timeline(client).join()).toBe("re A,end_turn,cursor_update,re B,end_turn,cursor_update,re C,end_turn")
    expect(client.updates(id, "cursor_update")[0]).toMatchObject({
      capabilities: { fork: {}, rewind: {} },
      anchor: {
        type: "agent_message",
        messageId: client.updates(id, "agent_message_chunk")[0]?.messageId,
        position: "after",
      },
    })
  })

  test("are the same on another connection, anchored before each user message, and work at once", function* () {
    const { client, cursors, id } = yield* three()
    yield* client.disconnect
    const next = yield* connect({ capabilities })
    yield* next.loadSession(id)
    const loaded = next.updates(id, "cursor_update")
    expect(loaded.map(({ cursorId }) => cursorId).slice(1)).toEqual([cursors.b, cursors.c])
    expect(loaded.map(({ anchor }) => anchor)).toEqual(
      next
        .updates(id, "user_message_chunk")
        .map(({ messageId }) => ({ type: "user_message", messageId, position: "before" })),
    )
    expect(yield* next.request("_session/rewind", { sessionId: id, cursorId: cursors.c })).toEqual({ rewound: true })
  })

  test("give one to a command with its cycles and steers, and none to a wake", function* () {
    const { backend, client, id, known, reply, steer } = yield* three({ capabilities, background: true })
    const call = yield* client.submit(id, "/loop 2")
    yield* client.settle
    yield* steer("aside")
    yield* client.settle
    yield* TestClock.adjust("10 minutes")
    yield* call.response
    yield* backend.wake(id, "report")
    yield* client.waitForText(id, "re report")
    yield* client.settle
    expect(client.updates(id, "cursor_update")).toHaveLength(3)
    yield* reply("/undo")
    expect(yield* known()).toBe("ABC?")
  })
})

describe("session/fork", () => {
  test("keeps what precedes the cursor, and leaves the source as it is", function* () {
    const { cursors, fork, known } = yield* three()
    const { sessionId } = yield* fork({ cursorId: cursors.b })
    expect([yield* known(sessionId), yield* known()]).toEqual(["A?", "ABC?"])
  })

  test("copies everything without a cursor, into the directory that it is given", function* () {
    const { client, fork, known } = yield* three()
    const { sessionId } = yield* fork({ cwd: "/other/", cursorId: null })
    expect(yield* known(sessionId)).toBe("ABC?")
    expect(yield* client.request("session/list", { cwd: "/other" })).toMatchObject({ sessions: [{ sessionId }] })
  })

  test("never forks the whole session in place of a cut that it cannot find", function* () {
    const { calls, fork } = yield* three()
    const air = { jetbrains: { air: { fork: { version: 1, messageId: "m" } } } }
    for (const params of [{ cursorId: "nowhere" }, { cursorId: "" }, { cursorId: 7 }, { _meta: air }]) {
      expect([params, (yield* Effect.flip(fork(params))).code]).toEqual([params, -32602])
    }
    expect(yield* calls("fork")).toEqual([])
  })

  test("is refused while a turn runs", function* () {
    const { busy, fork } = yield* three()
    const call = yield* busy()
    expect(yield* Effect.flip(fork())).toMatchObject({ code: -32603, data: { reason: "turn" } })
    yield* call.finish
  })
})

describe("_session/rewind", () => {
  test("cuts at the cursor, takes back the later ones, and a load shows the same", function* () {
    const { client, cursors, id, known, rewind } = yield* three()
    expect(yield* rewind(cursors.b)).toEqual({ rewound: true })
    expect(client.updates(id, "cursor_update").slice(2)).toMatchObject([
      { cursorId: cursors.c, capabilities: null },
      { cursorId: cursors.b, capabilities: null },
    ])
    expect(yield* Effect.flip(rewind(cursors.c))).toMatchObject({ code: -32602, data: { reason: "unknown-turn" } })
    expect(yield* known()).toBe("A?")
    const before = timeline(client).length
    yield* client.loadSession(id)
    const loaded = timeline(client).slice(before)
    expect(loaded.filter((entry) => entry !== "cursor_update")).toEqual(["> A", "re A", "> ?", "re ?"])
  })

  test("works on a session that is not open", function* () {
    const { client, cursors, id, known, rewind } = yield* three()
    yield* client.request("session/close", { sessionId: id })
    expect(yield* rewind(cursors.c)).toEqual({ rewound: true })
    yield* client.loadSession(id)
    expect(yield* known()).toBe("AB?")
  })

  test("says why it did not", function* () {
    const { backend, client, cursors, id, known, rewind } = yield* three()
    const refused = (reason: string) => ({ rewound: false, reason })
    const call = yield* client.submit(id, "/loop")
    yield* client.settle
    expect(yield* rewind(cursors.b)).toEqual(refused("busy"))
    yield* Effect.andThen(call.cancel, call.response)
    yield* backend.fail("commit")
    expect(yield* rewind(cursors.b)).toEqual(refused("providerRefused"))
    expect(yield* known()).toBe("ABCround 1?")
    yield* backend.background(id)
    expect(yield* rewind(cursors.b)).toEqual(refused("backgroundWork"))
  })

  test("is an error if the backend may have cut, or the parameters are wrong", function* () {
    const { backend, client, cursors, rewind } = yield* three()
    yield* backend.fail("commit", { reason: "uncertain" })
    expect(yield* Effect.flip(rewind(cursors.c))).toMatchObject({ code: -32603, data: { reason: "uncertain" } })
    expect((yield* Effect.flip(rewind(undefined))).code).toBe(-32602)
    const unknown = client.request("_session/rewind", { sessionId: "nobody", cursorId: cursors.b })
    expect((yield* Effect.flip(unknown)).code).toBe(-32002)
  })

  test("makes a prompt wait for the cut, and anchors its cursor in what was kept", function* () {
    const { backend, client, cursors, id, known } = yield* three()
    const commit = yield* backend.hold("commit")
    yield* client.start("_session/rewind", { sessionId: id, cursorId: cursors.b })
    const call = yield* client.submit(id, "D")
    yield* client.settle
    yield* commit.open
    yield* call.response
    const [first, , ...later] = client.updates(id, "cursor_update")
    expect(later).toMatchObject([{ capabilities: null }, { capabilities: null }, { anchor: first?.anchor }])
    expect(yield* known()).toBe("AD?")
  })
})

describe("/undo", () => {
  test("takes back the last turn, says which, and is no turn itself", function* () {
    const { calls, known, reply } = yield* three()
    expect(yield* reply("/undo")).toMatch(/^Undid the last turn:\n\n- C\n\n.*Files were not changed/)
    expect(yield* reply("/undo")).toContain("- B")
    expect([yield* calls("admit"), yield* known()]).toEqual([["admit", "admit", "admit"], "A?"])
  })

  for (const line of ["/undo 2", "  /undo \t 2 \r\n", "/undo\r\n02", "/undo\u00a02", "/undo ２", "/Undo 2"]) {
    test(`takes back two for ${JSON.stringify(line)}`, function* () {
      const { known, reply } = yield* three()
      expect(yield* reply(line)).toContain("Undid the last 2 turns:\n\n- B\n- C")
      expect(yield* known()).toBe("A?")
    })
  }

  test("undoes nothing for anything but a count that the session has", function* () {
    const { known, reply } = yield* three()
    for (const text of ["0", "-1", "1.5", "two", "1 2", "1e0", "0x1", "2 please"]) {
      expect(yield* reply(`/undo ${text}`)).toContain("`/undo` takes a number of turns")
    }
    for (const text of ["4", "9".repeat(400)]) {
      expect(yield* reply(`/undo ${text}`)).toMatch(/^Could not undo\. The session has 3 turns/)
    }
    expect(yield* known()).toBe("ABC?")
  })

  test("can empty a session, and says so when there is nothing left", function* () {
    const { known, reply } = yield* three()
    yield* reply("/undo 3")
    expect(yield* reply("/undo")).toMatch(/^Could not undo\. The session has 0 turns/)
    expect(yield* known()).toBe("?")
  })

  test("quotes a long message in part, and whole characters only", function* () {
    const { reply } = yield* three()
    yield* reply(`a\r\nb${"😀".repeat(100)}`)
    expect(yield* reply("/undo")).toContain(`- a b${"😀".repeat(57)}…\n`)
  })

  test("says why it could not, while a turn runs or when the backend fails", function* () {
    const { backend, busy, known, reply } = yield* three()
    const call = yield* busy("D")
    expect(yield* reply("/undo")).toMatch(/^Could not undo\. A turn is still running/)
    yield* Effect.andThen(call.finish, call.response)
    yield* backend.fail("stage", { message: "Disk full" })
    expect(yield* reply("/undo")).toBe("Could not undo. Disk full\n\n")
    expect(yield* known()).toBe("ABCD?")
  })

  test("is seen through a Cancel, and still says what it did", function* () {
    const { backend, client, id, known } = yield* three()
    const commit = yield* backend.hold("commit")
    const call = yield* client.submit(id, "/undo")
    yield* commit.reached
    yield* client.cancel(id)
    yield* commit.open
    expect([yield* call.response, client.text(id)]).toEqual([cancelled, expect.stringContaining("Undid")])
    expect(yield* known()).toBe("AB?")
  })

  for (const stop of ["cancel", "request-cancel"]) {
    test(`is answered by the deadline of a ${stop} if the cut hangs`, function* () {
      const { backend, client, id } = yield* three({ background: true })
      const commit = yield* backend.hold("commit")
      const call = yield* client.submit(id, "/undo")
      yield* commit.reached
      yield* stop === "cancel" ? client.cancel(id) : call.cancel
      yield* TestClock.adjust("5 seconds")
      expect(yield* call.response).toEqual(cancelled)
      yield* commit.open
      yield* client.waitForText(id, "Undid")
    })
  }

  test("is answered before a prompt that waited for it shows anything", function* () {
    const { backend, client, id } = yield* three({})
    const commit = yield* backend.hold("commit")
    yield* client.submit(id, "/undo")
    const call = yield* client.submit(id, "D")
    yield* commit.open
    yield* call.response
    expect(timeline(client).slice(-4)).toEqual([expect.stringContaining("Undid"), "end_turn", "re D", "end_turn"])
  })
})

describe("/redo", () => {
  test("takes back one undo at a time, with its cursors", function* () {
    const { client, id, known, reply } = yield* three()
    const cursors = () =>
      client.updates(id, "cursor_update").map(({ cursorId, capabilities }) => [cursorId, !!capabilities])
    const [b, c] = cursors().map(([cursorId]) => cursorId)
    yield* reply("/undo")
    yield* reply("/undo")
    expect(yield* reply("/redo")).toMatch(/^Put back one turn:\n\n- B\n/)
    expect(yield* reply("/redo")).toContain("- C")
    expect(yield* reply("/redo")).toContain("nothing to redo")
    expect(cursors().slice(2)).toEqual([
      [c, false],
      [b, false],
      [b, true],
      [c, true],
    ])
    expect(yield* known()).toBe("ABC?")
  })

  test("has nothing to take back after a prompt or a rewind", function* () {
    const { client, id, known, reply } = yield* three()
    const [cursor] = client.updates(id, "cursor_update")
    yield* reply("/undo")
    yield* reply("D")
    expect(yield* reply("/redo")).toContain("nothing to redo")
    yield* reply("/undo")
    yield* client.request("_session/rewind", { sessionId: id, cursorId: cursor?.cursorId })
    expect(yield* reply("/redo")).toContain("nothing to redo")
    expect(yield* known()).toBe("A?")
  })

  test("says why it could not", function* () {
    const { backend, known, reply } = yield* three()
    yield* reply("/undo")
    expect(yield* reply("/redo 2")).toContain("takes no arguments")
    yield* backend.fail("redo", { message: "Disk full" })
    expect(yield* reply("/redo")).toBe("Could not redo. Disk full\n\n")
    expect(yield* known()).toBe("AB?")
  })
})

for (const line of ["/undo --files 2", "/undo 2\t--FILES\r\n", "/undo 2 —files"]) {
  test(`${JSON.stringify(line)} says that a backend without copies cannot restore files`, function* () {
    const { known, reply } = yield* three()
    expect(yield* reply(line)).toContain("Files could not be restored. This agent keeps no copies")
    expect(yield* known()).toBe("A?")
  })
}

test("/undo goes through a host's own History.undo", function* () {
  const history = yield* History.History
  const undo = () => Effect.fail(new Backend.BackendError({ reason: "invalid", message: "Not here." }))
  const { reply } = yield* Effect.provideService(three(), History.History, { ...history, undo })
  expect(yield* reply("/undo")).toBe("Could not undo. Not here.\n\n")
})

describe("/fork", () => {
  test("names the new session, which loads with the whole history", function* () {
    const { client, known, reply } = yield* three()
    const [, forked = ""] = /^Forked into the session `(.+?)`/.exec(yield* reply("/fork ")) ?? []
    yield* client.loadSession(forked)
    expect(yield* known(forked)).toBe("ABC?")
  })

  test("says why it could not", function* () {
    const { busy, calls, reply } = yield* three()
    expect(yield* reply("/fork here")).toContain("takes no arguments")
    const call = yield* busy()
    expect(yield* reply("/fork")).toMatch(/^Could not fork\. A turn is still running/)
    expect(yield* calls("fork")).toEqual([])
    yield* call.finish
  })
})

const own: ScriptedBackend.RemoteCommand = { name: "undo", description: "Mine", execute: (run) => run.cycle("mine") }

scenario(
  "a user's own command wins over the built-in of that name, in the backend or in the host",
  function* () {
    const { calls, client, commands, id, reply } = yield* three()
    const listed = () =>
      client
        .updates(id, "available_commands_update")
        .at(-1)
        ?.availableCommands.filter(({ name }) => name !== "loop")
    expect(listed()).toMatchObject([{ name: "undo", description: "Mine" }, { name: "redo" }, { name: "fork" }])
    expect(yield* reply("/undo")).toBe("re mine")

    yield* commands.register({ name: "fork", description: "Ours", execute: () => Effect.void })
    expect(yield* reply("/fork")).toBe("")
    expect(listed()).toMatchObject([{ description: "Mine" }, { name: "fork", description: "Ours" }, { name: "redo" }])
    expect(yield* calls("stage", "fork")).toEqual([])
  },
  { ...setup, commands: [own] },
)
