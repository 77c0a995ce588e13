/** The journal of a host that provides none. It lasts as long as the process. */
import * as Effect from "effect/Effect"
import type { Journal } from "../../Journal.ts"
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"

/** Past this many records, the journal forgets the one that was written longest ago. */
const mostRecords = 10_000

/** A record's name has no dot, so no two pairs give the same key. */
const keyOf = (sessionId: string, name: string): string => `${name}.${sessionId}`

/** Makes an empty journal. */
export function journalInMemory(): Journal["Service"] {
  const records = new BoundedMap<string, unknown>(mostRecords)
  return {
    read: (sessionId, name) => Effect.sync(() => records.get(keyOf(sessionId, name))),
    write: (sessionId, name, record) =>
      Effect.sync(() => {
        if (record === undefined) records.delete(keyOf(sessionId, name))
        else records.set(keyOf(sessionId, name), record)
      }),
  }
}
