/**
 * A consumer whose buffer is full still gets every update in order. In place of an update with a large payload, its
 * buffer holds a small placeholder. When the consumer reaches that, the payload is read back from the backend.
 */
import * as Effect from "effect/Effect"
import type { Of, SessionEvent } from "../../SessionEvent.ts"
import type { Update, UpdateOf } from "../../Turn.ts"
import type { ReplySoFar } from "./replySoFar.ts"

type Emptied = UpdateOf<
  "TextEnded" | "ToolCalled" | "ToolEnded" | "InputAdmitted" | "Prompted" | "QueueChanged" | "Relayed"
>

/** `update` has had its payload taken out. A run of deltas becomes one placeholder for the text from `start` to `end`. */
export type Placeholder =
  | { readonly _tag: "TextPlaceholder"; readonly update: Of<"TextDelta">; readonly start: number; end: number }
  | { readonly _tag: "Placeholder"; readonly update: Emptied }

/**
 * Returns what a full buffer keeps of an update other than a `TextDelta`: a placeholder, the whole update, or
 * `undefined` if a later update will replace this one.
 */
export function shrink(update: Update): Update | Placeholder | undefined {
  const emptied = (update: Emptied): Placeholder => ({ _tag: "Placeholder", update })
  switch (update._tag) {
    case "ToolProgress":
    case "CompactionDelta":
      return undefined
    case "TextEnded":
      return emptied({ ...update, text: "" })
    case "ToolCalled":
      return emptied({ ...update, input: {}, view: undefined })
    case "ToolEnded":
      return emptied({ ...update, content: [], metadata: undefined, view: undefined })
    case "InputAdmitted":
      return emptied({ ...update, content: [] })
    case "Prompted":
      return update.inputId === undefined ? update : emptied({ ...update, content: [] })
    case "Relayed":
      return update.frameId === undefined ? update : emptied({ ...update, params: undefined })
    case "QueueChanged":
      return emptied({ ...update, queue: [] })
    default:
      return update
  }
}

/** Where payloads are read back from. */
export interface Payloads {
  readonly sessionId: string
  readonly reply: ReplySoFar
  readonly queue: () => UpdateOf<"QueueChanged">
  /** Gives the step or the input with the id `only`, or else the whole history. It gives no events if it cannot read. */
  readonly readHistory: (sessionId: string, only: string) => Effect.Effect<ReadonlyArray<SessionEvent>>
}

/** The name under which the payload of an update is found in a history. */
function keyOf(update: Update): string | undefined {
  switch (update._tag) {
    case "TextDelta":
    case "TextEnded":
      return `text ${update.partId}`
    case "ToolCalled":
    case "ToolEnded":
      return `${update._tag} ${update.messageId} ${update.callId}`
    case "InputAdmitted":
    case "Prompted":
      return `input ${update.inputId}`
    case "Relayed":
      return `frame ${update.frameId}`
    default:
      return undefined
  }
}

/** What one read of a session gave. */
interface Reading {
  readonly events: ReadonlyMap<string | undefined, SessionEvent>
  /**
   * The id of the step or input that was read. This is `undefined` if the whole history was read, or if the read
   * failed.
   */
  readonly only: string | undefined
  /** The texts that were still streaming during the read. */
  readonly streaming: ReadonlySet<string>
}

/**
 * Makes the function that restores a batch of placeholders, all of which are older than this call. That function keeps
 * one step or input of a session in memory at a time. If the backend can only return the whole history, the history is
 * read once, and read again only for a text that was still streaming. A payload that the backend no longer has, as
 * after a rollback, stays empty.
 */
export function makeRestorer(payloads: Payloads): (placeholder: Placeholder) => Effect.Effect<Update> {
  const readings = new Map<string, Reading>()

  const stored = Effect.fnUntraced(function* (update: Update): Effect.fn.Return<SessionEvent | undefined> {
    const sessionId = "sessionId" in update ? update.sessionId : payloads.sessionId
    const id = ("messageId" in update ? update.messageId : "inputId" in update ? update.inputId : undefined) ?? ""
    let reading = readings.get(sessionId)
    if (!reading || (reading.only ?? id) !== id || ("partId" in update && reading.streaming.has(update.partId))) {
      const streaming = payloads.reply.partIds
      const events = (yield* payloads.readHistory(sessionId, id)).filter((event) => event.sessionId === sessionId)
      const isPart = events.length > 0 && !events.some(({ _tag }) => _tag === "CycleStarted")
      reading = {
        events: new Map(events.map((event) => [keyOf(event), event])),
        only: isPart ? id : undefined,
        streaming,
      }
      readings.set(sessionId, reading)
    }
    return reading.events.get(keyOf(update))
  })

  const textOf = (event: SessionEvent | undefined): string => (event && "text" in event ? event.text : "")

  return Effect.fnUntraced(function* (placeholder) {
    if (placeholder._tag === "TextPlaceholder") {
      const { update, start, end } = placeholder
      const whole = payloads.reply.textOf(update.partId) ?? textOf(yield* stored(update))
      return { ...update, text: whole.slice(start, end) }
    }
    const { update } = placeholder
    if (update._tag === "QueueChanged") return payloads.queue()
    const event = yield* stored(update)
    if (update._tag !== "Prompted" && update._tag !== "InputAdmitted")
      return event?._tag === update._tag ? event : update
    return event?._tag === "InputAdmitted" ? { ...update, content: event.content } : update
  })
}
