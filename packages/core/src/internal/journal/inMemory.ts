/** The journal of a host that provides none. It lasts as long as the process. */
import * as Effect from "effect/Effect"
import type { Journal } from "./service.ts"
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"
import { agentName } from "./names.ts"

/** Past this many records, the journal forgets the one that was written longest ago. */
const mostRecords = 10_000

/** A record's name has no dot, so no two pairs give the same key. */
const keyOf = (sessionId: string, name: string): string => `${name}.${sessionId}`

/** Makes an empty journal. */
export function journalInMemory(): Journal["Service"] {
  const bounded = new BoundedMap<string, unknown>(mostRecords)
  // A session cannot be opened without the small record of its agent, so those are never forgotten.
  const agents = new Map<string, unknown>()
  const recordsFor = (name: string) => (name === agentName ? agents : bounded)
  const sessionOf = (key: string): string => key.slice(key.indexOf(".") + 1)
  return {
    sessions: Effect.sync(() => [...new Set([...agents.keys(), ...bounded.keys()].map(sessionOf))]),
    read: (sessionId, name) => Effect.sync(() => recordsFor(name).get(keyOf(sessionId, name))),
    write: (sessionId, name, record) =>
      Effect.sync(() => {
        if (record === undefined) recordsFor(name).delete(keyOf(sessionId, name))
        else recordsFor(name).set(keyOf(sessionId, name), record)
      }),
  }
}
