/**
 * Fork, rollback, undo and redo. Each asks the agent to fork its own copy of the conversation, so that the model
 * forgets the turns that are removed from the history. After a rollback the session continues in that fork, and a redo
 * returns to the agent's earlier session.
 */
import { Backend } from "@acp-lifetime/core"
import { type CycleEngine } from "@acp-lifetime/model"
import * as Effect from "effect/Effect"
import type { Abilities } from "../process/abilities.ts"
import { asBackendError, type CallError, failure } from "../process/connection.ts"
import { type Place, placeBefore } from "../turns/cursors.ts"
import { stringAt } from "@acp-lifetime/shared/json"
import type { WrappedSession } from "../sessions/wrappedSession.ts"
import { closeInAgent } from "../sessions/closedSessions.ts"
import type { Registry } from "../sessions/registry.ts"
import { movedTo, type Note } from "../sessions/note.ts"

type Call<A = void> = Effect.Effect<A, Backend.BackendError>
type History = Backend.BackendHistory["Service"]

const invalid = (message: string): Backend.BackendError => new Backend.BackendError({ reason: "invalid", message })

const noCursor = "The agent has announced no place before that turn, so it cannot cut its history there."

/** The agent's copy of a conversation. Without an id, the conversation goes on in a new session. */
type Copy = Pick<Note, "agentSessionId" | "needsRetelling">

/** Decorates the engine's history. `commitStaged` is for the next input, which makes a staged rollback final. */
export const make = (
  engine: CycleEngine.Engine,
  registry: Registry,
  abilities: Call<Abilities>,
): { readonly history: History; readonly commitStaged: (wrapped: WrappedSession) => Call } => {
  const inner = engine.history
  /** The fork that a staged rollback will go on in. */
  const staged = new WeakMap<WrappedSession, Copy>()
  /** The notes before each undo, latest last. The engine knows whether an undo can still be taken back. */
  const undone = new WeakMap<WrappedSession, ReadonlyArray<Note>>()

  /** Has the agent copy the conversation. Gives no id if the copy would be empty. */
  const forkInAgent = Effect.fnUntraced(function* (
    wrapped: WrappedSession,
    before: string | undefined,
    directory?: string,
  ): Effect.fn.Return<Copy, CallError> {
    const { forks, cuts } = yield* abilities
    if (before === undefined ? !forks : !cuts) {
      return yield* invalid(
        forks ? "This agent can copy a whole session, but cannot cut one." : "This agent cannot fork or roll back.",
      )
    }
    const place: Place | undefined =
      before === undefined ? { _tag: "End" } : placeBefore(wrapped.session.entries, before)
    if (!place) {
      return yield* new Backend.BackendError({
        reason: "not-found",
        message: `The history has no message "${before}".`,
      })
    }
    if (place._tag === "Start") return { agentSessionId: undefined, needsRetelling: false }
    const { agent, sessionId } = yield* registry.open(wrapped)
    const { progress, needsRetelling } = wrapped.note
    if (progress === "unprompted") return { agentSessionId: undefined, needsRetelling }
    if (place._tag === "Unknown") return yield* invalid(noCursor)
    const cursor = place._tag === "Cursor" ? place : undefined
    const params = {
      cwd: directory ?? wrapped.opening.cwd,
      mcpServers: [],
      ...(cursor && { cursorId: cursor.cursorId }),
    }
    const fork = (id: string) => agent.request("session/fork", { sessionId: id, ...params })
    const source = cursor?.reportedIn ?? sessionId
    // The session that reported the cursor may have been deleted, and some agents keep their cursors in a fork.
    const answer = yield* Effect.catchIf(
      fork(source),
      (error) => error._tag === "AgentRefused" && source !== sessionId,
      () => fork(sessionId),
    )
    const forkId = stringAt(answer, "sessionId")
    if (forkId === undefined) return yield* failure("The agent's answer to session/fork has no sessionId.")
    // The fork is opened again when it is used, with the MCP servers of the client that uses it.
    yield* closeInAgent(agent, forkId)
    return { agentSessionId: forkId, needsRetelling }
  }, Effect.mapError(asBackendError))

  /**
   * Sets the session's note and runs `change`, which stores the note. If `change` fails, the earlier note is restored.
   */
  const withNote = <A>(wrapped: WrappedSession, note: Note, change: Call<A>): Call<A> =>
    Effect.suspend(() => {
      const before = wrapped.note
      wrapped.session.note = note
      return change.pipe(
        Effect.onError(() => Effect.sync(() => (wrapped.session.note = before))),
        Effect.tap(registry.close(wrapped)),
        Effect.uninterruptible,
      )
    })

  const stage: History["stage"] = Effect.fnUntraced(function* (sessionId, options) {
    const wrapped = yield* registry.get(sessionId)
    const result = yield* inner.stage(sessionId, options)
    const copy = yield* Effect.onError(forkInAgent(wrapped, options.before), () =>
      Effect.ignore(inner.clear(sessionId)),
    )
    staged.set(wrapped, copy)
    return result
  })

  const commit = Effect.fnUntraced(function* (wrapped: WrappedSession, { redoable }: { readonly redoable: boolean }) {
    const fork = staged.get(wrapped)
    if (!fork) return
    const before = wrapped.note
    const note = { ...movedTo(before, fork.agentSessionId), needsRetelling: fork.needsRetelling }
    yield* withNote(wrapped, note, inner.commit(wrapped.session.id, { redoable }))
    staged.delete(wrapped)
    undone.set(wrapped, redoable ? [...(undone.get(wrapped) ?? []), before] : [])
  })

  const history: History = {
    activity: inner.activity,
    fork: Effect.fnUntraced(function* (sessionId, { before, directory, permissions }) {
      if (permissions?.length) return yield* invalid("This agent keeps its own permission rules.")
      const wrapped = yield* registry.get(sessionId)
      const { agentSessionId: id, needsRetelling } = yield* forkInAgent(wrapped, before, directory)
      const { agent, progress, settings, gateways, hasOwnTitle } = wrapped.note
      const note: Note = {
        version: 1,
        agent,
        agentSessionId: id,
        formerIds: [],
        needsRetelling,
        settings,
        gateways,
        hasOwnTitle,
        progress: id === undefined ? "unprompted" : progress,
      }
      const { info, title } = wrapped.session
      const header = { id: yield* registry.ifFree(id), directory: directory ?? info.directory, title, note }
      return (yield* engine.copy(sessionId, before, header)).info
    }),
    stage,
    commit: (sessionId, options) => Effect.flatMap(registry.get(sessionId), (wrapped) => commit(wrapped, options)),
    clear: Effect.fnUntraced(function* (sessionId) {
      const wrapped = yield* registry.get(sessionId)
      const unused = staged.get(wrapped)?.agentSessionId
      staged.delete(wrapped)
      if (unused !== undefined) wrapped.amend({ formerIds: [...wrapped.note.formerIds, unused] })
      yield* inner.clear(sessionId)
    }),
    redo: Effect.fnUntraced(function* (sessionId) {
      const wrapped = yield* registry.get(sessionId)
      const earlier = undone.get(wrapped) ?? []
      const before = earlier.at(-1)
      const result = before && inner.redo && (yield* inner.redo(sessionId))
      undone.set(wrapped, result ? earlier.slice(0, -1) : [])
      if (!before || !result) return undefined
      const { progress, needsRetelling } = before
      const note = { ...movedTo(wrapped.note, before.agentSessionId), progress, needsRetelling }
      yield* withNote(wrapped, note, engine.store(sessionId))
      return result
    }),
  }
  return { history, commitStaged: (wrapped) => commit(wrapped, { redoable: false }) }
}
