/** The engine with a driver that calls the host's step until the model has nothing more to read or do. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { KeyValueStore } from "effect/persistence/KeyValueStore"
import * as Content from "@acp-lifetime/core/Content"
import * as Engine from "../engine/backend.ts"
import type { InnerDriver } from "../engine/cycles.ts"
import * as History from "../engine/history.ts"
import type { Session } from "../engine/session.ts"
import type { Cycle } from "../engine/types.ts"
import { messagesOf } from "./messages.ts"
import { runStep, type Unsaved } from "./step.ts"
import type { Host, Message, Step } from "./types.ts"

/** What the model has read of each history. A rollback replaces a session's list of cycles, and so its messages. */
const messagesByHistory = new WeakMap<Session["cycles"], Array<Message>>()

/** A running cycle's output is stored this long after it has appeared, which bounds what a kill loses. */
const checkpointDelay = "1 second"

/** A checkpoint that fails is made up for by the next one, or by the write at the cycle's end. */
const keepSaving = (cycle: Cycle, unsaved: Unsaved): Effect.Effect<never> =>
  unsaved.isDue.await.pipe(
    Effect.andThen(Effect.sleep(checkpointDelay)),
    Effect.andThen(unsaved.isDue.close),
    Effect.andThen(() => Effect.ignore(cycle.checkpoint(() => unsaved.closing()))),
    Effect.forever,
  )

const driverFor = (step: Step, { isDurable }: { readonly isDurable: boolean }): InnerDriver =>
  Effect.fnUntraced(function* (cycle, session, cycles) {
    const history = messagesByHistory.get(session.cycles) ?? [...messagesOf(session.entries)]
    messagesByHistory.set(session.cycles, history)
    const unsaved: Unsaved = { isDue: Latch.makeUnsafe(), closing: () => [] }
    if (isDurable) yield* Effect.forkScoped(keepSaving(cycle, unsaved), { startImmediately: true })
    let more = false
    for (;;) {
      if (session.running && Deferred.isDoneUnsafe(session.running.stop)) return yield* Effect.never
      const messages = messagesOf(cycle.deliver())
      history.push(...messages)
      if (messages.length === 0 && !more) return { _tag: "Completed" } as const
      // The input is stored before the model reads it. Otherwise a restart would treat the input as unread, and run it
      // again.
      if (messages.length > 0) yield* cycle.checkpoint(() => [])
      more = yield* runStep(step, {
        cycle,
        session,
        history,
        unsaved,
        background: (work) => cycles.background(session, work),
      })
      // This yield is for fairness, and nothing relies on it for order. Without it, steps that never wait would keep
      // other sessions, and the fiber that brings a stop, from running.
      if (more) yield* Effect.yieldNow
    }
  }, Effect.scoped)

/** Builds the engine and the host's service over one store. */
export const make = Effect.fnUntraced(function* (step: Step, store: KeyValueStore | undefined) {
  const { engine, sessions, cycles } = yield* Engine.make(driverFor(step, { isDurable: store !== undefined }), store)
  const host: Host = {
    post: (sessionId, content, { origin = "synthetic", wake = true, ...sender } = {}) =>
      sessions.locked(sessionId, (session) => {
        const inputId = session.newId()
        const enqueue = cycles.enqueue(session, { ...sender, inputId, origin, content: Content.from(content) }, wake)
        return Effect.as(origin === "user" ? Effect.andThen(History.commit(session), enqueue) : enqueue, inputId)
      }),
    background: (sessionId, work) =>
      Effect.flatMap(sessions.get(sessionId), (session) => cycles.background(session, work)),
    publish: (event) => Effect.sync(() => engine.publish(event)),
  }

  return { engine, host }
})
