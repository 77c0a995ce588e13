/** Creates the session of a delegated child, which is allowed no more than its parent. */
import * as Effect from "effect/Effect"
import { Allow, BackendError, type SessionInfo } from "../../Backend.ts"
import type { TypedCommand } from "../../SessionEvent.ts"
import type { Refused } from "../../Turn.ts"
import type { CreateOptions } from "../createSession.ts"
import { notStored } from "../runtime/fromConsumers/attachment.ts"
import type { Runtime } from "../runtime/runtime.ts"
import { sessionsOf } from "./access.ts"
import { writeDelegation } from "./record.ts"

/**
 * The options of `Turns.delegate`. Those of `Sessions.create` are passed on. `agent` and `directory` default to the parent's,
 * and `allow` to the most that the child may have. `title` is the name under which the child is shown.
 */
export interface DelegateOptions extends Omit<CreateOptions, "directory"> {
  readonly directory?: string | undefined
  /** Runs this command in the child, in place of prompting. The content is then what is sent along with the command. */
  readonly command?: TypedCommand | undefined
}

/**
 * The highest level that surely allows a child no more than its parent. A parent without a level follows rules that the
 * library cannot see, and the level `edit` covers only the parent's own directory.
 */
const highestLevel = ({ allow = "read", directory }: SessionInfo, childDirectory: string): Allow =>
  allow === "edit" && childDirectory !== directory ? "read" : allow

/** Creates a session, and records whose child it is, so that no list shows it as a thread. */
export const createChild = Effect.fnUntraced(function* (
  { services, info, children }: Runtime,
  { command: _, agent = services.agent, directory = info.directory, ...options }: DelegateOptions,
): Effect.fn.Return<{ readonly id: string; readonly title: string }, Refused | BackendError> {
  const highest = highestLevel(info, directory)
  const { allow = highest } = options
  if (Allow.literals.indexOf(allow) > Allow.literals.indexOf(highest)) {
    const message = `A child is allowed no more than its parent, so its allow can be "${highest}" at most, not "${allow}".`
    return yield* new BackendError({ reason: "invalid", message })
  }
  const title = options.title?.trim() || "Subagent"
  const sessions = yield* sessionsOf(services)
  const { id } = yield* sessions.create({ ...options, agent, directory, allow, title })
  const parent = { sessionId: info.id, depth: (children.parent?.depth ?? 0) + 1 }
  yield* Effect.mapError(writeDelegation(services.journal, id, { version: 1, parent, children: [] }), notStored)
  return { id, title }
})
