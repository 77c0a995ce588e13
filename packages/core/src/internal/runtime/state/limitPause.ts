/** How long a session waits at a usage limit, and the journal's record of that wait. */
import { formatMoment } from "@acp-lifetime/shared/describePause"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import type { Journal } from "../../../Journal.ts"
import type { Failure } from "../../../SessionEvent.ts"
import { Pause } from "../../../Turn.ts"
import { decode } from "../../journal/records.ts"

const minute = 60_000
/** A reset that is further off than this waits for the user. */
export const longestWait = 12 * 60 * minute
/** With no known reset, the waits double from a minute up to this. */
const longestBackoff = 30 * minute
/** This many of those waits make about `longestWait`. */
const mostAttempts = 28

/** The stored format, version 1. `attempts` counts the times in a row that the work went on by itself and met the limit. */
const PauseRecord = Schema.Struct({ version: Schema.Literal(1), pause: Pause, attempts: Schema.Int })

const recordName = "pause"

/** The pause that follows a failure at the time `now`. */
function pauseAfter({ message: said, resetsAt }: Failure, now: number, attempts: number): Pause {
  const reason = "usage-limit"
  const message = `A usage limit was reached: ${said.trim().replace(/(?<![.!?])$/, ".")}`
  if (resetsAt !== undefined && resetsAt - now > longestWait) {
    return { reason, message: `${message} It resets on ${formatMoment(resetsAt)}.` }
  }
  if (attempts >= mostAttempts) return { reason, message: `${message} It still holds after ${attempts} attempts.` }
  const afterBackoff = now + Math.min(minute * 2 ** attempts, longestBackoff)
  if (resetsAt === undefined || resetsAt <= now) return { reason, message, until: afterBackoff }
  // A provider that keeps naming a reset a moment away must not be asked without end.
  return { reason, message, until: attempts === 0 ? resetsAt : Math.max(resetsAt, afterBackoff) }
}

/** Holds the pause for as long as the machine is paused. Consumers are told of it only while it holds work back. */
export class LimitPause {
  readonly #write: (record: typeof PauseRecord.Type | undefined) => Effect.Effect<void>
  readonly #oneWriteAtATime = Semaphore.makeUnsafe(1)
  readonly #awaited: Array<string> = []
  #current: Pause | undefined
  #attempts: number
  /** The latest pause that consumers were told of, unless the provider has answered since. */
  #told: Pause | undefined
  #stored: Pause | undefined

  constructor(journal: Journal["Service"], sessionId: string, found: typeof PauseRecord.Type | undefined) {
    this.#write = (record) =>
      Effect.catch(journal.write(sessionId, recordName, record), ({ message }) => Effect.logWarning(message))
    this.#current = this.#told = this.#stored = found?.pause
    this.#attempts = found?.attempts ?? 0
  }

  get current(): Pause | undefined {
    return this.#current
  }

  /** Notes a plain prompt that ends the pause. Its user waits to see whether the limit still holds. */
  noteWaitingUser(turnId: string): void {
    this.#awaited.push(turnId)
  }

  /** Gives those prompts once, unless the provider has answered since they were sent. */
  takeAwaited(): ReadonlyArray<string> {
    return this.#awaited.splice(0)
  }

  begin(failure: Failure, now: number): void {
    const pause = pauseAfter(failure, now, this.#attempts)
    const isRepeat = this.#told && (this.#told.until === undefined || pause.until !== undefined)
    this.#current = isRepeat ? { ...pause, isRepeat } : pause
  }

  end(): void {
    this.#current = undefined
  }

  /** Notes that consumers are being told of the current pause, and returns whether that is news. */
  tell(): boolean {
    const isNews = this.#told !== this.#current
    this.#told = this.#current
    return isNews
  }

  /** Notes that the time of a pause is up, so that the next wait is longer. */
  countAttempt(): void {
    if (this.#told === this.#current) this.#attempts += 1
  }

  /** Starts the waits afresh, because the user has asked for an attempt. */
  forgetAttempts(): void {
    this.#attempts = 0
  }

  /** Notes that the provider has answered or the user has stopped the work, so that the next pause is a new one. */
  startAfresh(): void {
    this.#attempts = 0
    this.#told = undefined
    this.#awaited.length = 0
  }

  /** Whether `flush` has something to store. */
  get hasChanges(): boolean {
    return this.#stored !== this.#toStore
  }

  /** Stores the pause that consumers have been told of, or removes the record. */
  get flush(): Effect.Effect<void> {
    const store = Effect.suspend(() => {
      if (!this.hasChanges) return Effect.void
      const pause = (this.#stored = this.#toStore)
      return this.#write(pause && { version: 1, pause, attempts: this.#attempts })
    })
    return this.#oneWriteAtATime.withPermit(Effect.uninterruptible(store))
  }

  get #toStore(): Pause | undefined {
    return this.#told === this.#current ? this.#current : undefined
  }
}

/** Reads a session's pause. Without a readable record the work is tried at once, and pauses again if it must. */
export const readLimitPause = (journal: Journal["Service"], sessionId: string): Effect.Effect<LimitPause> =>
  journal.read(sessionId, recordName).pipe(
    Effect.flatMap((stored) => decode(Schema.UndefinedOr(PauseRecord), sessionId, recordName, stored)),
    Effect.catch(({ message }) => Effect.as(Effect.logWarning(message), undefined)),
    Effect.map((found) => new LimitPause(journal, sessionId, found)),
  )
