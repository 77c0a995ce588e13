/** What the engine stores, which is a list of changes for each session. `keyStore.ts` and `fileStore.ts` keep such lists. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Allow, BackendError } from "@acp-lifetime/core/Backend"
import { Cycle } from "./transcript.ts"

/** All that is stored of a session beside its cycles. */
export const Header = Schema.Struct({
  id: Schema.String,
  directory: Schema.String,
  title: Schema.optional(Schema.String),
  updatedAt: Schema.Finite,
  started: Schema.Finite,
  ended: Schema.Finite,
  permissions: Schema.Array(
    Schema.Struct({
      action: Schema.String,
      resource: Schema.String,
      effect: Schema.Literals(["allow", "deny", "ask"]),
    }),
  ),
  allow: Schema.optional(Allow),
  /** The driver's own value. */
  note: Schema.optional(Schema.Unknown),
})
export type Header = typeof Header.Type

/**
 * Keeps the first `keep` cycles, and adds `cycles` after them. With `continues`, the first of those begins with that many
 * entries of the checkpoint that it replaces.
 */
export const Change = Schema.Struct({
  session: Header,
  keep: Schema.Int,
  cycles: Schema.Array(Cycle),
  continues: Schema.optional(Schema.Int),
})
export type Change = typeof Change.Type

/** A session as it is read back from the store. */
export interface Stored {
  readonly header: Header
  readonly cycles: Array<Cycle>
  /** A number that differs after each change. It is 0 for a session that has not been stored. */
  readonly revision: number
}

/** The result of a change. */
export interface Saved {
  readonly revision: number
  /** The cycles of the change, in a form that may take less memory. */
  readonly cycles: ReadonlyArray<Cycle>
}

type Call<A = void> = Effect.Effect<A, BackendError>

/** Where sessions are kept. */
export interface Store {
  readonly load: (sessionId: string) => Call<Stored | undefined>
  /** What `load` would give as the header. It is absent if the store has to read the history for that. */
  readonly headerOf?: (sessionId: string) => Call<Header | undefined>
  /**
   * It is refused unless the session has `revision`, and then as `busy` if that is 0. A checkpoint
   * need only survive the death of the process.
   */
  readonly save: (change: Change, revision: number, options: { readonly isCheckpoint: boolean }) => Call<Saved>
  /** Whether another process has changed the session. It is absent if the store is for one process at a time. */
  readonly hasChanged?: (sessionId: string, revision: number) => Call<boolean>
  readonly remove: (sessionId: string) => Call
  readonly headers: Call<ReadonlyArray<Header>>
}

/** The store of a backend that keeps its sessions in memory alone. */
export const none: Store = {
  load: () => Effect.undefined,
  save: ({ cycles }, revision) => Effect.succeed({ revision: revision + 1, cycles }),
  remove: () => Effect.void,
  headers: Effect.succeed([]),
}

/** The refusal of a new session whose id another has. */
export const idIsTaken = (id: string): BackendError =>
  new BackendError({ reason: "busy", message: `There is a session "${id}" already.` })

/** One record that cannot be read back would make the whole history unreadable. */
export const unstorable = (): BackendError =>
  new BackendError({ reason: "failed", message: "The history holds a value that cannot be stored as JSON." })

/** Makes a stored change in a list of cycles. */
export function applyChange(cycles: Array<Cycle>, change: Omit<Change, "session">): void {
  const [replaced] = cycles.splice(change.keep)
  const start = replaced?.entries.slice(0, change.continues ?? 0) ?? []
  for (const [index, cycle] of change.cycles.entries())
    cycles.push(index === 0 ? { ...cycle, entries: start.concat(cycle.entries) } : cycle)
}

/** An id that is safe to use in a store's key. */
export const newSessionId = (): string => `ses_${crypto.randomUUID()}`
