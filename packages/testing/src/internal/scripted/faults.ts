/** The log of port calls, and the faults that are waiting for them. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type { Call, Method, Target } from "./types.ts"
import { type Journal, makeJournal } from "./journal.ts"

interface Fault extends Target {
  readonly effect: Effect.Effect<unknown, Backend.BackendError>
}

export type Intercept = <A, R>(
  method: Method,
  sessionId: string | undefined,
  args: ReadonlyArray<unknown>,
  call: Effect.Effect<A, Backend.BackendError, R>,
) => Effect.Effect<A, Backend.BackendError, R>

export interface Faults {
  readonly calls: Journal<Call>
  readonly add: (method: Method, fault: Fault) => Effect.Effect<void>
  readonly heal: Effect.Effect<void>
  readonly intercept: Intercept
}

export const makeFaults = (): Faults => {
  const calls = makeJournal<Call>()
  const armed = new Set<{ readonly method: Method; readonly fault: Fault; left: number }>()

  const take = (method: Method, sessionId: string | undefined): Fault | undefined => {
    for (const entry of armed) {
      if (entry.method !== method || (entry.fault.sessionId ?? sessionId) !== sessionId) continue
      if (--entry.left <= 0) armed.delete(entry)
      return entry.fault
    }
    return undefined
  }

  return {
    calls,
    add: (method, fault) => Effect.sync(() => void armed.add({ method, fault, left: fault.times ?? 1 })),
    heal: Effect.sync(() => armed.clear()),
    intercept: (method, sessionId, args, call) =>
      Effect.suspend(() => {
        const fault = take(method, sessionId)
        calls.add({ method, sessionId, args })
        if (!fault) return call
        return fault.when === "after" ? Effect.tap(call, fault.effect) : Effect.andThen(fault.effect, call)
      }),
  }
}
