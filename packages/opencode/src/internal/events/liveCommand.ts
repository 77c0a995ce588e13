/** Tells which command sends an input that arrives on the stream. history/attribution.ts does that for stored inputs. */
import type { SessionEvent } from "@acp-lifetime/core"
import type { Range } from "../sessions/stored.ts"
import { asSentBy, hasNoSender } from "./convert.ts"

/** One session's latest command, whichever process ran it. */
export class LiveCommand {
  /** This is unset until the stream or a snapshot has shown the session's record. */
  #latest: { readonly range: Range | undefined; readonly maySend: boolean } | undefined

  /** The stream has shown the session's record, whose last range is this one. */
  recorded(range: Range | undefined): void {
    const isSame = range?.turn === this.#latest?.range?.turn && range?.from === this.#latest?.range?.from
    const isOver = range?.to !== undefined && range.stopped !== true
    this.#latest = { range, maySend: !isOver && (!isSame || (this.#latest?.maySend ?? false)) }
  }

  /** A snapshot has shown the record. What the stream has shown may be newer, so it is kept. */
  restore(range: Range | undefined, maySend: boolean): void {
    this.#latest ??= { range, maySend }
  }

  /** Gives an input to the command if that may have sent it. An input of another turn shows that the command is over. */
  attribute(input: SessionEvent.Of<"InputAdmitted">): SessionEvent.Of<"InputAdmitted"> {
    const range = this.#latest?.maySend ? this.#latest.range : undefined
    if (range === undefined) return input
    if (hasNoSender(input)) return asSentBy(range, input)
    if (input.turnId !== undefined && input.turnId !== range.turn) this.#latest = { range, maySend: false }
    return input
  }

  /** A fence interrupts each cycle of a stopped command, so a cycle that completes shows that the command is over. */
  cycleCompleted(): void {
    if (this.#latest?.range?.stopped) this.#latest = { range: this.#latest.range, maySend: false }
  }
}
