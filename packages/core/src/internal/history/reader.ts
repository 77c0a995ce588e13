/** Reads a session's turns from the backend, and checks that the session is at rest before its history is changed. */
import * as Effect from "effect/Effect"
import { BackendError, type BackendHistory, type Snapshot } from "../../Backend.ts"
import type { Settings } from "../../Limits.ts"
import { Busy } from "../../Turn.ts"
import type { AgentServices } from "../agents/agent.ts"
import { retried, within } from "../calls.ts"
import type { Registry } from "../runtime/registry.ts"
import { entries, type Entry, surelyWhole } from "./boundaries.ts"

/** Says whether a caller can do with the latest turns of a session. If not, the whole history is read. */
export type Suffices = (latest: ReadonlyArray<Entry>) => boolean

/** How much of a history is read for a caller that may need only its end. */
const lastCycles = 8

/** A session in which the backend runs nothing. */
export interface AtRest {
  readonly port: BackendHistory["Service"]
  readonly snapshot: Snapshot
  readonly turns: ReadonlyArray<Entry>
}

/** The reads that fork, rollback, undo and redo share. */
export interface Reader {
  /** The agent of the session that is read. */
  readonly agent: AgentServices
  readonly limits: Settings
  readonly snapshot: (sessionId: string) => Effect.Effect<Snapshot, BackendError>
  readonly turns: (sessionId: string, suffices?: Suffices) => Effect.Effect<ReadonlyArray<Entry>, BackendError>
  /**
   * Reads the session, and fails if the backend is running it. Call this behind the gate. The gate rules out this host's
   * turns, but only the backend knows of anyone else's.
   */
  readonly atRest: (
    sessionId: string,
    options: { readonly allowBackground: boolean; readonly suffices?: Suffices | undefined },
  ) => Effect.Effect<AtRest, Busy | BackendError>
}

const foreignRun = (): Busy =>
  new Busy({ reason: "foreign-run", message: "The backend is still running this session. Wait for it, or stop it." })

/** A backend that refuses a cut as busy is running something that this host does not own. */
export const asBusy = (error: BackendError): BackendError | Busy => (error.reason === "busy" ? foreignRun() : error)

/** Makes a `Reader` for a session on this agent. */
export function makeReader(registry: Registry, agent: AgentServices, limits: Settings): Reader {
  const { backend, history: port } = agent
  const { callDeadline, cutDeadline } = limits

  const read = (sessionId: string, end?: { readonly lastCycles: number }): Effect.Effect<Snapshot, BackendError> =>
    retried(backend.snapshot(sessionId, { after: 0, ...end })).pipe(within(callDeadline, "read the session"))

  const turnsIn = ({ session, events }: Snapshot): Effect.Effect<ReadonlyArray<Entry>> =>
    Effect.map(registry.recorded(session.id), (recorded) => entries(session.id, events, recorded))

  const readTurns = Effect.fnUntraced(function* (sessionId: string, suffices: Suffices | undefined) {
    const snapshot = yield* read(sessionId, suffices && { lastCycles })
    const turns = yield* turnsIn(snapshot)
    if (snapshot.omittedUntil === undefined) return { snapshot, turns }
    const latest = surelyWhole(turns, (turnId) => backend.inputId(sessionId, turnId))
    if (suffices?.(latest)) return { snapshot, turns: latest }
    const whole = yield* read(sessionId)
    return { snapshot: whole, turns: yield* turnsIn(whole) }
  })

  const atRest: Reader["atRest"] = Effect.fnUntraced(function* (sessionId, { allowBackground, suffices }) {
    if (!port) return yield* new BackendError({ reason: "invalid", message: "This backend cannot fork or roll back." })
    const activity = yield* retried(port.activity(sessionId)).pipe(within(cutDeadline, "say what is running"))
    const found = activity.running ? undefined : yield* readTurns(sessionId, suffices)
    if (!found || found.snapshot.running) return yield* foreignRun()
    if (activity.background && !allowBackground) {
      const message = "Background work has yet to report back. Wait for it, or close the session to stop it."
      return yield* new Busy({ reason: "background", message })
    }
    return { port, ...found }
  })

  const turns: Reader["turns"] = (sessionId, suffices) =>
    Effect.map(readTurns(sessionId, suffices), (found) => found.turns)

  return { agent, limits, snapshot: (sessionId) => read(sessionId), turns, atRest }
}
