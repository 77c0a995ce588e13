/**
 * The journal's record `agent`, version 1, which says whose a session is. Every later release must read it.
 *
 * Sessions are known by their ids alone, and two agents may give out the same id. The later session then gets the id with a
 * suffix, as in `ses_1~2`, and its record keeps the id by which its agent knows it.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Journal, JournalError } from "../../Journal.ts"
import { agentName, decode, turnsName } from "../journal/records.ts"
import { Agent, keyOf } from "./agent.ts"

const Owner = Schema.Struct({
  version: Schema.Literal(1),
  agent: Agent,
  /** The id by which the agent knows the session. It is null once the agent has given that id to a newer session. */
  idInAgent: Schema.NullOr(Schema.String),
})

/** The agent that a session is on. */
export type Owner = typeof Owner.Type

/** Gives `undefined` for a session that was not made through `Agents.layer`. */
export const readOwner = (
  journal: Journal["Service"],
  sessionId: string,
): Effect.Effect<Owner | undefined, JournalError> =>
  Effect.flatMap(journal.read(sessionId, agentName), (stored) =>
    decode(Schema.UndefinedOr(Owner), sessionId, agentName, stored),
  )

/**
 * Records a session that `agent` has just made, and gives it an id that no other session has. Calls must not overlap. A
 * session of the default agent may have no such record, so an id is also taken if it has turns or `isOpen` is true for it.
 */
export const recordOwner = Effect.fnUntraced(function* (
  journal: Journal["Service"],
  agent: Agent,
  idInAgent: string,
  isOpen: (sessionId: string) => boolean,
): Effect.fn.Return<string, JournalError> {
  for (let count = 1; ; count += 1) {
    const sessionId = count === 1 ? idInAgent : `${idInAgent}~${count}`
    const earlier = yield* readOwner(journal, sessionId)
    if (!earlier && (yield* journal.read(sessionId, turnsName)) === undefined && !isOpen(sessionId)) {
      yield* journal.write(sessionId, agentName, { version: 1, agent, idInAgent } satisfies Owner)
      return sessionId
    }
    // An agent that gives an id out again has forgotten the earlier session, whose id must not lead to the new one.
    if (earlier?.idInAgent === idInAgent && keyOf(earlier.agent) === keyOf(agent)) {
      yield* journal.write(sessionId, agentName, { ...earlier, idInAgent: null } satisfies Owner)
    }
  }
})
