/** Sends one session's `usage_update`s. It reads the backend in a fiber of its own, so that no text waits for it. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { type Peer, sendUpdate, type Services } from "./services.ts"

/** A reason to update the meter. */
export interface Reading {
  /** The tokens in the model's context. Without it, the backend is asked. */
  readonly used?: number | undefined
  /** A step's reading is always sent. Any other is sent only if a figure has changed. */
  readonly afterStep?: boolean | undefined
}

/** The client's display of how full the context is, and of the cost so far. */
export interface Meter {
  /** Starts an update, and returns at once. It replaces an earlier one that has not begun. */
  readonly update: (reading: Reading) => Effect.Effect<void>
  /**
   * Updates a client that has opened the session anew, and so holds no figures. Those of a load belong to its history,
   * and are waited for. Otherwise they follow the answer, since the client may not know the session's id before.
   */
  readonly restart: (options: { readonly history: boolean }) => Effect.Effect<void>
  /** Waits until the client is up to date, but no longer than a prompt's answer can be kept waiting. */
  readonly flush: Effect.Effect<void>
}

/** A prompt's answer waits this long for the meter. */
const deadline = "1 second"

/** `ready` waits until the client knows the session. */
export const make = Effect.fnUntraced(function* (
  { usage, call }: Services,
  peer: Peer,
  session: Backend.SessionInfo,
  ready: Effect.Effect<void>,
): Effect.fn.Return<Meter, never, Scope.Scope> {
  if (!usage) return { update: () => Effect.void, restart: () => Effect.void, flush: Effect.void }
  const scope = yield* Effect.scope
  const idle = yield* Latch.make(true)
  let next: Reading | undefined
  let sent: unknown
  let isKnownToClient = false

  const send = Effect.fnUntraced(
    function* (reading: Reading) {
      if (peer.connection().signal.aborted) return
      const used = reading.used ?? (usage.contextUsed && (yield* call(usage.contextUsed(session))))
      // A session that has never called a model has nothing to show.
      if (used === undefined || (used === 0 && sent === undefined && !reading.afterStep)) return
      // After a load the backend may still be starting. After a step, a read that hangs must not hold up the next.
      const read = usage.read(session)
      const { contextSize: size, cost: amount } = yield* reading.used === undefined
        ? call(read)
        : Effect.timeout(read, deadline)
      if (!size) return
      const figures = { used, size, ...(amount !== undefined && { cost: { amount, currency: "USD" } }) }
      if (!reading.afterStep && Equal.equals(figures, sent)) return
      sent = figures
      yield* sendUpdate(peer, session.id, { sessionUpdate: "usage_update", ...figures })
    },
    Effect.catch((error) => Effect.logDebug("The usage could not be read", error)),
    Effect.catchDefect((defect) => Effect.logError("The usage could not be shown", defect)),
  )

  const sendAll = Effect.gen(function* () {
    if (!isKnownToClient) yield* ready
    while (next) {
      const reading = next
      next = undefined
      yield* send(reading)
    }
    yield* idle.open
  })

  const update = Effect.fnUntraced(function* (reading: Reading) {
    next = { ...reading, afterStep: reading.afterStep || next?.afterStep }
    if (yield* idle.close) yield* Effect.forkIn(sendAll, scope, { startImmediately: true })
  })

  const flush = Effect.suspend(() =>
    idle.isOpen() ? Effect.void : Effect.asVoid(Effect.timeoutOption(idle.await, deadline)),
  )

  return {
    update,
    flush,
    restart: Effect.fnUntraced(function* ({ history }) {
      sent = undefined
      isKnownToClient ||= history
      yield* update({})
      if (history) yield* flush
    }),
  }
})
