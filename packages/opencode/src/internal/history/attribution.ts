/**
 * Tells which command sent each stored input. An executor's inputs carry no tag, so the answer comes from the ranges in
 * the session's record. A fork changes the ids of messages and keeps their times, so a range names a message by its time.
 */
import type { SessionEvent } from "@acp-lifetime/core"
import { asSentBy, hasNoSender } from "../events/convert.ts"
import { commandOf, type Range, recordOf } from "../sessions/stored.ts"
import type * as Wire from "../transport/wire.ts"

type Input = SessionEvent.Of<"InputAdmitted">

/** Must be shown a session's messages, inputs and ends of cycles in their stored order. */
export class Attribution {
  readonly #sessionId: string
  readonly #ranges: ReadonlyArray<Range>
  /** The ranges that list an input, by that input's time. */
  readonly #listed = new Map<number, Range>()
  /** The ranges that began right after a message, by that message's id. The id is empty for the start of the session. */
  readonly #begunAfter = new Map<string, Array<Range>>()
  /** The ranges that have no list and no place among the messages, and so go by the clock. */
  readonly #timed: Array<Range> = []
  /** The command that owns the inputs from here on, although its range does not list them. */
  #current: Range | undefined

  /** `messages` are oldest first, and `isWhole` says that they begin at the start of the session. */
  constructor(session: Wire.SessionData, messages: ReadonlyArray<Wire.Message>, isWhole: boolean) {
    this.#sessionId = session.id
    // A subagent's session inherits its parent's metadata.
    this.#ranges = session.parentID === undefined ? (recordOf(session).commands ?? []) : []
    const ids = new Map(this.#ranges.length === 0 ? [] : messages.map(({ id, time }) => [time.created, id]))
    if (isWhole) ids.set(0, "")
    for (const range of this.#ranges) {
      for (const time of range.inputs ?? []) this.#listed.set(time, range)
      const id = range.after === undefined ? undefined : ids.get(range.after)
      if (id !== undefined) this.#begunAfter.set(id, [...(this.#begunAfter.get(id) ?? []), range])
      else if (range.inputs === undefined) this.#timed.push(range)
    }
  }

  /** The session's last range, and whether its command may still send an input after all that has been shown. */
  get latest(): readonly [Range | undefined, boolean] {
    const range = this.#ranges.at(-1)
    return [
      range,
      range !== undefined && (range === this.#current || (range.to === undefined && this.#timed.includes(range))),
    ]
  }

  /** Moves past a message, or with no id past the start. Returns the commands that were run there and sent nothing. */
  passed(messageId = ""): ReadonlyArray<SessionEvent.Of<"CommandRan">> {
    const begun = this.#begunAfter.get(messageId) ?? []
    for (const range of begun) this.#current = range.inputs === undefined || range.stopped ? range : undefined
    return begun.flatMap((range) => {
      const command = commandOf(range)
      const sentNothing = command !== undefined && range.inputs?.length === 0
      return sentNothing
        ? [{ _tag: "CommandRan", sessionId: this.#sessionId, turnId: range.turn, command } as const]
        : []
    })
  }

  /** An executor ends with its server, so later inputs are not its own, although its host never closed the range. */
  serverStopped(): void {
    this.#current = undefined
  }

  /** `outcome` is that of the cycle that read the input, and is unset while that runs. */
  attribute(input: Input, outcome: SessionEvent.CycleOutcome | undefined): Input {
    const timed = this.#timed.findLast(({ from, to = Infinity }) => from < input.at && input.at <= to)
    if (input.turnId !== undefined) {
      if (input.turnId !== this.#current?.turn) this.#current = undefined
      if (timed !== undefined && input.turnId !== timed.turn) this.#timed.splice(this.#timed.indexOf(timed), 1)
    }
    if (!hasNoSender(input)) return input
    const listed = this.#listed.get(input.at)
    if (listed !== undefined) this.#current = listed.stopped ? listed : undefined
    // A fence interrupts each cycle of a stopped command, so any other cycle is someone else's.
    else if (this.#current?.stopped && outcome !== undefined && outcome._tag !== "Interrupted")
      this.#current = undefined
    const range = listed ?? this.#current ?? timed
    return range === undefined ? input : asSentBy(range, input)
  }
}
