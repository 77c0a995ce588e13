/** Reads what the journal holds of a session's turns, without starting its agent or running any of its work. */
import * as Effect from "effect/Effect"
import type { Agent } from "./internal/agents/agent.ts"
import { readOwner } from "./internal/agents/owners.ts"
import { readDelegation } from "./internal/delegation/record.ts"
import { readRequest, readTurns } from "./internal/journal/records.ts"
import { readLimitPause } from "./internal/runtime/state/limitPause.ts"
import { Journal, type JournalError } from "./Journal.ts"
import type { Ending, Pause, Request } from "./Turn.ts"

/** What the session's next runtime will find. */
export interface StoredTurns {
  /** The prompts and commands that wait for their turn. */
  readonly queue: ReadonlyArray<Request>
  /** The turn that was running when its host ended. With `goesOn` it will be run or resumed, and otherwise it was cut off. */
  readonly running: { readonly request: Request; readonly goesOn: boolean } | undefined
  /** The turns that have ended, oldest first. */
  readonly ended: ReadonlyArray<Ending>
}

/** Where a session belongs and why it is paused, as far as the journal knows. */
export interface Circumstances {
  readonly agent: Agent | undefined
  readonly directory: string | undefined
  /** Whether `Turns.delegate` started the session. */
  readonly isChild: boolean
  /** The usage limit at which the work last paused, if it has not gone on since. */
  readonly pause: Pause | undefined
}

/** Reads the turns of a session that has no runtime. */
export const read = Effect.fnUntraced(function* (
  sessionId: string,
): Effect.fn.Return<StoredTurns, JournalError, Journal> {
  const journal = yield* Journal
  const { queue, running, stopIsUnconfirmed, ended } = yield* readTurns(journal, sessionId)
  const queued = yield* Effect.forEach(queue, (accepted) => readRequest(journal, sessionId, accepted))
  const found = { queue: queued.flatMap((request) => request ?? []), running: undefined, ended }
  const request = running && (yield* readRequest(journal, sessionId, running))
  if (!running || !request) return found
  if (stopIsUnconfirmed) {
    return { ...found, ended: [...ended, { turnId: running.turnId, outcome: { _tag: "Stopped", intent: "cancel" } }] }
  }
  const goesOn = running.resumable || (!request.command && !running.inHistory)
  return { ...found, running: { request, goesOn } }
})

/** Reads the circumstances of a session that has no runtime. */
export const readCircumstances = Effect.fnUntraced(function* (
  sessionId: string,
): Effect.fn.Return<Circumstances, JournalError, Journal> {
  const journal = yield* Journal
  const owner = yield* readOwner(journal, sessionId)
  const { parent } = yield* readDelegation(journal, sessionId)
  const { current: pause } = yield* readLimitPause(journal, sessionId)
  return { agent: owner?.agent, directory: owner?.directory, isChild: parent !== undefined, pause }
})
