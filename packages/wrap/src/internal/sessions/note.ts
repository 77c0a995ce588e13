/** What is stored with a session beside its history: where the agent keeps its own copy of the conversation. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Backend } from "@acp-lifetime/core"
import { failure } from "../process/connection.ts"

/** A request that has changed a setting of a session, without the session's id and without its `_meta`. */
export const Setting = Schema.Struct({ method: Schema.String, params: Schema.Record(Schema.String, Schema.Unknown) })
export type Setting = typeof Setting.Type

/** The `note` of a session in the engine. */
export const Note = Schema.Struct({
  version: Schema.Literal(1),
  /** The name of the agent whose session this is. */
  agent: Schema.String,
  /** The agent's id for the session. It differs from the session's own once a restart or a rollback has replaced it. */
  agentSessionId: Schema.optional(Schema.String),
  /** The agent's earlier ids for it. They are left out of the list of sessions, and deleted with the session. */
  formerIds: Schema.Array(Schema.String),
  /** Most agents store nothing before a prompt, and may or may not have stored a prompt that they never answered. */
  progress: Schema.Literals(["unprompted", "prompted", "answered"]),
  /** True if the agent has lost the conversation, so that the next prompt has to retell it. */
  needsRetelling: Schema.optional(Schema.Boolean),
  /** The agent's own goal is `set` from the time at which it was set or resumed. After a stop it is `stopping`, until the agent is told. */
  goal: Schema.optional(Schema.Literals(["set", "stopping"])),
  /** True if the host chose the title, which the agent's own then does not replace. */
  hasOwnTitle: Schema.optional(Schema.Boolean),
  /** The mode, model and options that a client has set, in the order of their latest changes. */
  settings: Schema.optional(Schema.Array(Setting)),
  /**
   * The gateways that the session's model calls have used, by their names in `Access`. Addresses and keys are never
   * stored.
   */
  gateways: Schema.optional(Schema.Array(Schema.String)),
  /** In US dollars: the session's total, and the agent's latest figure, which may start again from 0 in a new process. */
  cost: Schema.optional(Schema.Struct({ total: Schema.Finite, reported: Schema.Finite })),
})
export type Note = typeof Note.Type

/** Reads a stored note. */
export const decodeNote = (sessionId: string, stored: unknown): Effect.Effect<Note, Backend.BackendError> =>
  Effect.mapError(Schema.decodeUnknownEffect(Note)(stored), () =>
    failure(`The session ${sessionId} was stored by another backend, or by a newer release of acp-lifetime.`),
  )

/**
 * Gives the note for a session that continues in another of the agent's sessions. Without an id, the session continues
 * in a new one.
 */
export const movedTo = (note: Note, agentSessionId: string | undefined): Note => ({
  ...note,
  agentSessionId,
  formerIds: [...note.formerIds, ...(note.agentSessionId === undefined ? [] : [note.agentSessionId])],
  ...(agentSessionId === undefined && { progress: "unprompted" }),
})
