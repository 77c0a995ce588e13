/**
 * One consumer's buffer of updates. Adding to the buffer never waits. Past its capacity, the buffer keeps placeholders
 * for the payloads that it can read back later. Other updates stay whole, so only the count `mostEntries` bounds them.
 */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { Update, UpdateOf } from "../../Turn.ts"
import { bytesOf } from "../size.ts"
import { makeRestorer, type Placeholder, shrink, type Payloads } from "./placeholder.ts"

/** A function is a callback that runs once all the entries before it have been handled. */
type Entry = Update | Placeholder | (() => void)

/** Placeholders take memory too. A consumer that is this many entries behind starts again from a `Replayed`. */
const mostEntries = 100_000

/** What a mailbox needs from the runtime. */
export interface MailboxOptions {
  /**
   * How many updates and bytes the mailbox holds whole. Past either number, the mailbox holds placeholders where it
   * can.
   */
  readonly capacity: { readonly updates: number; readonly bytes: number }
  readonly payloads: Payloads
  /** Requests a `Replayed` with the whole history, and returns once that update is in the mailbox. */
  readonly startAgain: (mailbox: Mailbox) => Effect.Effect<void>
}

/** The function that receives the updates, the services that it runs with, and the scope that ends the deliveries. */
export interface Recipient {
  readonly onUpdate: (update: Update) => Effect.Effect<void>
  readonly context: Context.Context<never>
  readonly scope: Scope.Scope
}

const logFailure = (cause: unknown): Effect.Effect<void> => Effect.logError("A session's onUpdate failed", cause)

/** A replay is one update whatever its size, and the consumer cannot begin without it, so it is not counted. */
const weightOf = (update: Update): number => (update._tag === "Replayed" ? 0 : bytesOf(update))

/**
 * Every update of a session passes through each consumer's mailbox, so the methods are synchronous. A mailbox has a
 * fiber only while there is something to deliver. A waiting fiber would cost memory in an idle session, and would make
 * long-lived garbage in a busy one.
 */
export class Mailbox {
  readonly #options: MailboxOptions
  /** The kinds of update that the mailbox accepts. If this is `undefined`, the mailbox accepts all kinds. */
  readonly #only: ReadonlySet<Update["_tag"]> | undefined
  #recipient: Recipient | undefined
  /** The fiber of the latest delivery, until it ends. It outlasts its delivery if `onUpdate` has forked from it. */
  #fiber: Fiber.Fiber<unknown, unknown> | undefined
  #isDelivering = false
  /** The entries that the consumer's fiber has not taken yet, and those that it is working through. */
  #waiting: Array<Entry> = []
  #taken: Array<Entry | undefined> = []
  /** The number and the size of the whole updates among them. */
  #updates = 0
  #bytes = 0
  /** An `overrun` mailbox has dropped its updates, and takes no more until the next `Replayed` with history. */
  #phase: "open" | "overrun" | "closed" = "open"

  constructor(options: MailboxOptions, only?: ReadonlySet<Update["_tag"]>) {
    this.#options = options
    this.#only = only
  }

  /** True once the consumer has left. */
  get isClosed(): boolean {
    return this.#phase === "closed"
  }

  /**
   * Starts to deliver the waiting entries. The consumer's `onUpdate` may run before this returns, and may call the
   * session.
   */
  startDelivery(): void {
    const recipient = this.#recipient
    if (!recipient || this.#isDelivering || (this.#waiting.length === 0 && this.#phase !== "overrun")) return
    this.#isDelivering = true
    if (this.#fiber) Fiber.runIn(this.#fiber, recipient.scope)
    Effect.runForkWith(recipient.context)(Effect.withFiber((fiber) => this.#deliver(recipient, fiber)))
  }

  /** Adds an update, which waits for `startDelivery`. The runtime's `ReplySoFar` must have tracked it already. */
  push(update: Update): void {
    if (this.#phase === "closed") return
    if (this.#phase === "overrun") return update._tag === "Replayed" ? this.#recover(update) : undefined
    if (this.#only && !this.#only.has(update._tag)) return
    const { capacity } = this.#options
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
    this.startDelivery()
  }

  /** Adds a callback behind the updates so far. Like an update, it waits for `startDelivery`. */
  addCallback(callback: () => void): void {
    this.#add(callback)
  }

  /** Waits until the updates so far have been handled. */
  get caughtUp(): Effect.Effect<void> {
    return Effect.callback((resume) => this.afterUpdates(() => resume(Effect.void)))
  }

  /** Drops the updates that are left, since nobody is there to read them. */
  close(): void {
    this.#phase = "closed"
    for (const entry of [...this.#taken.splice(0), ...this.#waiting.splice(0)]) if (typeof entry === "function") entry()
  }

  /** Hands the updates to the recipient, one at a time, until its scope closes. */
  deliverTo(recipient: Recipient): Effect.Effect<void> {
    const stop = Effect.withFiber((closer) => {
      this.#recipient = undefined
      return this.#fiber && this.#fiber !== closer ? Fiber.interrupt(this.#fiber) : Effect.void
    })
    return Effect.suspend(() => {
      this.#recipient = recipient
      return Effect.map(Scope.addFinalizer(recipient.scope, stop), () => this.startDelivery())
    })
  }

  /** Delivers until no entry is left. */
  #deliver({ onUpdate }: Recipient, fiber: Fiber.Fiber<unknown, unknown>): Effect.Effect<void> {
    this.#fiber = fiber
    fiber.addObserver(() => {
      if (this.#fiber === fiber) this.#fiber = undefined
    })
    let hasAskedAgain = false
    let index = 0
    let restore: ReturnType<typeof makeRestorer> | undefined
    const handle = (update: Update): Effect.Effect<void> =>
      Effect.catchCause(
        Effect.suspend(() => onUpdate(update)),
        logFailure,
      )
    const next = (): Effect.Effect<void> => {
      for (;;) {
        if (index >= this.#taken.length) {
          this.#taken.length = index = 0
          restore = undefined
          const mustAskAgain = this.#phase === "overrun" && !hasAskedAgain
          hasAskedAgain = mustAskAgain
          if (mustAskAgain) return Effect.flatMap(this.#options.startAgain(this), next)
          if (this.#phase === "overrun" || this.#waiting.length === 0) break
          this.#taken = this.#waiting
          this.#waiting = []
        }
        const entry = this.#taken[index]
        // The entry is released now, to free its memory while the rest of the batch is delivered.
        this.#taken[index++] = undefined
        if (typeof entry === "function") entry()
        else if (entry?._tag === "Placeholder" || entry?._tag === "TextPlaceholder") {
          restore ??= makeRestorer(this.#options.payloads)
          return restore(entry).pipe(Effect.flatMap(handle), Effect.flatMap(next))
        } else if (entry) {
          this.#count(entry, -1)
          return Effect.flatMap(handle(entry), next)
        }
      }
      this.#isDelivering = false
      return Effect.void
    }
    return Effect.awaitAllChildren(Effect.suspend(next))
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
    const end = this.#options.payloads.reply.textOf(delta.partId)?.length ?? 0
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
