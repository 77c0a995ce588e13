/** Starts a session's runtime: subscribes to its events, recovers its journal, and connects the parts. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { BackendError, Snapshot } from "../../Backend.ts"
import type { Extent } from "../../SessionEvents.ts"
import type { Refused, Update } from "../../Turn.ts"
import { readAnnotationLog } from "../annotations/annotationLog.ts"
import { Mailbox, type MailboxOptions } from "../consumers/mailbox.ts"
import { Children } from "../delegation/children.ts"
import { followLeftChildren } from "../delegation/follow.ts"
import { readDelegation } from "../delegation/record.ts"
import { claimWhileAtWork, openInStore } from "../journal/ownership.ts"
import { cutOffMessageOf, recover, type Recovered } from "../journal/recovery.ts"
import { stopsAreAnswered } from "../machine/state.ts"
import { notStored, type ReplayableRuntime } from "./fromConsumers/attachment.ts"
import { readHistory } from "./actions/backendTasks.ts"
import { afterTransitions, perform } from "./actions/perform.ts"
import { startPauseTimer } from "./actions/pause.ts"
import { readLimitPause } from "./state/limitPause.ts"
import { Runtime } from "./runtime.ts"
import type { Services } from "./services.ts"
import { Submission } from "./state/submission.ts"
import { EventPump, readBack, subscribe } from "./fromBackend/eventPump.ts"

/** A runtime with the means to serve its consumers. */
export interface ServingRuntime extends ReplayableRuntime {
  /** True if the session had never run a cycle when the runtime started. */
  readonly wasUnused: boolean
  /** Whether another process has worked on the session since the runtime started. */
  readonly isOutdated: Effect.Effect<boolean>
  readonly makeMailbox: (only?: ReadonlySet<Update["_tag"]>, lastTurns?: number) => Mailbox
}

/** The turns that a runtime starts with: a command that the backend is still running, and then those of the journal. */
function inherited({ runningCommand }: Omit<Snapshot, "events">, { journal, queue }: Recovered): Array<Submission> {
  const submissions = queue.map(({ turnId, request, resumed }): Submission => {
    const arrival = resumed
      ? { _tag: "Resumed" as const, ...resumed }
      : { _tag: "Submitted" as const, parentSpan: undefined, isQueued: true }
    return new Submission(turnId, request, arrival)
  })
  if (!runningCommand) return submissions
  const { turnId, name, text } = runningCommand
  const { leftRunning, ended } = journal.record
  const begunBy = leftRunning === turnId || ended.some((turn) => turn.turnId === turnId) ? "this host" : "another host"
  // A disconnect was recorded as this command's outcome, but the command is still running.
  journal.forgetEnded([turnId])
  return [
    new Submission(turnId, { content: [], command: { name, text } }, { _tag: "Followed", begunBy }),
    ...submissions,
  ]
}

/**
 * Makes a runtime that lasts until the scope closes. Nothing happens in it before `begin` is called, which sends the
 * first `Replayed` to the consumers that wait for one by then.
 */
export const startRuntime = Effect.fnUntraced(function* (
  services: Services,
  sessionId: string,
  extent: Extent,
): Effect.fn.Return<readonly [ServingRuntime, begin: () => void], BackendError | Refused, Scope.Scope> {
  const isOutdated = yield* openInStore(services.journal, sessionId)
  const { history } = extent
  const first = yield* subscribe(services, sessionId, extent)
  const { snapshot } = first
  const recovered = yield* recover(services.journal, { snapshot, readHistory: readHistory(services, sessionId) }).pipe(
    Effect.catchTag("JournalError", (error) => notStored(error)),
  )
  const { journal } = recovered
  const annotations = yield* readAnnotationLog(services.journal, sessionId)
  const delegation = yield* Effect.mapError(readDelegation(services.journal, sessionId), notStored)
  const pause = yield* readLimitPause(services.journal, sessionId)
  const children = new Children(services, sessionId, delegation)
  // Finalizers run in reverse, so the session's MCP servers end after all its work has.
  yield* Effect.addFinalizer(() => services.workspace?.detach?.(sessionId) ?? Effect.void)
  const fibers = yield* FiberSet.make()
  const fork = yield* Effect.updateContext(
    FiberSet.runtime(fibers)(),
    (_caller: Context.Context<never>) => services.context,
  )
  const scope = yield* Effect.scope
  const runtime = new Runtime({
    services,
    info: delegation.parent ? { ...snapshot.session, parentId: delegation.parent.sessionId } : snapshot.session,
    journal,
    annotations,
    latestEnd: snapshot.ended,
    children,
    pause,
    scope,
    fork,
    perform,
    afterTransitions,
  })
  for (const submission of inherited(snapshot, recovered)) runtime.pending.add(submission)
  for (const turnId of [
    ...journal.record.ended.map((turn) => turn.turnId),
    journal.record.leftRunning,
    ...recovered.queue.map((turn) => turn.turnId),
  ]) {
    if (turnId !== undefined) runtime.recent.noteOwnTurn(turnId)
  }
  for (const event of first.replayed.events) runtime.annotator.passOver(event)
  const pump = new EventPump(runtime, first)
  yield* Effect.addFinalizer(shutDown(runtime))
  yield* followLeftChildren(runtime)
  const releaseChildren = yield* children.readForReplay(history)

  const begin = (): void => {
    runtime.audience.replayed(first.replayed)
    releaseChildren()
    // A history has this remark in it already.
    const remark = !history && recovered.cutOff && cutOffMessageOf(recovered.cutOff.outcome)
    if (remark) runtime.audience.repeat({ _tag: "Remark", sessionId, text: remark })
    claimWhileAtWork(runtime)
    pump.begin(first)
    startPauseTimer(runtime)
  }
  return [{ ...serving(runtime, pump), isOutdated, wasUnused: snapshot.started + snapshot.ended === 0 }, begin]
})

/** A runtime with work in it ends only because its layer does. The journal keeps that work for the next start. */
const shutDown =
  ({ journal, annotator, machine, pause }: Runtime) =>
  (): Effect.Effect<void> =>
    Effect.suspend(() => {
      journal.freeze()
      annotator.log.freeze()
      machine.dispatch({ _tag: "Disconnected", turnContinues: false })
      const flush = Effect.catch(journal.flush, ({ message }) => Effect.logWarning(message))
      return Effect.andThen(
        machine.until(stopsAreAnswered),
        Effect.all([flush, annotator.log.flush, pause.flush], { discard: true }),
      )
    })

const everySecond = Schedule.spaced("1 second")

function serving(runtime: Runtime, pump: EventPump): Omit<ServingRuntime, "wasUnused" | "isOutdated"> {
  const { services, info, audience, children } = runtime
  const requestReplay: ServingRuntime["requestReplay"] = (extent) =>
    Effect.flatMap(children.readForReplay(extent.history), (release) =>
      Effect.ensuring(pump.requestReplay(extent), Effect.sync(release)),
    )
  const options: Omit<MailboxOptions, "startAgain"> = {
    capacity: { updates: services.limits.bufferedEvents, bytes: services.limits.bufferedBytes },
    payloads: {
      sessionId: info.id,
      reply: audience.reply,
      queue: () => ({ _tag: "QueueChanged", queue: audience.queue }),
      readHistory: (sessionId, only) => children.readBack(sessionId) ?? readBack(services, sessionId, only),
    },
  }
  const startAgain = (mailbox: Mailbox, lastTurns: number | undefined): Effect.Effect<void> =>
    Effect.suspend(() => audience.replayTo(mailbox, { history: true, lastTurns, joining: false }, requestReplay)).pipe(
      Effect.retry(everySecond),
      Effect.ignore,
    )
  return {
    runtime,
    makeMailbox: (only, lastTurns) =>
      new Mailbox({ ...options, startAgain: (mailbox) => startAgain(mailbox, lastTurns) }, only),
    requestReplay,
  }
}
