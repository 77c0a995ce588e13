/** Runs the host's step once, turns what it reports into events, and closes whatever it leaves open. */
import * as Effect from "effect/Effect"
import * as Content from "../../Content.ts"
import type { Step, StepContext, ToolResult } from "./types.ts"
import { type Of, SessionEvent, Usage } from "../../SessionEvent.ts"
import { failureOf } from "./failure.ts"
import { makeAsker } from "./requests.ts"
import { infoOf, type Running, type Session } from "./session.ts"
import { asStored, Entry, messagesOf } from "./transcript.ts"

/** Returns whether another step is needed. */
export const runStep = (
  step: Step,
  session: Session,
  running: Running,
  background: StepContext["background"],
): Effect.Effect<boolean, unknown> => {
  const { entries } = running
  const sessionId = session.id
  const messageId = session.newId()
  const message = { sessionId, messageId }
  const first = entries.length
  const calls = new Map<string, "open" | "ended">()
  let streaming:
    | { readonly start: Of<"TextStarted">; readonly index: number; readonly chunks: Array<string> }
    | undefined
  let usage: Usage | undefined
  let over = false

  /** A fiber that outlives its step must not write into a later one. */
  const unlessOver = (report: () => void) => Effect.sync(() => (over ? undefined : report()))

  const record = (event: SessionEvent) => {
    entries.push(event)
    session.shared.publish(event)
  }

  const endText = () => {
    if (!streaming) return
    const ended: SessionEvent = { ...streaming.start, _tag: "TextEnded", text: streaming.chunks.join("") }
    entries[streaming.index] = ended
    streaming = undefined
    session.shared.publish(ended)
  }

  const write = (kind: "text" | "thought") => (text: string) =>
    unlessOver(() => {
      if (text === "") return
      if (streaming?.start.kind !== kind) {
        endText()
        const index = entries.length
        const start = { _tag: "TextStarted", ...message, partId: `${messageId}.${index - first}`, kind } as const
        streaming = { start, index, chunks: [] }
        record(start)
      }
      streaming.chunks.push(text)
      session.shared.publish({ ...streaming.start, _tag: "TextDelta", text })
    })

  const endCall = (callId: string, { content, metadata, error }: ToolResult) => {
    record(asStored(SessionEvent, { _tag: "ToolEnded", ...message, callId, content, metadata, error }))
    calls.set(callId, "ended")
  }

  const tool: StepContext["tool"] = Effect.fnUntraced(function* ({ name, input = {}, ...given }, run) {
    let callId = given.callId ?? `call_${calls.size}`
    while (calls.has(callId)) callId += "_"
    yield* unlessOver(() => {
      endText()
      calls.set(callId, "open")
      record({ _tag: "ToolStarted", ...message, callId, name })
      record(asStored(SessionEvent, { _tag: "ToolCalled", ...message, callId, input }))
    })
    const result = yield* Effect.suspend(() =>
      run({
        ...makeAsker(session, running, { messageId, callId }, () => over),
        progress: (metadata) =>
          unlessOver(() => session.shared.publish({ _tag: "ToolProgress", ...message, callId, metadata })),
      }),
    ).pipe(
      Effect.map((output): ToolResult => (typeof output === "string" ? { content: Content.from(output) } : output)),
      Effect.catchCause((cause) => Effect.succeed<ToolResult>({ content: [], error: failureOf(cause).message })),
    )
    yield* unlessOver(() => endCall(callId, result))
    return result
  })

  const context: StepContext = {
    ...makeAsker(session, running, { messageId }, () => over),
    session: infoOf(session.header),
    history: session.messages,
    text: write("text"),
    thought: write("thought"),
    tool,
    background,
    usage: (spent) => unlessOver(() => void (usage = asStored(Usage, spent))),
    memo: (value) => unlessOver(() => void entries.push(asStored(Entry, { _tag: "Memo", messageId, value }))),
    report: (notice) =>
      unlessOver(() => {
        const event = asStored(SessionEvent, { ...notice, sessionId })
        if (event._tag === "TitleChanged") session.header = { ...session.header, title: event.title }
        if (event._tag !== "CompactionStarted" && event._tag !== "CompactionEnded") return session.shared.publish(event)
        endText()
        record(event)
      }),
  }

  const close = () => {
    over = true
    endText()
    for (const requestId of session.requests.keys()) session.settle(requestId)
    for (const [callId, state] of calls) {
      const error = callId === running.declinedCall ? "The user declined this." : "The tool call was interrupted."
      if (state === "open") endCall(callId, { content: [], error })
    }
    record({ _tag: "StepEnded", ...message, ...(usage && { usage }) })
    session.messages.push(...messagesOf(entries.slice(first)))
  }

  return Effect.acquireUseRelease(
    Effect.sync(() => record({ _tag: "StepStarted", ...message })),
    () => Effect.map(Effect.scoped(Effect.suspend(() => step(context))), (next) => next === "continue"),
    () => Effect.sync(close),
  )
}
