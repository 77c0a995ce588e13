/** Runs the host's step once, turns what it reports into events, and closes whatever it leaves open. */
import * as Effect from "effect/Effect"
import type * as Latch from "effect/Latch"
import * as Content from "@acp-lifetime/core/Content"
import { SessionEvent, Usage } from "@acp-lifetime/core/SessionEvent"
import { failureOf } from "../engine/failure.ts"
import type { Session } from "../engine/session.ts"
import { asStored, Entry } from "../engine/transcript.ts"
import type { Cycle } from "../engine/types.ts"
import { messagesOf } from "./messages.ts"
import { type Asking, makeAsker } from "./requests.ts"
import type { Message, Step, StepContext, ToolResult } from "./types.ts"

/** Where a step runs. The step's reply is added to `history` when it ends. */
export interface Place {
  readonly cycle: Cycle
  readonly session: Session
  readonly history: Array<Message>
  readonly background: StepContext["background"]
  readonly unsaved: Unsaved
}

/** What the steps of a cycle tell its checkpoints. */
export interface Unsaved {
  /** Opens when a step has reported something. */
  readonly isDue: Latch.Latch
  /** The events that would end the running step if the process died now. */
  closing: () => ReadonlyArray<SessionEvent>
}

const interrupted = "The tool call was interrupted."

/** Begins a step. `close` ends whatever the step has left open. */
const open = ({ cycle, session, history, background, unsaved }: Place): { context: StepContext; close: () => void } => {
  const entries = session.running?.entries ?? []
  const first = entries.length
  const { messageId, record, endText, ...reply } = cycle.beginStep()
  const sessionId = session.id
  const message = { sessionId, messageId }
  const calls = new Map<string, "open" | "ended">()
  const asking: Asking = { isOver: false }
  let usage: Usage | undefined

  /** A fiber that outlives its step must not write into a later one. */
  const unlessOver = (report: () => void) =>
    Effect.sync(() => {
      if (asking.isOver) return
      report()
      unsaved.isDue.openUnsafe()
    })

  unsaved.closing = () => [
    ...[...calls].flatMap(([callId, state]) =>
      state === "open" ? ({ _tag: "ToolEnded", ...message, callId, content: [], error: interrupted } as const) : [],
    ),
    { _tag: "StepEnded", ...message, ...(usage && { usage }) },
  ]

  const write = (kind: "text" | "thought") => (text: string) => unlessOver(() => reply.write(kind, text))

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
        ...makeAsker(session, cycle, { messageId, callId }, asking),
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
    ...makeAsker(session, cycle, { messageId }, asking),
    session: session.info,
    history,
    text: write("text"),
    thought: write("thought"),
    tool,
    background,
    usage: (spent) => unlessOver(() => void (usage = asStored(Usage, spent))),
    memo: (value) => unlessOver(() => void entries.push(asStored(Entry, { _tag: "Memo", messageId, value }))),
    report: (notice) =>
      unlessOver(() => {
        const event = asStored(SessionEvent, { ...notice, sessionId })
        if (event._tag === "TitleChanged") session.title = event.title
        if (event._tag !== "CompactionStarted" && event._tag !== "CompactionEnded") return session.shared.publish(event)
        endText()
        record(event)
      }),
  }

  const close = () => {
    asking.isOver = true
    unsaved.closing = () => []
    endText()
    for (const requestId of session.requests.keys()) session.settle(requestId)
    for (const [callId, state] of calls) {
      const error = callId === asking.declinedCall ? "The user declined this." : interrupted
      if (state === "open") endCall(callId, { content: [], error })
    }
    const isUncounted = usage && Object.values(usage).every((count) => count === 0)
    reply.end(usage && { usage, ...(isUncounted && { isUncounted }) })
    history.push(...messagesOf(entries.slice(first)))
  }

  return { context, close }
}

/** Returns whether another step is needed. */
export const runStep = (step: Step, place: Place): Effect.Effect<boolean, unknown> =>
  Effect.acquireUseRelease(
    Effect.sync(() => open(place)),
    ({ context }) => Effect.map(Effect.scoped(Effect.suspend(() => step(context))), (next) => next === "continue"),
    ({ close }) => Effect.sync(close),
  )
