/** `Sessions.observe`: code that follows runtimes without being one of their clients. */
import type * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { constTrue } from "effect/Function"
import * as Scope from "effect/Scope"
import type { Update } from "../../../Turn.ts"
import type { Mailbox } from "../../consumers/mailbox.ts"
import type { Activity, Observed, ObserveOptions, Observer } from "../../sessionApi.ts"
import { makeAttachment } from "./attachment.ts"
import type { Runtime } from "../runtime.ts"
import type { ServingRuntime } from "../start.ts"

const activityOf = ({
  info,
  state,
  audience,
  requests,
  attachments,
  isFollowed,
  turn,
  machine,
  work,
}: Runtime): Activity => ({
  info,
  state,
  queue: audience.queue,
  requests: requests.all,
  unanswered: requests.unanswered,
  attachments: attachments.size,
  isFollowed,
  isResumable: turn?.isResumable ?? false,
  isDisconnected: machine.state.disconnected,
  isKeptAlive: !work.isEmpty,
  nextRoundAt: work.nextRoundAt,
})

function observedBy(mailbox: Mailbox, started: ServingRuntime): Observed {
  const { runtime } = started
  return {
    ...makeAttachment(started, { mailbox }),
    isUnused: started.wasUnused && runtime.machine.state.latestStart === 0,
    whenUnattended: runtime.services.whenUnattended,
    subagents: runtime.audience.subagents,
    requests: Effect.sync(() => runtime.requests.all),
    report: (event) => Effect.sync(() => runtime.audience.publish(event)),
    supervise: (supervisor) => runtime.supervisors.add(supervisor),
    keepAlive: Effect.suspend(() => runtime.keepAlive),
    beginWork: Effect.suspend(() => runtime.work.begin),
    activity: Effect.suspend(() => Effect.map(runtime.machine.until(constTrue), () => activityOf(runtime))),
  }
}

const ignoreUpdate = (): Effect.Effect<void> => Effect.void

/**
 * The state of an observer that has a `when`, in one runtime. The state is a `Deferred` while `when` or the set-up
 * runs, and `settled` once the set-up has succeeded or failed.
 */
type Standing = "left out" | "settled" | Deferred.Deferred<void>

/** One call of `observe`. Its observer lasts in each runtime until either that runtime or the registration ends. */
export class Registration {
  readonly #observer: Observer
  readonly #only: ReadonlySet<Update["_tag"]> | undefined
  readonly #when: ObserveOptions["when"]
  /** The services of the call. */
  readonly #context: Context.Context<never>
  /** The observer's scope in each runtime in which it is set up. */
  readonly #scopes = new Set<Scope.Closeable>()
  readonly #standings = new WeakMap<ServingRuntime, Standing>()
  #hasEnded = false

  constructor(observer: Observer, { only, when }: ObserveOptions, context: Context.Context<never>) {
    this.#observer = observer
    this.#only = only && new Set(only)
    this.#when = when
    this.#context = context
  }

  /**
   * Gives the effect that sets the observer up in a runtime, if it wants that runtime. For an observer with no `when`,
   * updates are collected from this call on.
   */
  addTo(started: ServingRuntime): Effect.Effect<void> {
    return this.#when ? this.#settle(started, false) : this.#collectAndSetUp(started)
  }

  /** Sets the observer up in a runtime that its `when` has left out. */
  include(started: ServingRuntime): Effect.Effect<void> {
    return this.#when ? this.#settle(started, true) : Effect.void
  }

  /** Ends the observer in every runtime, also if its finalizers fail in some. */
  get end(): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.#hasEnded = true
      const closed = Effect.forEach([...this.#scopes].toReversed(), (scope) =>
        Effect.exit(Scope.close(scope, Exit.void)),
      )
      return Effect.flatMap(closed, Exit.asVoidAll)
    })
  }

  /** Asks `when` once for each runtime, and sets the observer up at most once. A caller that leaves interrupts neither. */
  #settle(started: ServingRuntime, isIncluded: boolean): Effect.Effect<void> {
    return Effect.suspend(() => {
      const standing = this.#standings.get(started)
      if (standing === "settled" || (standing === "left out" && !isIncluded)) return Effect.void
      const underWay = typeof standing === "object" ? standing : this.#beginToSettle(started, standing === undefined)
      return Effect.andThen(Deferred.await(underWay), this.#settle(started, isIncluded))
    })
  }

  #beginToSettle(started: ServingRuntime, mustAsk: boolean): Deferred.Deferred<void> {
    const { info, scope } = started.runtime
    const done = Deferred.makeUnsafe<void>()
    this.#standings.set(started, done)
    const fiber = Effect.suspend(() => (mustAsk && this.#when ? this.#when(info) : Effect.succeed(true))).pipe(
      Effect.tapDefect((defect) => Effect.logError("An observer could not be set up", defect)),
      Effect.tap((isWanted) => (isWanted ? this.#collectAndSetUp(started) : Effect.void)),
      Effect.runForkWith(this.#context),
      Fiber.runIn(scope),
    )
    fiber.addObserver((exit) => {
      this.#standings.set(started, Exit.isSuccess(exit) && !exit.value ? "left out" : "settled")
      Deferred.doneUnsafe(done, Effect.void)
    })
    return done
  }

  #collectAndSetUp(started: ServingRuntime): Effect.Effect<void> {
    const { runtime } = started
    const mailbox = started.makeMailbox(this.#only)
    runtime.audience.listen(mailbox)
    return this.#setUp(runtime, mailbox, observedBy(mailbox, started)).pipe(
      Effect.catchCause((cause) =>
        Effect.andThen(
          Effect.logError("An observer could not be set up", cause),
          Effect.sync(() => runtime.audience.remove(mailbox)),
        ),
      ),
      Effect.updateContext((_caller: Context.Context<never>) => this.#context),
    )
  }

  #setUp(runtime: Runtime, mailbox: Mailbox, session: Observed): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      if (this.#hasEnded) return runtime.audience.remove(mailbox)
      const scope = yield* Scope.fork(runtime.scope)
      this.#scopes.add(scope)
      yield* Scope.addFinalizerExit(scope, () =>
        Effect.sync(() => {
          this.#scopes.delete(scope)
          runtime.audience.remove(mailbox)
        }),
      )
      const onUpdate = yield* Scope.provide(this.#observer(session), scope)
      yield* mailbox.deliverTo({ onUpdate: onUpdate || ignoreUpdate, context: this.#context, scope })
    })
  }
}
