import * as Effect from "effect/Effect"
import { Backend } from "../../core/src/Backend.ts"
import * as Content from "../../core/src/Content.ts"
import type { Step } from "../src/InProcessBackend.ts"
import type { Of, SessionEvent } from "../../core/src/SessionEvent.ts"

export const only = <Tag extends SessionEvent["_tag"]>(events: ReadonlyArray<SessionEvent>, tag: Tag) =>
  events.filter((event): event is Of<Tag> => event._tag === tag)

export const create = Backend.use((backend) => Effect.map(backend.create({ directory: "/project" }), ({ id }) => id))

export const snapshot = (sessionId: string, after = 0) =>
  Backend.use((backend) => backend.snapshot(sessionId, { after }))

export const send = Effect.fnUntraced(function* (sessionId: string, content: Content.Input) {
  const backend = yield* Backend
  const turnId = Content.textOf(Content.from(content))
  const inputId = backend.inputId(sessionId, turnId)
  yield* backend.admit({ sessionId, inputId, turnId, content: Content.from(content) })
  return inputId
})

/** Waits until the session is at rest, and returns its latest cycle. */
export const settled = Effect.fnUntraced(function* (sessionId: string) {
  const { events } = yield* snapshot(sessionId, yield* (yield* Backend).barrier(sessionId))
  return { events, outcome: only(events, "CycleEnded").at(-1)?.outcome }
})

export const turn = (sessionId: string, content: Content.Input) =>
  Effect.andThen(send(sessionId, content), settled(sessionId))

export const turnsOf = (sessionId: string) =>
  Effect.map(snapshot(sessionId), ({ events }) => only(events, "InputAdmitted").map((input) => input.turnId))

export const count: Step = ({ history, text }) => text(`${history.length} messages`)

/** Yields until the session has an open request. */
export const asked = Effect.fnUntraced(function* (sessionId: string) {
  while (true) {
    const { events, running } = yield* snapshot(sessionId, Infinity)
    const request = events.find((event) => event._tag === "PermissionAsked" || event._tag === "QuestionAsked")
    if (request) return request
    if (!running) return yield* Effect.die("The cycle ended without asking.")
    yield* Effect.yieldNow
  }
})
