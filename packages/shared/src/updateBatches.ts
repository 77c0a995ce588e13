/**
 * How a session's updates travel to a client. A batch is a JSON array of updates. A `Replayed` has a number as its
 * `updates`, and that many updates follow it, so no message grows with the length of a session.
 */
import { at, fieldsOf } from "./json.ts"

/** A batch ends with the update that brings it to this many characters. */
const batchLength = 256 * 1024

interface Update {
  readonly _tag: string
  readonly updates?: ReadonlyArray<unknown>
}

const flattened = (update: Update): ReadonlyArray<unknown> =>
  update.updates ? [{ ...update, updates: update.updates.length }, ...update.updates] : [update]

/** Makes each batch only when it is asked for, because a replay may leave its large texts in a file until then. */
export function* batchesOf(updates: ReadonlyArray<Update>): Generator<string> {
  let batch = ""
  for (const update of updates.flatMap(flattened)) {
    batch += (batch === "" ? "[" : ",") + JSON.stringify(update)
    if (batch.length < batchLength) continue
    yield `${batch}]`
    batch = ""
  }
  if (batch !== "") yield `${batch}]`
}

/** Reads the batches of one stream, in order. */
export class BatchReader {
  #replay: { readonly head: unknown; readonly count: number; readonly updates: Array<unknown> } | undefined

  /** Gives the updates that this batch completes. They are not decoded. */
  read(batch: string): Array<unknown> {
    const completed: Array<unknown> = []
    for (const update of JSON.parse(batch) as ReadonlyArray<unknown>) {
      const count = at(update, "updates")
      if (this.#replay) this.#replay.updates.push(update)
      else if (typeof count === "number") this.#replay = { head: update, count, updates: [] }
      else completed.push(update)
      if (!this.#replay || this.#replay.updates.length < this.#replay.count) continue
      completed.push({ ...fieldsOf(this.#replay.head), updates: this.#replay.updates })
      this.#replay = undefined
    }
    return completed
  }
}
