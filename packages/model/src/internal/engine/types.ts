/** What a driver works with. `CycleEngine` exports these types. */
import type * as Effect from "effect/Effect"
import type {
  Answer,
  Backend,
  BackendError,
  BackendHistory,
  BackendSessions,
  SessionInfo,
} from "@acp-lifetime/core/Backend"
import type { Content } from "@acp-lifetime/core/Content"
import type { CatalogChanged, CycleOutcome, Of, SessionEvent } from "@acp-lifetime/core/SessionEvent"
import type { Entry } from "./transcript.ts"

type Call<A = void> = Effect.Effect<A, BackendError>

/** A session that the engine holds in memory. */
export interface Session {
  readonly id: string
  readonly info: SessionInfo
  /** A JSON value of the driver's own. A change to it is stored with the next change to the history, or by `store`. */
  note: unknown
  title: string | undefined
  /** The events and memos of the finished cycles and of the running one, oldest first. */
  readonly entries: ReadonlyArray<Entry>
  readonly isRunning: boolean
}

/** What is known of a session without its history. */
export type Outline = Pick<Session, "info" | "note">

/** Records one call of the model. Anything that is written or recorded after `end` is dropped. */
export interface Step {
  readonly messageId: string
  /** Streams a piece of the reply. A piece whose `kind` or `native` differs from the one before begins a new part. */
  readonly write: (kind: "text" | "thought", text: string, native?: Of<"TextDelta">["native"]) => void
  /** Ends the part that is streaming, if there is one. */
  readonly endText: () => void
  /** Reports an event, and adds it to the history. JSON must be able to hold it. */
  readonly record: (event: SessionEvent) => void
  /** Adds a JSON value to the history, which clients never see. */
  readonly memo: (value: unknown) => void
  readonly end: (spent?: Pick<Of<"StepEnded">, "usage" | "cost" | "isUncounted" | "isLate">) => void
}

/** A cycle that is running. */
export interface Cycle {
  readonly session: Session
  /** The inputs in the intake, oldest first. */
  readonly unread: () => ReadonlyArray<Of<"InputAdmitted">>
  /** Moves these inputs, or else all, from the intake into the history. Returns those that were there. */
  readonly deliver: (inputIds?: ReadonlyArray<string>) => ReadonlyArray<Of<"InputAdmitted">>
  readonly beginStep: () => Step
  /** An id that is unique in the session. */
  readonly newId: () => string
  /** Puts a request to the user. Interrupting the wait withdraws the request, and so does the end of the cycle. */
  readonly ask: (request: Of<"PermissionAsked" | "QuestionAsked">) => Effect.Effect<Answer>
  /** Ends the cycle with this outcome, by interrupting its driver. */
  readonly stop: (outcome: CycleOutcome) => void
  /**
   * Stores the cycle so far, as the history should show it if the process dies now. `closing` returns the events that
   * would then end the cycle.
   */
  readonly checkpoint: (closing: () => ReadonlyArray<SessionEvent>) => Call
}

/**
 * Runs one cycle: it delivers the intake to the model until nothing is left to read. A stop interrupts it, and the cycle
 * ends once its finalizers have run. A failure fails the cycle.
 */
export type Driver = (cycle: Cycle) => Effect.Effect<CycleOutcome, unknown>

/** A turn that took place outside this engine. `reply` records what the model did in that turn. */
export interface PastTurn {
  readonly content: ReadonlyArray<Content>
  readonly reply: (step: Step) => void
}

/** A session to add. It gets the `id` unless another session has that one. */
export interface NewSession {
  readonly id?: string | undefined
  readonly directory: string
  readonly title?: string | undefined
  /** It is stored and reported, and a copy inherits it. Holding the model to it is up to the driver. */
  readonly allow?: SessionInfo["allow"]
  readonly note?: unknown
}

/** The services of the port, and what else a backend needs to build on them. */
export interface Engine {
  readonly backend: Backend["Service"]
  /** Its cuts change the engine's history alone. A driver whose model keeps a history of its own decorates it. */
  readonly history: BackendHistory["Service"]
  readonly list: BackendSessions["Service"]["list"]
  /** Every stored session, in no order. */
  readonly all: Call<ReadonlyArray<Outline>>
  /** Finds a session without reading its history, which `get` does. */
  readonly outline: (sessionId: string) => Call<Outline>
  readonly get: (sessionId: string) => Call<Session>
  readonly add: (session: NewSession, past?: ReadonlyArray<PastTurn>) => Call<Session>
  /** Adds turns to the end of a session's history. It fails as `busy` while a cycle runs or a rollback is staged. */
  readonly append: (sessionId: string, past: ReadonlyArray<PastTurn>) => Call
  /** Adds a session with the history that another has before an input, or with all of it. */
  readonly copy: (sourceId: string, before: string | undefined, session: NewSession) => Call<Session>
  /** Stores a session's note and title, also while a cycle runs. */
  readonly store: (sessionId: string) => Call
  /** Starts a cycle with no input, at once or after the running one. An interrupt calls it off. */
  readonly wake: (sessionId: string) => Call
  /**
   * Frees the memory of a session that is idle and completely stored. The next use reads the session from the store
   * again.
   */
  readonly release: (sessionId: string) => void
  /** Reports an event that is not stored. */
  readonly publish: (event: SessionEvent | CatalogChanged) => void
}
