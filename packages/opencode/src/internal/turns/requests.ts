/** Answering permission requests and questions. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { type Api, longestId } from "../transport/api.ts"
import { type Call, ignoreNotFound, refuse } from "../transport/http.ts"
import type { Levels } from "../sessions/levels.ts"
import type { Grants } from "./grants.ts"
import type { Inbox } from "./inbox.ts"
import { wasDeclined } from "../history/cycles.ts"

const send = (api: Api, sessionId: string, requestId: string, answer: Backend.Answer): Call => {
  const expected = requestId.startsWith("per_") ? "Permission" : "Reply"
  if (answer._tag !== expected && answer._tag !== "Dismiss") {
    return Effect.fail(refuse("invalid", `This request takes a ${expected} answer.`))
  }
  const reply = (body: object): Call => api.act("POST", sessionId, ["permission", requestId, "reply"], { body })
  const tolerate = "FormAlreadySettledError"
  switch (answer._tag) {
    case "Permission":
      // OpenCode has no decision that lasts for a session. `Grants` stores such a decision, and OpenCode is told
      // `once`.
      return reply({ decision: answer.decision === "session" ? "once" : answer.decision })
    case "Reply":
      return api.act("POST", sessionId, ["form", requestId, "reply"], { body: { answer: answer.values }, tolerate })
    case "Dismiss":
      return expected === "Permission"
        ? reply({ decision: "reject", message: answer.message || undefined })
        : api.act("DELETE", sessionId, ["form", requestId], { query: { message: answer.message }, tolerate })
  }
}

const declines = (answer: Backend.Answer): boolean =>
  answer._tag === "Permission" ? answer.decision === "reject" : answer._tag === "Dismiss" && !answer.message

/** Builds the port's `answer`. */
export const makeAnswer = Effect.fnUntraced(function* (
  api: Api,
  inbox: Inbox,
  grants: Grants,
  levels: Levels,
): Effect.fn.Return<Backend.Backend["Service"]["answer"], never, Scope.Scope> {
  const scope = yield* Effect.scope

  // OpenCode counts a declined cycle as unfinished, and its background service would resume it at its next start.
  const closeDeclinedCycle = Effect.fnUntraced(function* (sessionId: string) {
    const [session, { messages }] = yield* Effect.all([api.session(sessionId), api.messages(sessionId, 5)], {
      concurrency: 2,
    })
    const last = messages[0]
    if (session.revert === undefined && last !== undefined && wasDeclined(last)) yield* inbox.runEmptyCycle(sessionId)
  })

  return Effect.fnUntraced(function* (sessionId, requestId, answer) {
    if (requestId.length > longestId) return
    // The grant comes first, since the next request may follow the answer at once.
    const decision = answer._tag === "Permission" && answer.decision
    if (decision === "session" || (decision === "always" && (yield* levels.overridesSaved(sessionId))))
      yield* grants.remember(sessionId, requestId)
    yield* ignoreNotFound(send(api, sessionId, requestId, answer))
    if (!declines(answer)) return
    const closing = yield* api
      .wait(sessionId)
      .pipe(
        Effect.andThen(inbox.lock(sessionId)(Effect.timeout(closeDeclinedCycle(sessionId), "15 seconds"))),
        Effect.ignore({ log: "Debug" }),
        Effect.forkIn(scope),
      )
    // A waiting steer starts another cycle at once, which may run for any time.
    yield* Effect.timeoutOption(Fiber.await(closing), "2 seconds")
  })
})
