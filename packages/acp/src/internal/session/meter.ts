/** Sends one session's `usage_update`s. It reads the backend in a fiber of its own, so that no text waits for it. */
import type { Backend } from "@acp-lifetime/core"
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Latch from "effect/Latch"
import { type Peer, type Services, type View } from "../connection/services.ts"

/** A reason to update the meter. */
export interface Reading {
  /** The tokens in the model's context. Without it, the backend is asked. */
  readonly used?: number | undefined
  /** A step's reading is always sent. Any other is sent only if a figure has changed. */
  readonly afterStep?: boolean | undefined
}

/** A prompt's answer waits this long for the meter. */
const deadline = "1 second"

/** The client's display of how full the context is, and of the cost so far. */
export class Meter {
  readonly #services: Services
  readonly #peer: Peer
  readonly #session: Backend.SessionInfo
  readonly #view: View
  #next: Reading | undefined
  /** This latch exists only while readings are being sent, and opens when the last has gone. */
  #allSent: Latch.Latch | undefined
  #sent: unknown
  #isKnownToClient = false

  constructor(services: Services, peer: Peer, session: Backend.SessionInfo, view: View) {
    this.#services = services
    this.#peer = peer
    this.#session = session
    this.#view = view
  }

  /** Starts an update, and returns at once. It replaces an earlier one that has not begun. */
  update(reading: Reading): void {
    const { usage } = this.#services
    if (!usage) return
    this.#next = { ...reading, afterStep: reading.afterStep || this.#next?.afterStep }
    if (this.#allSent) return
    this.#allSent = Latch.makeUnsafe()
    this.#view.fork(this.#sendAll(usage, this.#allSent))
  }

  /**
   * Sends the usage to a client that has just opened the session. For a load, the usage is part of the history and is
   * sent before the answer. Otherwise the usage follows the answer, because the client may not know the session's id
   * until then.
   */
  restart({ history }: { readonly history: boolean }): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.#sent = undefined
      this.#isKnownToClient ||= history
      this.update({})
      return history ? this.flush : Effect.void
    })
  }

  /** Waits until the client has the latest usage, but no longer than `deadline`. */
  get flush(): Effect.Effect<void> {
    return Effect.suspend(() =>
      this.#allSent ? Effect.asVoid(Effect.timeoutOption(this.#allSent.await, deadline)) : Effect.void,
    )
  }

  #sendAll(usage: Backend.BackendUsage["Service"], allSent: Latch.Latch): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      if (!this.#isKnownToClient) yield* this.#view.ready
      while (this.#next) {
        const reading = this.#next
        this.#next = undefined
        yield* this.#send(usage, reading).pipe(
          Effect.catch((error) => Effect.logDebug("The usage could not be read", error)),
          Effect.catchDefect((defect) => Effect.logError("The usage could not be shown", defect)),
        )
      }
      this.#allSent = undefined
      yield* allSent.open
    })
  }

  #send(
    usage: Backend.BackendUsage["Service"],
    reading: Reading,
  ): Effect.Effect<void, Backend.BackendError | Cause.TimeoutError> {
    return Effect.gen({ self: this }, function* () {
      const { call } = this.#services
      const session = this.#session
      if (this.#peer.connection().signal.aborted) return
      const used = reading.used ?? (usage.contextUsed && (yield* call(usage.contextUsed(session))))
      // A session that has never called a model has nothing to show.
      if (used === undefined || (used === 0 && this.#sent === undefined && !reading.afterStep)) return
      // After a load, the backend may still be starting. After a step, a read that hangs must not delay the next read.
      const read = usage.read(session)
      const { contextSize: size, cost: amount } = yield* reading.used === undefined
        ? call(read)
        : Effect.timeout(read, deadline)
      if (!size) return
      const figures = { used, size, ...(amount !== undefined && { cost: { amount, currency: "USD" } }) }
      if (!reading.afterStep && Equal.equals(figures, this.#sent)) return
      this.#sent = figures
      yield* this.#view.sendUpdate({ sessionUpdate: "usage_update", ...figures })
    })
  }
}
