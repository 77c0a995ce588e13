/** One consumer's buffer of updates. Adding to it never waits, and it holds a bounded number of bytes. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Update, UpdateOf } from "../../Turn.ts"
import { bytesOf } from "../size.ts"
import { makeRestorer, type Placeholder, shrink, type Sources } from "./placeholder.ts"

/** A function is a callback that runs once all the entries before it have been handled. */
type Entry = Update | Placeholder | (() => void)

/** Placeholders take memory too. A consumer that is this many entries behind starts again from a `Replayed`. */
const mostEntries = 100_000

/** What a mailbox needs from the runtime. */
export interface MailboxOptions {
  /** How much it holds whole. Past either number it holds placeholders. */
  readonly capacity: { readonly updates: number; readonly bytes: number }
  /** The kinds of update that it takes, if not all. */
  readonly only?: ReadonlySet<Update["_tag"]> | undefined
  readonly sources: Sources
  /** Brings about a `Replayed` with the whole history, and returns once that is in the mailbox. */
  readonly startAgain: Effect.Effect<void>
}

/** A replay is one update whatever its size, and the consumer cannot begin without it, so it is not counted. */
const weightOf = (update: Update): number => (update._tag === "Replayed" ? 0 : bytesOf(update))

/** Every update of a session passes through here for each consumer, so it is synchronous. */
export class Mailbox {
  readonly #options: MailboxOptions
  readonly #hasEntries = Latch.makeUnsafe()
  /** The entries that the consumer's fiber has not taken yet, and those that it is working through. */
  #waiting: Array<Entry> = []
  #taken: Array<Entry | undefined> = []
  /** The number and the size of the whole updates among them. */
  #updates = 0
  #bytes = 0
  /** An `overrun` mailbox has dropped its updates, and takes no more until the next `Replayed` with history. */
  #phase: "open" | "overrun" | "closed" = "open"

  constructor(options: MailboxOptions) {
    this.#options = options
  }

  /** True once the consumer has left. */
  get isClosed(): boolean {
    return this.#phase === "closed"
  }

  /** Lets the consumer take what has been pushed. Its `onUpdate` may run before this returns, and may call the session. */
  wake(): void {
    this.#hasEntries.openUnsafe()
  }

  /** Adds an update, which waits for `wake`. The runtime's `ReplySoFar` must have tracked it already. */
  push(update: Update): void {
    if (this.#phase === "closed") return
    if (this.#phase === "overrun") return update._tag === "Replayed" ? this.#recover(update) : undefined
    const { capacity, only } = this.#options
    if (only && !only.has(update._tag)) return
    if (this.#bytes <= capacity.bytes && this.#updates < capacity.updates) this.#add(update)
    else if (update._tag === "TextDelta") this.#addTextPlaceholder(update)
    else this.#add(shrink(update))
    if (this.#waiting.length > mostEntries) this.#overrun()
  }

  /** Calls back once the updates so far have been handled, or dropped because the consumer has left. */
  afterUpdates(callback: () => void): void {
    const isIdle = this.#phase === "open" && this.#waiting.length === 0 && this.#taken.length === 0
    if (isIdle || this.#phase === "closed") return callback()
    this.addCallback(callback)
    this.wake()
  }

  /** Adds a callback behind the updates so far. Like an update, it waits for `wake`. */
  addCallback(callback: () => void): void {
    this.#add(callback)
  }

  /** Waits until the updates so far have been handled. */
  readonly caughtUp: Effect.Effect<void> = Effect.callback((resume) => this.afterUpdates(() => resume(Effect.void)))

  /** Drops the updates that are left, since nobody is there to read them. */
  close(): void {
    this.#phase = "closed"
    for (const entry of [...this.#taken.splice(0), ...this.#waiting.splice(0)]) if (typeof entry === "function") entry()
  }

  /** Hands the updates to the consumer, one at a time, until it is interrupted. */
  deliverTo(onUpdate: (update: Update) => Effect.Effect<void>): Effect.Effect<never> {
    const handle = (update: Update): Effect.Effect<void> =>
      Effect.catchCause(
        Effect.suspend(() => onUpdate(update)),
        (cause) => Effect.logError("A session's onUpdate failed", cause),
      )
    const handleBatch = Effect.gen({ self: this }, function* () {
      this.#hasEntries.closeUnsafe()
      if (this.#phase === "overrun") return yield* this.#options.startAgain
      const taken: Array<Entry | undefined> = (this.#taken = this.#waiting)
      this.#waiting = []
      let restore: ReturnType<typeof makeRestorer> | undefined
      for (let index = 0; index < taken.length; index++) {
        const entry = taken[index]
        // A handled update is let go of at once, since the rest of the batch may take long.
        taken[index] = undefined
        if (typeof entry === "function") entry()
        else if (entry?._tag === "Placeholder" || entry?._tag === "TextPlaceholder") {
          yield* handle(yield* (restore ??= makeRestorer(this.#options.sources))(entry))
        } else if (entry) {
          this.#count(entry, -1)
          yield* handle(entry)
        }
      }
      taken.length = 0
    })
    return Effect.forever(Effect.andThen(this.#hasEntries.await, handleBatch), { disableYield: true })
  }

  #add(entry: Entry | undefined): void {
    if (!entry) return
    if (isUpdate(entry)) this.#count(entry, 1)
    this.#waiting.push(entry)
  }

  #count(update: Update, sign: 1 | -1): void {
    this.#updates += sign
    this.#bytes += sign * weightOf(update)
  }

  #addTextPlaceholder(delta: UpdateOf<"TextDelta">): void {
    const end = this.#options.sources.reply.textOf(delta.partId)?.length ?? 0
    const last = this.#waiting.at(-1)
    if (typeof last === "object" && last._tag === "TextPlaceholder" && last.update.partId === delta.partId)
      last.end = end
    else this.#add({ _tag: "TextPlaceholder", update: { ...delta, text: "" }, start: end - delta.text.length, end })
  }

  #overrun(): void {
    this.#phase = "overrun"
    for (const entry of this.#waiting) if (isUpdate(entry)) this.#count(entry, -1)
    this.#waiting = this.#waiting.filter((entry) => typeof entry === "function")
  }

  #recover(replayed: UpdateOf<"Replayed">): void {
    if (!replayed.history) return
    this.#phase = "open"
    this.#waiting.unshift(replayed)
  }
}

const isUpdate = (entry: Entry): entry is Update =>
  typeof entry === "object" && entry._tag !== "Placeholder" && entry._tag !== "TextPlaceholder"
