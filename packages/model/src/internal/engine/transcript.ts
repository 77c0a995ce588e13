/** A session's finished cycles, and the pure operations on them. */
import * as Schema from "effect/Schema"
import { type Of, SessionEvent } from "@acp-lifetime/core/SessionEvent"

/** What a step keeps for later steps. Clients never see it. */
const Memo = Schema.TaggedStruct("Memo", { messageId: Schema.String, value: Schema.optional(Schema.Unknown) })

/** One stored item of a cycle: an event, or a memo. */
export const Entry = Schema.Union([SessionEvent, Memo])
export type Entry = typeof Entry.Type

/** `entries` are as a snapshot shows them, from `CycleStarted` to `CycleEnded`. */
export const Cycle = Schema.Struct({ started: Schema.Finite, ended: Schema.Finite, entries: Schema.Array(Entry) })
export type Cycle = typeof Cycle.Type

/** A copy of a value from the host, as it will be read back. Throws if JSON cannot hold it. */
export const asStored = <A>(schema: Schema.Codec<A, unknown>, value: A): A =>
  Schema.decodeUnknownSync(schema)(JSON.parse(JSON.stringify(value)))

/** Whether clients may see this entry. */
export const isEvent = (entry: Entry): entry is SessionEvent => entry._tag !== "Memo"

/** The inputs among these entries. */
export const inputsOf = (entries: ReadonlyArray<Entry>): ReadonlyArray<Of<"InputAdmitted">> =>
  entries.filter((entry) => entry._tag === "InputAdmitted")

/** A place at which a fork or a rollback divides the cycles. */
export interface Cut {
  /** How many cycles stay whole. */
  readonly keep: number
  /** What stays of the cycle that is cut, if it read an earlier input. */
  readonly rest: ReadonlyArray<Cycle>
  /** The mark of the first input that is left out. */
  readonly at: number
}

/** The cut before a delivered input, or `undefined` if no cycle has read that input. */
export const cutBefore = (cycles: ReadonlyArray<Cycle>, inputId: string): Cut | undefined => {
  for (let keep = cycles.length - 1; keep >= 0; keep--) {
    const cycle = cycles[keep]
    const input = cycle && inputsOf(cycle.entries).find((entry) => entry.inputId === inputId)
    if (!input) continue
    const before = cycle.entries.slice(0, cycle.entries.indexOf(input))
    const end: Entry = {
      _tag: "CycleEnded",
      sessionId: input.sessionId,
      at: cycle.ended,
      outcome: { _tag: "Completed" },
    }
    return { keep, rest: inputsOf(before).length > 0 ? [{ ...cycle, entries: [...before, end] }] : [], at: input.at }
  }
  return undefined
}

/** Copies cycles into another session, under new ids that begin with `prefix`. */
export const copyTo = (sessionId: string, cycles: ReadonlyArray<Cycle>, prefix: string = sessionId): Array<Cycle> => {
  const names = new Map<string, string>()
  const rename = (id: string): string => {
    const name = names.get(id) ?? `${prefix}~${names.size}`
    names.set(id, name)
    return name
  }
  const copy = (entry: Entry): Entry => ({
    ...entry,
    ...("sessionId" in entry && { sessionId }),
    ...("inputId" in entry && { inputId: rename(entry.inputId) }),
    ...("messageId" in entry && entry.messageId !== undefined && { messageId: rename(entry.messageId) }),
    ...("partId" in entry && { partId: rename(entry.partId) }),
  })
  return cycles.map((cycle) => ({ ...cycle, entries: cycle.entries.map(copy) }))
}
