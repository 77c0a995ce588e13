/**
 * What the `KeyValueStore` of `FileStore.layer` can do beyond keys and values. It appends to two files for each session,
 * and keeps the processes that share it apart. The journal and the cycle engine use this ability when their store has it.
 */
import type * as Effect from "effect/Effect"
import type { KeyValueStore } from "effect/persistence/KeyValueStore"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"

/**
 * `owned` means that another process is at work on the session, and `changed` that another has written to it since this
 * one read it. `message` is shown to users.
 */
export class StoreError extends Schema.TaggedError<StoreError>()("StoreError", {
  reason: Schema.Literals(["owned", "changed", "failed"]),
  message: Schema.String,
}) {}

type Call<A = void, R = never> = Effect.Effect<A, StoreError, R>

/** Every write survives the death of its process. */
export interface WriteOptions {
  /** With `false`, the write does not wait for the disk, so a power cut may lose it until a later write is flushed. */
  readonly flush?: boolean | undefined
  /** Says that no item of the record's lists is ever changed, so that the journal need not encode it again at the next write. */
  readonly itemsAreFinal?: boolean | undefined
}

/** The named JSON records of each session, whose writer must hold its claim. A list in a record is stored as its difference from the previous write. */
export interface JournalFiles {
  readonly sessions: Call<ReadonlyArray<string>>
  readonly read: (sessionId: string, name: string) => Call<unknown>
  /** Writing `undefined` removes the record, which is possible on a full disk too. */
  readonly write: (sessionId: string, name: string, record: unknown, options?: WriteOptions) => Call
}

/** One line of a history. Both parts are JSON with no white space. */
export interface Line {
  readonly body: string
  /** What a list shows of the session, from this line on. */
  readonly summary?: string | undefined
}

/** The history of each session, as a list of lines. */
export interface HistoryFiles {
  /**
   * Passes on each line with the offset of its body, and gives the size that it has read. `onLine` throws if it finds damage. It fails as `owned` if
   * another process is at work on the session.
   */
  readonly read: (sessionId: string, onLine: (line: Line, offset: number) => void) => Call<number>
  /** The latest summary of a history, which is found without reading any body. It fails as `read` does. */
  readonly summaryOf: (sessionId: string) => Call<string | undefined>
  /** Reads some bytes of a history again, as text. It throws if that fails. */
  readonly readAt: (sessionId: string, offset: number, length: number) => string
  /** How many bytes a text takes in a history. */
  readonly bytesOf: (text: string) => number
  /** It is 0 if there is no such history. */
  readonly sizeOf: (sessionId: string) => Call<number>
  /** Fails as `changed` unless the history has this `size`, which is 0 for a new one. It gives the new size, and the offset of the body. */
  readonly append: (
    sessionId: string,
    line: Line,
    options: WriteOptions & { readonly size: number },
  ) => Call<{ readonly size: number; readonly offset: number }>
  readonly remove: (sessionId: string) => Call
  /** The latest summary of each history that can be read. */
  readonly summaries: Call<ReadonlyArray<string>>
}

/** Which process may change a session. None of these calls waits for the disk. */
export interface Owners {
  /**
   * Fails as `owned` if another process is at work on the session. Until the scope closes, `claim` then fails as `changed`
   * once another process has written the session's turns or changed its budget. The effect that it gives says whether that has happened.
   */
  readonly open: (sessionId: string) => Call<Effect.Effect<boolean>, Scope.Scope>
  /** Makes this process the session's owner until the scope closes. */
  readonly claim: (sessionId: string) => Call<void, Scope.Scope>
  /** Tells other processes that the owner has worked on the session, for an owner that does not store its turns. */
  readonly noteVisit: (sessionId: string) => Call
}

/** The ability as a whole. */
export interface SessionFiles {
  readonly journal: JournalFiles
  readonly history: HistoryFiles
  readonly owners: Owners
  /** When the machine started, in milliseconds since the epoch. Writes from before then that were not flushed may be lost. */
  readonly bootedAt: number
}

const key = Symbol.for("acp-lifetime/SessionFiles")

/**
 * Adds the ability to a store. A store that wraps this one, as `KeyValueStore.prefix` does, must not inherit it, because
 * the files would bypass the wrapper.
 */
export const addTo = (store: KeyValueStore, files: SessionFiles): KeyValueStore =>
  Object.defineProperty(store, key, { value: files, enumerable: false })

/** The ability of a store, if it has it. */
export const of = (store: KeyValueStore): SessionFiles | undefined => Object.getOwnPropertyDescriptor(store, key)?.value
