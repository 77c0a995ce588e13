/** A client learns of a rollback or a redo only from the session's own update, and before the answer to its request. */
import { Sessions } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { open, scenario } from "./host.ts"

/** A session with two turns, whose client is slow to handle the update `heldTag` until `held` is opened. */
const twoTurns = Effect.fnUntraced(function* (heldTag?: string) {
  const sessions = yield* Sessions.Sessions
  const held = ScriptedBackend.gate()
  const attach: typeof sessions.attach = (sessionId, options) =>
    sessions.attach(sessionId, {
      ...options,
      onUpdate: (update) =>
        update._tag === heldTag
          ? Effect.andThen(held.wait, () => options!.onUpdate!(update))
          : options!.onUpdate!(update),
    })
  const host = yield* open({ capabilities: { session: { cursors: {} } } }).pipe(
    Effect.provideService(Sessions.Sessions, { ...sessions, attach }),
  )
  for (const text of ["A", "B"]) yield* host.client.prompt(host.id, text)
  return { ...host, held }
})

type Host = Effect.Success<ReturnType<typeof twoTurns>>

/** Each request, with the update that it causes and what must come before it. */
const requests = {
  "/undo": { tag: "RolledBack", start: ({ client, id }: Host) => client.submit(id, "/undo") },
  "/redo": {
    tag: "Restored",
    prepare: ({ client, id }: Host) => client.prompt(id, "/undo"),
    start: ({ client, id }: Host) => client.submit(id, "/redo"),
  },
  "a rewind": {
    tag: "RolledBack",
    start: ({ client, id }: Host) =>
      client.start("_session/rewind", { sessionId: id, cursorId: client.updates(id, "cursor_update")[0]?.cursorId }),
  },
  "a prompt that the content filter stops": {
    tag: "RolledBack",
    prepare: ({ backend }: Host) => backend.reply(ScriptedBackend.failure("content-filter", "No.")),
    start: ({ client, id }: Host) => client.submit(id, "C"),
  },
}

for (const [name, request] of Object.entries(requests)) {
  describe(name, () => {
    scenario("is answered only after the client has been shown the change, once", function* () {
      const host = yield* twoTurns(request.tag)
      const { client, held } = host
      if ("prepare" in request) yield* request.prepare(host)
      const call = yield* request.start(host)
      yield* held.reached
      yield* client.settle
      const shownBefore = client.frames.length
      yield* held.open
      yield* call.response
      yield* client.settle
      const later = client.frames.slice(shownBefore).flatMap(({ method, params }) => {
        if (method === undefined) return "answer"
        return JSON.stringify(params).includes('"cursor_update"') ? "cursor" : []
      })
      expect(later).toEqual(["cursor", "answer"])
    })

    scenario("does not wait for another consumer that is stuck", function* () {
      const host = yield* twoTurns()
      if ("prepare" in request) yield* request.prepare(host)
      const stuck = ScriptedBackend.gate()
      yield* (yield* Sessions.Sessions).attach(host.id, {
        onUpdate: ({ _tag }) => (_tag === request.tag ? stuck.wait : Effect.void),
      })
      const call = yield* request.start(host)
      yield* stuck.reached
      expect(yield* call.response).not.toMatchObject({ rewound: false })
    })
  })
}
