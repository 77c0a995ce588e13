/** The checks of `BackendHistory`. */
import assert from "node:assert/strict"
import { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import { gate } from "../../ScriptedBackend.ts"
import { type Check, check, only, outline, type Probe, refusal, say, service, type Subject } from "./probe.ts"

const turnsOf = (session: Subject): Effect.Effect<ReadonlyArray<string | undefined>, Backend.BackendError> =>
  Effect.map(session.snapshot(), ({ events }) =>
    only(events, "InputAdmitted").flatMap((event) => (event.origin === "user" ? [event.turnId] : [])),
  )

const twoTurns = Effect.fnUntraced(function* ({ start }: Probe) {
  const history = yield* service(Backend.BackendHistory)
  const session = yield* start(say("one"), say("two"), say("three"))
  yield* session.turn("apple")
  return { history, session, before: yield* session.turn("banana") }
})

const remove = (
  history: Backend.BackendHistory["Service"],
  sessionId: string,
  before: string,
  options: { readonly redoable: boolean },
): Effect.Effect<void, Backend.BackendError> =>
  Effect.andThen(history.stage(sessionId, { before, files: false }), history.commit(sessionId, options))

export const historyChecks: ReadonlyArray<Check> = [
  check(
    "with a redo, a redoable commit hides its turns from snapshots and forks, and can be taken back until the next input",
    function* (probe) {
      const { history, session, before } = yield* twoTurns(probe)
      const { redo } = history
      if (!redo) return
      const takeBack = remove(history, session.id, before, { redoable: true })
      yield* takeBack
      yield* history.clear(session.id)
      assert.deepEqual([yield* turnsOf(session), (yield* session.snapshot()).staged], [["apple"], false])
      assert.deepEqual(yield* turnsOf(probe.follow(yield* history.fork(session.id, {}), session.marker)), ["apple"])
      assert.equal((yield* redo(session.id))?._tag, "Done")
      assert.deepEqual(yield* turnsOf(session), ["apple", "banana"])
      yield* takeBack
      yield* session.turn("cherry")
      assert.equal(yield* redo(session.id), undefined)
      assert.deepEqual(yield* turnsOf(session), ["apple", "cherry"])
    },
    "history",
  ),

  check(
    "with a redo, a cleared stage leaves an earlier undo redoable, and a final commit does not",
    function* (probe) {
      const { history, session, before } = yield* twoTurns(probe)
      const { redo } = history
      if (!redo) return
      const last = yield* session.turn("cherry")
      yield* remove(history, session.id, last, { redoable: true })
      yield* history.stage(session.id, { before, files: false })
      yield* history.clear(session.id)
      assert.equal((yield* redo(session.id))?._tag, "Done")
      assert.deepEqual(yield* turnsOf(session), ["apple", "banana", "cherry"])
      yield* remove(history, session.id, last, { redoable: true })
      yield* remove(history, session.id, before, { redoable: false })
      assert.equal(yield* redo(session.id), undefined)
      assert.deepEqual(yield* turnsOf(session), ["apple"])
    },
    "history",
  ),

  check(
    "a fork keeps turn ids and input marks, and can be forked by its own ids",
    function* (probe) {
      const { history, session } = yield* twoTurns(probe)
      const fork = probe.follow(yield* history.fork(session.id, {}), session.marker)
      const [source, copy] = [yield* session.snapshot(), yield* fork.snapshot()]
      assert.notEqual(fork.id, session.id)
      assert.equal(fork.info.directory, session.info.directory)
      assert.equal(copy.running, false)
      assert.ok(copy.events.every((event) => event.sessionId === fork.id))
      assert.deepEqual(outline(copy.events), outline(source.events))
      const inputs = only(copy.events, "InputAdmitted")
      assert.deepEqual(
        inputs.map((input) => input.at),
        only(source.events, "InputAdmitted").map((input) => input.at),
      )
      const second = probe.follow(yield* history.fork(fork.id, { before: inputs[1]?.inputId }), session.marker)
      assert.deepEqual(yield* turnsOf(second), ["apple"])
    },
    "history",
  ),

  check(
    "a fork before an input goes on without it, and leaves the source alone",
    function* (probe) {
      const { history, session, before } = yield* twoTurns(probe)
      const fork = probe.follow(yield* history.fork(session.id, { before }), session.marker)
      yield* fork.turn("cherry")
      const sent = (yield* session.requests)[2] ?? ""
      assert.match(sent, /apple.*cherry/s)
      assert.doesNotMatch(sent, /banana/)
      assert.deepEqual(yield* turnsOf(fork), ["apple", "cherry"])
      assert.deepEqual(yield* turnsOf(session), ["apple", "banana"])
    },
    "history",
  ),

  check(
    "a fork of an empty session is empty, and takes a turn",
    function* ({ follow, start }) {
      const history = yield* service(Backend.BackendHistory)
      const session = yield* start(say("one"))
      const fork = follow(yield* history.fork(session.id, {}), session.marker)
      assert.equal(fork.info.directory, session.info.directory)
      yield* fork.turn("apple")
      assert.deepEqual([yield* turnsOf(session), yield* turnsOf(fork)], [[], ["apple"]])
    },
    "history",
  ),

  check(
    "a cut before an unknown input is not found",
    function* (probe) {
      const { history, session } = yield* twoTurns(probe)
      const before = probe.backend.inputId(session.id, "unknown")
      assert.equal(yield* refusal(history.fork(session.id, { before })), "not-found")
      assert.equal(yield* refusal(history.stage(session.id, { before, files: false })), "not-found")
    },
    "history",
  ),

  check(
    "a commit removes what was staged, and does not lower the start mark",
    function* (probe) {
      const { history, session, before } = yield* twoTurns(probe)
      const { started } = yield* session.snapshot()
      yield* history.stage(session.id, { before, files: false })
      assert.equal((yield* session.snapshot()).staged, true)
      yield* history.commit(session.id, { redoable: false })
      const after = yield* session.snapshot()
      assert.deepEqual([after.staged, after.started], [false, started])
      assert.deepEqual(yield* turnsOf(session), ["apple"])
      yield* session.turn("banana")
      assert.deepEqual(yield* turnsOf(session), ["apple", "banana"])
    },
    "history",
  ),

  check(
    "a clear undoes the stage, and calls no model",
    function* (probe) {
      const { history, session, before } = yield* twoTurns(probe)
      yield* history.stage(session.id, { before, files: false })
      yield* history.clear(session.id)
      const { staged, running } = yield* session.snapshot()
      assert.deepEqual([staged, running], [false, false])
      yield* history.clear(session.id)
      assert.equal((yield* session.requests).length, 2)
      yield* session.turn("cherry")
      assert.deepEqual(yield* turnsOf(session), ["apple", "banana", "cherry"])
    },
    "history",
  ),

  check(
    "the next input commits a staged rollback",
    function* (probe) {
      const { history, session, before } = yield* twoTurns(probe)
      yield* history.stage(session.id, { before, files: false })
      yield* session.turn("cherry")
      assert.deepEqual(yield* turnsOf(session), ["apple", "cherry"])
      assert.doesNotMatch((yield* session.requests)[2] ?? "", /banana/)
      assert.equal((yield* session.snapshot()).staged, false)
    },
    "history",
  ),

  check(
    "a running session says so, cannot be staged, and has nothing to clear",
    function* ({ start }) {
      const history = yield* service(Backend.BackendHistory)
      const held = gate()
      const session = yield* start(say("one", held.wait))
      const before = yield* session.send("apple")
      yield* session.seen("TextStarted")
      assert.deepEqual(yield* history.activity(session.id), { running: true, background: false })
      assert.equal(yield* refusal(history.stage(session.id, { before, files: false })), "busy")
      yield* history.clear(session.id)
      yield* held.open
      yield* session.rest
      assert.deepEqual(yield* history.activity(session.id), { running: false, background: false })
    },
    "history",
  ),
]
