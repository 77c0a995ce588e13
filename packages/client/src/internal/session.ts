/** A session's verbs, each of which is one call of the link. */
import * as Transcript from "@acp-lifetime/core/Transcript"
import * as Turn from "@acp-lifetime/core/Turn"
import type { Info } from "@acp-lifetime/host/SessionRpc"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { latestOf } from "./latest.ts"
import type { Link } from "./link.ts"
import { ClientError, type Session, type Submitted } from "./types.ts"
import { awaitResult, fullAnswer, runWithCallbacks } from "./waiting.ts"

const fullMessage = <M>(message: string | M): M | Turn.Message =>
  typeof message === "string" ? { content: message } : message

const transcripts = (
  link: Link,
  sessionId: string,
  lastTurns: number | undefined,
): Stream.Stream<Transcript.Transcript, ClientError> =>
  link.updates(sessionId, lastTurns).pipe(
    Stream.chunks,
    Stream.mapEffect((batch) =>
      Effect.mapError(
        Effect.forEach(batch, (update) => Turn.decodeUpdate(update)),
        ({ message }) => new ClientError("failed", `The host sent an update that cannot be read. ${message}`),
      ),
    ),
    Stream.mapAccum(
      (): Transcript.Transcript => ({ ...Transcript.empty, sessionId }),
      (before, updates) => {
        const after = updates.reduce((soFar, update) => (update ? Transcript.reduce(soFar, update) : soFar), before)
        return [after, after === before ? [] : [after]]
      },
    ),
  )

export function makeSession(link: Link, info: Info): Session {
  const { call } = link
  const sessionId = info.id

  const submitted = ({ turnId }: { readonly turnId: string }): Submitted => {
    const result = Effect.runPromise(call("result", { sessionId, turnId }))
    // A caller need not wait for the result, and must not get an unhandled rejection then.
    result.catch(() => {})
    return {
      _tag: "Submitted",
      turnId,
      result,
      cancel: () => Effect.runPromise(call("cancelTurn", { sessionId, turnId })),
    }
  }
  const submit: Session["submit"] = (message) =>
    Effect.runPromise(call("submit", { sessionId, request: fullMessage(message) })).then(submitted)

  return {
    ...info,
    submit,
    prompt: async (message) => (await submit(message)).result,
    send: async (message) => {
      const sent = await Effect.runPromise(call("send", { sessionId, message: fullMessage(message) }))
      return sent._tag === "Submitted" ? submitted(sent) : sent
    },
    steer: (message) => Effect.runPromise(call("steer", { sessionId, message: fullMessage(message) })),
    steerOrSubmit: async (message) => {
      const placed = await Effect.runPromise(call("steerOrSubmit", { sessionId, request: fullMessage(message) }))
      return placed._tag === "Submitted" ? submitted(placed) : placed
    },
    watch: ({ signal, lastTurns } = {}) => latestOf(transcripts(link, sessionId, lastTurns), signal),
    wait: (options = {}) => runWithCallbacks(awaitResult(link, sessionId, options), options.signal),
    answer: (requestId, answer) =>
      Effect.runPromise(call("answer", { sessionId, requestId, answer: fullAnswer(answer) })),
    stop: (intent = "cancel") => Effect.runPromise(call("stop", { sessionId, intent })),
    resume: () => Effect.runPromise(call("resume", { sessionId })),
    state: () => Effect.runPromise(call("state", { sessionId })),
    queue: {
      list: () => Effect.runPromise(call("queueList", { sessionId })),
      cancel: (turnId) => Effect.runPromise(call("queueCancel", { sessionId, turnId })),
      edit: (turnId, message) =>
        Effect.runPromise(call("queueEdit", { sessionId, turnId, request: fullMessage(message) })),
      move: (turnId, index) => Effect.runPromise(call("queueMove", { sessionId, turnId, index })),
    },
    commands: { list: () => Effect.runPromise(call("commands", { sessionId })) },
    remark: (text) => Effect.runPromise(call("remark", { sessionId, text })),
    fork: async (at) => makeSession(link, await Effect.runPromise(call("fork", { sessionId, at }))),
    rollback: (at, options) => Effect.runPromise(call("rollback", { sessionId, at, ...options })),
    undo: (at, options) => Effect.runPromise(call("undo", { sessionId, at, ...options })),
    redo: () => Effect.runPromise(call("redo", { sessionId })),
    detach: () => Effect.runPromise(call("detach", { sessionId })),
  }
}
