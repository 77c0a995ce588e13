/** The intake and the cycles that empty it. */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import * as Content from "@acp-lifetime/core/Content"
import type { CycleOutcome, Of } from "@acp-lifetime/core/SessionEvent"
import { makeCycle } from "./cycle.ts"
import { failureOf } from "./failure.ts"
import type { Running, Session } from "./session.ts"
import type { Cycle } from "./types.ts"

type Input = Pick<Of<"InputAdmitted">, "inputId" | "origin" | "content" | "turnId" | "command">

/** A driver that may also use the engine's own parts, as that of the in-process backend does. */
export type InnerDriver = (cycle: Cycle, session: Session, cycles: Cycles) => Effect.Effect<CycleOutcome, unknown>

/** Starts and stops the cycles of any session. With `wake`, `enqueue` ensures that a cycle reads the input. */
export interface Cycles {
  readonly enqueue: (session: Session, input: Input, wake: boolean) => Effect.Effect<void>
  /** Starts a cycle if one is due. */
  readonly resume: (session: Session) => Effect.Effect<void>
  readonly interrupt: (session: Session, background: boolean) => Effect.Effect<void>
  readonly background: <R>(
    session: Session,
    work: Effect.Effect<Content.Input, unknown, R>,
  ) => Effect.Effect<void, never, R>
}

const interrupted: CycleOutcome = { _tag: "Interrupted", reason: "user" }

const outcomeOf = (cause: Cause.Cause<unknown>): CycleOutcome =>
  Cause.hasInterruptsOnly(cause) ? interrupted : { _tag: "Failed", failure: failureOf(cause) }

/** Prevents any further cycle from starting until something new arrives. */
const callOff = (session: Session): void => {
  session.due.clear()
  session.isWakeDue = false
}

const begin = (session: Session): Running | undefined => {
  const isDue = session.due.size > 0 || session.isWakeDue
  if (session.running || !isDue || session.staged || session.removed) return undefined
  const at = session.mark()
  const started = { _tag: "CycleStarted", sessionId: session.id, at } as const
  session.header = { ...session.header, started: at, updatedAt: at }
  session.undone = []
  session.running = { entries: [started], stop: Deferred.makeUnsafe(), stored: 0 }
  session.isWakeDue = false
  // An input that was admitted again gets exactly this one cycle, although the driver finds nothing to deliver.
  for (const inputId of session.due) if (!session.intake.has(inputId)) session.due.delete(inputId)
  session.idle.closeUnsafe()
  session.shared.publish(started)
  return session.running
}

/** Stores the cycle before anyone hears that it has ended. Returns the next one, if that is due. */
const finish = Effect.fnUntraced(function* (session: Session, running: Running, outcome: CycleOutcome) {
  for (const requestId of session.requests.keys()) session.settle(requestId)
  const at = session.mark()
  const headerAtEnd = () => ({ ...session.header, ended: at, updatedAt: at })
  const endOf = (outcome: CycleOutcome) => ({ _tag: "CycleEnded", sessionId: session.id, at, outcome }) as const
  const cycleOf = (outcome: CycleOutcome) => ({
    started: session.header.started,
    ended: at,
    entries: [...running.entries, endOf(outcome)],
  })
  const state = () => ({ header: headerAtEnd(), entries: cycleOf(outcome).entries, settled: running.entries.length })
  const final = yield* session.saveRunning(running, state, { isCheckpoint: false }).pipe(
    Effect.as(outcome),
    Effect.catchCause((cause) =>
      Effect.succeed<CycleOutcome>({ _tag: "Failed", failure: { ...failureOf(cause), code: "storage" } }),
    ),
  )
  session.header = headerAtEnd()
  session.cycles.push(cycleOf(final))
  session.running = undefined
  session.shared.publish(endOf(final))
  const next = begin(session)
  if (!next) session.idle.openUnsafe()
  return next
})

/** Cycles run in the scope. One that is running when the scope closes is stored as interrupted. */
export const make = Effect.fnUntraced(function* (driver: InnerDriver): Effect.fn.Return<Cycles, never, Scope.Scope> {
  const scope = yield* Effect.scope

  const run = (session: Session, running: Running): Effect.Effect<CycleOutcome, unknown> =>
    Effect.suspend(() =>
      Deferred.isDoneUnsafe(running.stop)
        ? Deferred.await(running.stop)
        : driver(makeCycle(session, running), session, cycles),
    )

  const drive = Effect.fnUntraced(function* (session: Session, first: Running) {
    let running: Running | undefined = first
    while (running) {
      const outcome: CycleOutcome = yield* Effect.raceFirst(Deferred.await(running.stop), run(session, running)).pipe(
        Effect.interruptible,
        Effect.catchCause((cause) => Effect.succeed(outcomeOf(cause))),
      )
      if (scope.state._tag === "Closed") callOff(session)
      running = yield* finish(session, running, outcome)
    }
  }, Effect.uninterruptible)

  const resume = (session: Session) =>
    Effect.suspend(() => {
      const running = begin(session)
      return running ? Effect.asVoid(Effect.forkIn(drive(session, running), scope)) : Effect.void
    }).pipe(Effect.uninterruptible)

  const enqueue: Cycles["enqueue"] = (session, input, wake) =>
    Effect.suspend(() => {
      if (!session.intake.has(input.inputId) && !session.delivered.has(input.inputId)) {
        const admitted = { _tag: "InputAdmitted", sessionId: session.id, ...input, at: session.mark() } as const
        session.intake.set(input.inputId, admitted)
        session.shared.publish(admitted)
      }
      if (wake) session.due.add(input.inputId)
      return resume(session)
    }).pipe(Effect.uninterruptible)

  const background: Cycles["background"] = Effect.fnUntraced(function* (session, work) {
    const report = (content: Content.Input) =>
      Effect.withFiber((fiber) =>
        session.background.delete(fiber)
          ? enqueue(session, { inputId: session.newId(), origin: "background", content: Content.from(content) }, true)
          : Effect.void,
      )
    const fiber = yield* Effect.interruptible(work).pipe(
      Effect.catchCause((cause) => Effect.succeed(`Background work failed: ${failureOf(cause).message}`)),
      Effect.flatMap(report),
      Effect.interruptible,
      Effect.forkIn(scope),
    )
    session.background.add(fiber)
  }, Effect.uninterruptible)

  const interrupt: Cycles["interrupt"] = (session, withBackground) =>
    Effect.suspend(() => {
      const jobs = withBackground ? [...session.background] : []
      for (const job of jobs) session.background.delete(job)
      callOff(session)
      if (session.running) Deferred.doneUnsafe(session.running.stop, Effect.succeed(interrupted))
      return jobs.length > 0 ? Effect.asVoid(Effect.forkIn(Fiber.interruptAll(jobs), scope)) : Effect.void
    }).pipe(Effect.uninterruptible)

  const cycles: Cycles = { enqueue, resume, interrupt, background }
  return cycles
})
