/**
 * Append-only logs on a `KeyValueStore`, whose `set` need not be atomic: on a file system it truncates, then writes.
 *
 * A record is written first, and then the head, which counts the records. A process killed during the first write
 * leaves a record that is not counted. One killed during the second leaves an empty head over whole records.
 */
import * as Effect from "effect/Effect"
import type { KeyValueStore, KeyValueStoreError } from "effect/persistence/KeyValueStore"
import * as Schema from "effect/Schema"
import { BackendError } from "@acp-lifetime/core/Backend"
import { unstorable } from "./store.ts"

const version = 1
const Versioned = Schema.fromJsonString(Schema.Struct({ version: Schema.Int, data: Schema.optional(Schema.Unknown) }))
const Head = Schema.Struct({ length: Schema.Int.check(Schema.isGreaterThanOrEqualTo(0)) })

type Call<A = void> = Effect.Effect<A, BackendError>

/** A list of records that can only be added to, or removed as a whole. */
export interface Log<A> {
  readonly length: Call<number>
  readonly read: (index: number) => Call<A>
  /** With `at`, refuses unless the log has that length. */
  readonly append: (record: A, at?: number) => Call
  readonly remove: Call
}

const failed = (message: string): BackendError => new BackendError({ reason: "failed", message })

const unreachable = (error: KeyValueStoreError): BackendError => failed(`The history store failed: ${error.message}`)

const damaged = (key: string): BackendError =>
  failed(`The stored record "${key}" is damaged or missing. It was left as it is: restore it from a backup.`)

const decode = Effect.fnUntraced(function* <A>(schema: Schema.Codec<A, unknown>, key: string, text?: string) {
  const record = yield* Effect.mapError(Schema.decodeUnknownEffect(Versioned)(text), () => damaged(key))
  if (record.version > version)
    return yield* failed(
      `The stored record "${key}" has format version ${record.version}, and this release reads ${version}. Upgrade acp-lifetime.`,
    )
  return yield* Effect.mapError(Schema.decodeUnknownEffect(schema)(record.data), () => damaged(key))
})

/** The log whose keys begin with `name`. It need not exist yet. */
export const make = <A>(store: KeyValueStore, name: string, schema: Schema.Codec<A, unknown>): Log<A> => {
  const headKey = `${name}.head`
  const keyOf = (index: number) => `${name}.${index}`
  const get = (key: string) => Effect.mapError(store.get(key), unreachable)
  const remove = (key: string) => Effect.mapError(store.remove(key), unreachable)
  const encode = (data: unknown) => Effect.mapError(Schema.encodeEffect(Versioned)({ version, data }), unstorable)
  const set = (key: string, text: string) => Effect.mapError(store.set(key, text), unreachable)
  const setHead = (length: number) => Effect.flatMap(encode({ length }), (text) => set(headKey, text))

  const head = Effect.gen(function* () {
    const text = yield* get(headKey)
    if (text) return { ...(yield* decode(Head, headKey, text)), written: true }
    let length = 0
    while ((yield* get(keyOf(length))) !== undefined) length++
    return { length, written: false }
  })

  return {
    length: Effect.map(head, ({ length }) => length),
    read: (index) => Effect.flatMap(get(keyOf(index)), (text) => decode(schema, keyOf(index), text)),
    append: Effect.fnUntraced(function* (record, at) {
      const text = yield* encode(record)
      yield* Effect.mapError(decode(schema, name, text), unstorable)
      const { length, written } = yield* head
      if (at !== undefined && at !== length)
        return yield* failed("Another process has changed this session. Restart this one to load the change.")
      if (!written) yield* setHead(length)
      yield* set(keyOf(length), text)
      // A head that could not be written may still have been emptied, which counts the record.
      yield* setHead(length + 1).pipe(Effect.tapError(() => Effect.ignore(remove(keyOf(length)))))
    }, Effect.uninterruptible),
    remove: Effect.gen(function* () {
      const { length } = yield* head
      yield* setHead(0)
      for (let index = length; index >= 0; index--) yield* remove(keyOf(index))
      yield* remove(headKey)
    }).pipe(Effect.uninterruptible),
  }
}
