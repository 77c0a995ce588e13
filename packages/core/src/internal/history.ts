/** Fork and rollback over the backend port. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import {
  Backend,
  BackendError,
  BackendHistory,
  type PermissionRule,
  type SessionInfo,
  type Snapshot,
} from "../Backend.ts"
import { Limits } from "../Limits.ts"
import { Busy } from "../Turn.ts"
import { type Gate, Turns } from "../Turns.ts"
import { entries, type Entry } from "./history/boundaries.ts"
import { retried, within } from "./calls.ts"

/** Where to cut: before a turn, after a turn, or before the last so many turns. */
export type Cut = { readonly before: string } | { readonly after: string } | { readonly last: number }

/** The options of `History.fork`. */
export interface ForkOptions {
  /** Without it the fork gets the whole history. */
  readonly at?: Cut | undefined
  /** The fork's directory and permission rules. They default to the source's. */
  readonly directory?: string | undefined
  readonly permissions?: ReadonlyArray<PermissionRule> | undefined
}

/** Prepares a new fork before anyone can open it, as by copying the source's records in the journal. */
export type ForkHook = (sourceId: string, fork: SessionInfo) => Effect.Effect<void, BackendError>

/** There is no such place to cut. `History.turns` lists the places there are. */
export class NoSuchCut extends Schema.TaggedError<NoSuchCut>()("NoSuchCut", {
  reason: Schema.Literals(["unknown-turn", "too-few-turns", "subagent"]),
  message: Schema.String,
}) {}

/** How many turns lie before the cut. */
function position(turns: ReadonlyArray<Entry>, cut: Cut): Effect.Effect<number, NoSuchCut> {
  if ("last" in cut) {
    if (Number.isInteger(cut.last) && cut.last >= 0 && cut.last <= turns.length) {
      return Effect.succeed(turns.length - cut.last)
    }
    const message = `The session has ${turns.length} ${turns.length === 1 ? "turn" : "turns"}, so ${cut.last} cannot be cut off.`
    return Effect.fail(new NoSuchCut({ reason: "too-few-turns", message }))
  }
  const turnId = "before" in cut ? cut.before : cut.after
  const index = turns.findIndex((turn) => turn.turnId === turnId)
  if (index >= 0) return Effect.succeed("before" in cut ? index : index + 1)
  const message = `The session has no turn ${turnId}. It may have been rolled back, or have never reached the model.`
  return Effect.fail(new NoSuchCut({ reason: "unknown-turn", message }))
}

/** Inputs that a host sent, and that no cycle has read. */
function stranded({ events }: Snapshot): ReadonlySet<string> {
  const inputIds = new Set<string>()
  for (const event of events) {
    if (event._tag === "InputAdmitted" && event.turnId !== undefined) inputIds.add(event.inputId)
    else if (event._tag === "InputDelivered") inputIds.delete(event.inputId)
  }
  return inputIds
}

/** The two calls by which turns leave a history. `finish` is skipped if `stage` says that it has staged nothing. */
interface Removal<Staged> {
  readonly stage: (history: BackendHistory["Service"], before: string) => Effect.Effect<Staged, BackendError>
  readonly hasStaged: (staged: Staged) => boolean
  readonly finish: (history: BackendHistory["Service"]) => Effect.Effect<void, BackendError>
}

/** What a rollback and an undo have in common. `inspect` and `remove` are for use behind the session's gate. */
export const makeCuts = Effect.gen(function* () {
  const backend = yield* Backend
  const turns = yield* Turns
  const { callDeadline, cutDeadline } = yield* Limits
  const port = yield* Effect.serviceOption(BackendHistory)

  const read = (sessionId: string): Effect.Effect<Snapshot, BackendError> =>
    retried(backend.snapshot(sessionId, { after: 0 })).pipe(within(callDeadline, "read the session"))

  const turnsIn = ({ session, events }: Snapshot): Effect.Effect<ReadonlyArray<Entry>> =>
    Effect.map(turns.recorded?.(session.id) ?? Effect.succeed([]), (recorded) => entries(session.id, events, recorded))

  /** The one busy check. The gate has ruled out this host's turns; only the backend knows of anyone else's. */
  const inspect = Effect.fnUntraced(function* (sessionId: string, options: { readonly background: boolean }) {
    if (Option.isNone(port)) {
      return yield* new BackendError({ reason: "invalid", message: "This backend cannot fork or roll back." })
    }
    const history = port.value
    const activity = yield* retried(history.activity(sessionId)).pipe(within(cutDeadline, "say what is running"))
    const snapshot = activity.running ? undefined : yield* read(sessionId)
    if (!snapshot || snapshot.running) return yield* foreignRun()
    if (activity.background && !options.background) {
      const message = "Background work has yet to report back. Wait for it, or close the session to stop it."
      return yield* new Busy({ reason: "background", message })
    }
    return { history, snapshot, all: yield* turnsIn(snapshot) }
  })

  const remove = Effect.fnUntraced(function* <Staged>(
    gate: Gate,
    sessionId: string,
    at: Cut,
    removal: Removal<Staged>,
  ) {
    yield* tellRemoved(gate, [])
    const { history, snapshot, all } = yield* inspect(sessionId, { background: false })
    const index = yield* position(all, at)
    const result: { kept: ReadonlyArray<Entry>; removed: ReadonlyArray<Entry>; staged?: Staged } = {
      kept: all.slice(0, index),
      removed: all.slice(index),
    }
    const before = result.removed[0]?.inputId
    if (before === undefined) return result

    // The clear runs a cycle, which would deliver anything left in the inbox.
    const clear = Effect.forEach(stranded(snapshot), (inputId) => backend.withdraw(sessionId, inputId)).pipe(
      Effect.andThen(history.clear(sessionId)),
      within(cutDeadline, "clear the rollback"),
    )
    const abandon = Effect.fnUntraced(function* () {
      // Owed even if this clear works: a stage that timed out may still land after it.
      yield* gate.leftStaged
      yield* Effect.catch(clear, ({ message }) => Effect.logWarning(`A rollback is still staged. ${message}`))
    })
    // The commit may have worked. Told that it failed, the user would try again and lose another turn.
    const confirm = (error: BackendError): Effect.Effect<boolean, BackendError> =>
      Effect.matchEffect(read(sessionId).pipe(within(cutDeadline, "read the session")), {
        onSuccess: ({ events }) =>
          entries(sessionId, events).some(({ inputId }) => inputId === before)
            ? Effect.fail(error)
            : Effect.succeed(true),
        onFailure: () => {
          const message = `${error.message} The turns may be gone even so. Load the session to see.`
          return Effect.fail(new BackendError({ reason: "uncertain", message }))
        },
      })
    const stageAndFinish = Effect.gen(function* () {
      const staged = yield* removal.stage(history, before).pipe(within(cutDeadline, "stage the rollback"))
      result.staged = staged
      if (!removal.hasStaged(staged)) return false
      yield* removal.finish(history).pipe(within(cutDeadline, "commit the rollback"))
      return true
    })
    const isRemoved = yield* stageAndFinish.pipe(
      Effect.onError(abandon),
      Effect.catchIf(({ reason }) => reason === "uncertain", confirm),
      Effect.mapError(asBusy),
    )
    if (isRemoved) yield* tellRemoved(gate, result.removed)
    return result
  })

  return { inspect, remove, turns: (sessionId: string) => Effect.flatMap(read(sessionId), turnsIn) }
})

const builtInRollbacks = new WeakSet<object>()

/** Whether this is the library's own `History.rollback`, and not a host's replacement or decoration of it. */
export const isBuiltInRollback = (rollback: object): boolean => builtInRollbacks.has(rollback)

/** Makes the `History` service. */
export const make = Effect.gen(function* () {
  const turns = yield* Turns
  const { callDeadline } = yield* Limits
  const backend = yield* Backend
  const cuts = yield* makeCuts
  const forkHooks = new Set<ForkHook>()

  const onFork = (hook: ForkHook): Effect.Effect<void, never, Scope.Scope> =>
    Effect.acquireRelease(
      Effect.sync(() => void forkHooks.add(hook)),
      () => Effect.sync(() => forkHooks.delete(hook)),
    )

  const prepareFork = (sourceId: string, copy: SessionInfo): Effect.Effect<void, BackendError> =>
    Effect.onError(
      Effect.forEach([...forkHooks], (hook) => hook(sourceId, copy), { discard: true }),
      () => backend.remove(copy.id).pipe(within(callDeadline, "delete the fork"), Effect.ignore({ log: "Warn" })),
    )

  const fork = (sessionId: string, { at, ...target }: ForkOptions = {}) =>
    turns.exclusive(
      sessionId,
      Effect.fn("History.fork")(function* (gate) {
        yield* tellRemoved(gate, [])
        const { history, snapshot, all } = yield* cuts.inspect(sessionId, { background: true })
        if (snapshot.session.parentId !== undefined) {
          const message = `A subagent's session cannot be forked. Fork its parent, ${snapshot.session.parentId}.`
          return yield* new NoSuchCut({ reason: "subagent", message })
        }
        const before = at && all[yield* position(all, at)]?.inputId
        const copy = yield* history
          .fork(sessionId, { ...target, before })
          .pipe(within(callDeadline, "fork the session"))
        yield* prepareFork(sessionId, copy)
        return copy
      }),
    )

  const rollback = (sessionId: string, at: Cut, options?: { readonly restoreFiles?: boolean | undefined }) =>
    turns.exclusive(
      sessionId,
      Effect.fn("History.rollback")(function* (gate) {
        const files = options?.restoreFiles ?? false
        const { kept, removed, staged } = yield* cuts.remove(gate, sessionId, at, {
          stage: (history, before) => history.stage(sessionId, { before, files }),
          hasStaged: () => true,
          finish: (history) => history.commit(sessionId),
        })
        return files && staged ? { kept, removed, files: staged } : { kept, removed }
      }),
    )

  builtInRollbacks.add(rollback)
  return { turns: cuts.turns, fork, onFork, rollback }
})

/** A backend that refuses a cut as busy is running something that this host does not own. */
export const asBusy = (error: BackendError): BackendError | Busy => (error.reason === "busy" ? foreignRun() : error)

/** Tells the runtime which turns a cut has removed. Every cut says so at least once, or all are taken to be gone. */
export const tellRemoved = (gate: Gate, turns: ReadonlyArray<Entry>): Effect.Effect<void> =>
  gate.removed?.(turns.map(({ turnId }) => turnId)) ?? Effect.void

const foreignRun = (): Busy =>
  new Busy({ reason: "foreign-run", message: "The backend is still running this session. Wait for it, or stop it." })
