/**
 * The journal's record `agent`, version 1, which says whose a session is. Every later release must read it.
 *
 * Sessions are known by their ids alone, and two agents may give out the same id. The later session then gets the id with a
 * suffix, as in `ses_1~2`, and its record keeps the id by which its agent knows it.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { SessionInfo } from "../../Backend.ts"
import type { Journal, JournalError } from "../../Journal.ts"
import { agentName, decode, turnsName } from "../journal/records.ts"
import { Agent, type Choice, keyOf, StoredLaunch } from "./agent.ts"

const Owner = Schema.Struct({
  version: Schema.Literal(1),
  agent: Agent,
  /** The id by which the agent knows the session. It is null once the agent has given that id to a newer session. */
  idInAgent: Schema.NullOr(Schema.String),
  launch: Schema.optional(StoredLaunch),
  /** The session's directory when it was given that launch. */
  directory: Schema.optional(Schema.String),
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

/** Records that a session is on this agent, which knows it as `inAgent`. */
export const writeOwner = (
  journal: Journal["Service"],
  sessionId: string,
  { agent, launch }: Choice,
  { id: idInAgent, directory }: Pick<SessionInfo, "id" | "directory">,
): Effect.Effect<void, JournalError> =>
  journal.write(sessionId, agentName, {
    version: 1,
    agent,
    idInAgent,
    ...(launch && { launch, directory }),
  } satisfies Owner)

const nthId = (idInAgent: string, count: number): string => (count === 1 ? idInAgent : `${idInAgent}~${count}`)

const isOn = (owner: Owner, { agent, launch }: Choice): boolean =>
  keyOf(owner.agent) === keyOf(agent) && owner.launch?.digest === launch?.digest

/** Removes the record of a session that this agent has deleted. */
export const forgetOwner = Effect.fnUntraced(function* (
  journal: Journal["Service"],
  choice: Choice,
  idInAgent: string,
): Effect.fn.Return<void, JournalError> {
  for (let count = 1; ; count += 1) {
    const sessionId = nthId(idInAgent, count)
    const owner = yield* readOwner(journal, sessionId)
    if (!owner) return
    if (owner.idInAgent !== idInAgent || !isOn(owner, choice)) continue
    // The records with a suffix are found by counting, so one that has a successor must stay.
    const hasSuccessor = (yield* readOwner(journal, nthId(idInAgent, count + 1))) !== undefined
    return yield* journal.write(sessionId, agentName, hasSuccessor ? { ...owner, idInAgent: null } : undefined)
  }
})

/** Whether the journal knows a session of this id. A session of the default agent may have turns and no owner. */
export const isRecorded = Effect.fnUntraced(function* (
  journal: Journal["Service"],
  sessionId: string,
): Effect.fn.Return<boolean, JournalError> {
  return (
    (yield* journal.read(sessionId, agentName)) !== undefined ||
    (yield* journal.read(sessionId, turnsName)) !== undefined
  )
})

/** Records a session that an agent has just made, and gives it an id that no other session has. Calls must not overlap. */
export const recordOwner = Effect.fnUntraced(function* (
  journal: Journal["Service"],
  choice: Choice,
  session: SessionInfo,
  isOpen: (sessionId: string) => boolean,
): Effect.fn.Return<string, JournalError> {
  for (let count = 1; ; count += 1) {
    const sessionId = nthId(session.id, count)
    if (!(yield* isRecorded(journal, sessionId)) && !isOpen(sessionId)) {
      yield* writeOwner(journal, sessionId, choice, session)
      return sessionId
    }
    const earlier = yield* readOwner(journal, sessionId)
    // An agent that gives an id out again has forgotten the earlier session, whose id must not lead to the new one.
    if (earlier?.idInAgent === session.id && isOn(earlier, choice)) {
      yield* journal.write(sessionId, agentName, { ...earlier, idInAgent: null } satisfies Owner)
    }
  }
})
