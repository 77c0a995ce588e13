/** Permission requests, questions, and the tool calls that make them. */
import assert from "node:assert/strict"
import { type Check, check, only, outline, refusal, say } from "./probe.ts"

const declined = { _tag: "Interrupted", reason: "declined" }

const kinds = [
  {
    what: "a permission request",
    reply: { _tag: "Permission" },
    asked: "PermissionAsked",
    wrong: { _tag: "Reply", values: {} },
    needs: "permissions",
  },
  {
    what: "a question",
    reply: { _tag: "Question" },
    asked: "QuestionAsked",
    wrong: { _tag: "Permission", decision: "once" },
    needs: "questions",
  },
] as const

export const requestChecks: ReadonlyArray<Check> = [
  check(
    "a permission request waits in the snapshot, and a grant lets the tool run",
    function* ({ backend, start }) {
      const session = yield* start({ _tag: "Permission" }, say("done"))
      yield* session.send("apple")
      const { requestId, callId } = yield* session.seen("PermissionAsked")
      assert.equal(callId, (yield* session.seen("ToolStarted")).callId)
      const open = only((yield* session.snapshot(Infinity)).events, "PermissionAsked")
      assert.deepEqual(
        open.map((event) => event.requestId),
        [requestId],
      )
      yield* backend.answer(session.id, requestId, { _tag: "Permission", decision: "once" })
      yield* session.rest
      yield* backend.answer(session.id, requestId, { _tag: "Permission", decision: "reject" })
      assert.equal((yield* session.seen("RequestSettled")).requestId, requestId)
      for (const events of [yield* session.live, (yield* session.snapshot()).events]) {
        const calls = only(events, "ToolStarted", "ToolCalled", "ToolEnded").map((event) => [event._tag, event.callId])
        assert.deepEqual(calls, [
          ["ToolStarted", callId],
          ["ToolCalled", callId],
          ["ToolEnded", callId],
        ])
        assert.equal(only(events, "ToolEnded")[0]?.error, undefined)
        assert.deepEqual(outline(events).slice(-2), ["said done", "Completed"])
      }
      assert.deepEqual(only((yield* session.snapshot()).events, "PermissionAsked"), [])
    },
    "permissions",
  ),

  check(
    "a rejection ends the cycle as declined",
    function* ({ backend, start }) {
      const session = yield* start({ _tag: "Permission" })
      yield* session.send("apple")
      const { requestId } = yield* session.seen("PermissionAsked")
      yield* backend.answer(session.id, requestId, { _tag: "Permission", decision: "reject" })
      yield* session.rest
      assert.deepEqual((yield* session.seen("CycleEnded")).outcome, declined)
      assert.equal((yield* session.requests).length, 1)
    },
    "permissions",
  ),

  check(
    "an input that waits behind a rejection is still read",
    function* ({ backend, start }) {
      const session = yield* start({ _tag: "Permission" }, say("two"))
      yield* session.send("apple")
      const { requestId } = yield* session.seen("PermissionAsked")
      yield* session.send("banana")
      yield* backend.answer(session.id, requestId, { _tag: "Permission", decision: "reject" })
      yield* session.seen("InputDelivered", 2)
      yield* session.rest
      assert.deepEqual(outline(yield* session.live).slice(-5), [
        "Interrupted",
        "start",
        "delivered",
        "said two",
        "Completed",
      ])
    },
    "permissions",
  ),

  check(
    "an interrupt closes an open request and its tool call",
    function* ({ backend, start }) {
      const session = yield* start({ _tag: "Permission" })
      yield* session.send("apple")
      const { requestId } = yield* session.seen("PermissionAsked")
      yield* backend.interrupt(session.id, { background: false })
      yield* session.rest
      assert.ok(only(yield* session.live, "ToolEnded")[0]?.error)
      assert.deepEqual(only((yield* session.snapshot()).events, "PermissionAsked"), [])
      yield* backend.answer(session.id, requestId, { _tag: "Permission", decision: "once" })
    },
    "permissions",
  ),

  check(
    "the answer to a question reaches the model",
    function* ({ backend, start }) {
      const session = yield* start({ _tag: "Question" }, say("done"))
      yield* session.send("apple")
      const { requestId, fields } = yield* session.seen("QuestionAsked")
      assert.equal(only((yield* session.snapshot(Infinity)).events, "QuestionAsked")[0]?.requestId, requestId)
      const values = Object.fromEntries(fields.map((field) => [field.key, "yes"]))
      yield* backend.answer(session.id, requestId, { _tag: "Reply", values })
      yield* session.rest
      yield* backend.answer(session.id, requestId, { _tag: "Dismiss" })
      assert.match(JSON.stringify((yield* session.seen("ToolEnded")).content), /yes/)
      assert.deepEqual(outline(yield* session.live).slice(-2), ["said done", "Completed"])
    },
    "questions",
  ),

  ...kinds.flatMap(({ what, reply, asked, wrong, needs }) => [
    check(
      `dismissing ${what} declines, unless there is a message for the model`,
      function* ({ backend, start }) {
        const session = yield* start(reply, reply)
        yield* session.send("apple")
        const first = yield* session.seen(asked)
        yield* backend.answer(session.id, first.requestId, { _tag: "Dismiss", message: "Ask about walnuts & #é" })
        const second = yield* session.seen(asked, 2)
        assert.match((yield* session.requests)[1] ?? "", /Ask about walnuts & #é/)
        yield* backend.answer(session.id, second.requestId, { _tag: "Dismiss" })
        assert.deepEqual((yield* session.seen("CycleEnded")).outcome, declined)
      },
      needs,
    ),

    check(
      `the wrong kind of answer to ${what} is invalid, and leaves it open`,
      function* ({ backend, start }) {
        const session = yield* start(reply)
        yield* session.send("apple")
        const { requestId } = yield* session.seen(asked)
        assert.equal(yield* refusal(backend.answer(session.id, requestId, wrong)), "invalid")
        assert.equal(only((yield* session.snapshot(Infinity)).events, asked)[0]?.requestId, requestId)
        yield* backend.interrupt(session.id, { background: false })
      },
      needs,
    ),
  ]),
]
