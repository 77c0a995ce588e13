/**
 * Lists a session's turns, and changes its history: fork, rollback, undo and redo. Each change is made between turns. It
 * fails with `Busy` while a turn runs, and a prompt that is sent during the change waits for it.
 *
 * @example
 * ```ts
 * import { History } from "acp-lifetime"
 * import { Effect } from "effect"
 *
 * const peek = Effect.fnUntraced(function* (sessionId: string) {
 *   const history = yield* History.History
 *   const { files } = yield* history.undo(sessionId, { last: 1 }, { restoreFiles: true })
 *   yield* Effect.log(`The last turn changed ${files.changed.length} files.`)
 *   yield* history.redo(sessionId)
 * })
 * ```
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { Backend, type BackendError, type FileChanges, type SessionInfo } from "./Backend.ts"
import { copyRecords } from "./internal/annotations/forkRecords.ts"
import { within } from "./internal/calls.ts"
import { historyCommands } from "./internal/commands/historyCommands.ts"
import type { Entry } from "./internal/history/boundaries.ts"
import { type ForkHook, type ForkOptions, makeFork } from "./internal/history/fork.ts"
import type { Gate } from "./internal/history/gate.ts"
import { Cut, NoSuchCut } from "./internal/history/position.ts"
import { makeReader, type Reader } from "./internal/history/reader.ts"
import { FilesEdited, makeRemoval, type Redone, type RemovalOptions, type Undone } from "./internal/history/removal.ts"
import { registryKey } from "./internal/runtime/registry.ts"
import { tiedTo } from "@acp-lifetime/shared/tiedTo"
import { Limits } from "./Limits.ts"
import { Sessions } from "./Sessions.ts"
import type { Busy } from "./Turn.ts"

export { Cut, FilesEdited, NoSuchCut }
export type { Entry, ForkHook, ForkOptions, Redone, RemovalOptions, Undone }

/** Lists a session's turns, and cuts between them. */
export class History extends Context.Service<
  History,
  {
    /** A session's turns, oldest first, each as the user typed it and with its outcome. */
    readonly turns: (sessionId: string) => Effect.Effect<ReadonlyArray<Entry>, BackendError>
    /** Copies a session up to the cut, and leaves the source as it is. */
    readonly fork: (
      sessionId: string,
      options?: ForkOptions,
    ) => Effect.Effect<SessionInfo, Busy | NoSuchCut | BackendError>
    /** Runs the hook for each fork until the scope closes. If a hook fails, the copy is deleted and `fork` fails. */
    readonly onFork: (hook: ForkHook) => Effect.Effect<void, never, Scope.Scope>
    /**
     * Removes all that follows the cut, for good. Files stay as they are unless `restoreFiles` is set. With that option,
     * `files` says what changed, and the call fails with `FilesEdited` if it would overwrite someone else's edit.
     */
    readonly rollback: (
      sessionId: string,
      at: Cut,
      options?: RemovalOptions,
    ) => Effect.Effect<
      {
        readonly kept: ReadonlyArray<Entry>
        readonly removed: ReadonlyArray<Entry>
        readonly files?: FileChanges | undefined
      },
      FilesEdited | Busy | NoSuchCut | BackendError
    >
    /**
     * A rollback that `redo` can take back until the session's next prompt. If the backend cannot redo, the turns are
     * removed for good, files stay as they are, and the result's `canRedo` is false.
     */
    readonly undo: (
      sessionId: string,
      at: Cut,
      options?: RemovalOptions,
    ) => Effect.Effect<Undone, FilesEdited | Busy | NoSuchCut | BackendError>
    /** Takes back the latest undo, with its files. It gives `undefined` if there is none, as after a prompt. */
    readonly redo: (sessionId: string) => Effect.Effect<Redone | undefined, FilesEdited | Busy | BackendError>
    /**
     * Tells `use` whether the session has an undo that can be taken back, and allows no undo or redo until `use` ends.
     * Automatic work submits its prompts in `use`, so that it never makes a user's undo final. `use` must not wait for a
     * turn. `canRedo` is undefined if the backend did not answer.
     */
    readonly withCanRedo: <A, E, R>(
      sessionId: string,
      use: (canRedo: boolean | undefined) => Effect.Effect<A, E, R>,
    ) => Effect.Effect<A, E | Busy, R>
  }
>()("acp-lifetime/History") {}

const make = Effect.gen(function* () {
  const registry = (yield* Sessions)[registryKey]
  const { agents } = registry
  const limits = yield* Limits
  const { fork, onFork } = makeFork(agents)

  /** Runs `use` with the means to read the session, and keeps the session's agent running meanwhile. */
  const withReader = <A, E, R>(
    sessionId: string,
    use: (reader: Reader) => Effect.Effect<A, E, R>,
  ): Effect.Effect<A, E | BackendError, R> =>
    Effect.scopedWith((scope) =>
      Effect.flatMap(Scope.provide(agents.forSession(sessionId), scope), (agent) =>
        use(makeReader(registry, agent, limits)),
      ),
    )

  const behindGate = <A, E>(
    sessionId: string,
    cut: (reader: Reader, gate: Gate) => Effect.Effect<A, E>,
  ): Effect.Effect<A, E | Busy | BackendError> =>
    registry.exclusive(sessionId, (gate) => withReader(sessionId, (reader) => cut(reader, gate)))

  const canRedo = (sessionId: string): Effect.Effect<boolean | undefined> =>
    withReader(sessionId, ({ agent }) =>
      (agent.history?.activity(sessionId) ?? Effect.undefined).pipe(
        within(limits.callDeadline, "say whether there is an undo"),
      ),
    ).pipe(Effect.match({ onSuccess: (activity) => activity?.canRedo ?? false, onFailure: () => undefined }))

  // No work depends on these records, so a fork is kept even if they cannot be copied.
  yield* onFork(
    Effect.fnUntraced(
      function* (sourceId, { id }) {
        const known = {
          annotations: yield* registry.annotations(sourceId),
          recorded: yield* registry.recorded(sourceId),
        }
        const histories = withReader(sourceId, ({ snapshot }) =>
          Effect.all([snapshot(sourceId), snapshot(id)], { concurrency: 2 }),
        )
        yield* copyRecords(registry.services.journal, known, histories)
      },
      Effect.ignore({ log: "Warn" }),
    ),
  )

  const history = History.of({
    turns: (sessionId) => withReader(sessionId, (reader) => reader.turns(sessionId)),
    fork: (sessionId, options = {}) => behindGate(sessionId, (reader) => fork(reader, sessionId, options)),
    onFork,
    rollback: (sessionId, at, options = {}) =>
      behindGate(sessionId, (reader, gate) =>
        makeRemoval(reader).rollback(gate, sessionId, at, options).pipe(Effect.withSpan("History.rollback")),
      ),
    undo: (sessionId, at, options = {}) =>
      behindGate(sessionId, (reader, gate) =>
        makeRemoval(reader).undo(gate, sessionId, at, options).pipe(Effect.withSpan("History.undo")),
      ),
    redo: (sessionId) =>
      behindGate(sessionId, (reader, gate) =>
        makeRemoval(reader).redo(gate, sessionId).pipe(Effect.withSpan("History.redo")),
      ),
    withCanRedo: Effect.fnUntraced(function* (sessionId, use) {
      const hasRedo = yield* agents
        .forSession(sessionId)
        .pipe(
          Effect.match({ onSuccess: ({ history }) => history?.redo !== undefined, onFailure: () => undefined }),
          Effect.scoped,
        )
      if (!hasRedo) return yield* use(hasRedo)
      return yield* registry.exclusive(sessionId, () => Effect.flatMap(canRedo(sessionId), use))
    }),
  })

  // The commands prefer the service of whoever sends them, so that they go through a host's decorator of this Layer. A
  // sender that has other sessions in its context has the history of those too.
  const findHistory = Effect.contextWith((sender: Context.Context<never>) => {
    const hasTheseSessions = Context.getOrUndefined(sender, Sessions)?.[registryKey] === registry
    return Effect.succeed((hasTheseSessions && Context.getOrUndefined(sender, History)) || history)
  })
  const { single } = agents
  if (single && !single.history) return history
  const mayRestoreFiles = !single || single.history?.redo !== undefined
  for (const command of historyCommands(findHistory, { mayRestoreFiles })) {
    yield* registry.services.executor.register(command)
  }
  return history
})

/**
 * It also registers `/undo`, `/redo` and `/fork`, as far as the backend can do them. If the backend has no `BackendHistory`,
 * `turns` works and every change fails as `invalid`.
 */
export const layer: Layer.Layer<History, never, Backend | Sessions> = Layer.effect(History, make).pipe(tiedTo(Backend))
