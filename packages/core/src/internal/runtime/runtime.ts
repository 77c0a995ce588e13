/**
 * The runtime: the one owner of a session in this process. Data passes through this folder in one direction:
 *
 * 1. `fromConsumers/` turns calls such as `submit` and `stop` into facts, and `fromBackend/` does so for events.
 * 2. `machineDriver.ts` gives each fact to the turn machine, which answers with actions.
 * 3. `actions/` performs each action, and reports its result as another fact.
 * 4. Updates, whether from events or from actions, go to the consumers through `../consumers/audience.ts`.
 *
 * The machine knows only ids. This class holds what those ids stand for, in the small owners of `state/`. `start.ts`
 * connects the parts, and `registry.ts` decides when a runtime starts and when it ends.
 */
import { Backoff, doubling } from "@acp-lifetime/shared/backoff"
import { describePause } from "@acp-lifetime/shared/describePause"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { SessionInfo } from "../../Backend.ts"
import type { JournalError } from "../../Journal.ts"
import type { Presence } from "../../Presence.ts"
import type { Kind, Outcome } from "../../Turn.ts"
import { CommandList } from "../commands/commandList.ts"
import { Audience } from "../consumers/audience.ts"
import type { Mailbox } from "../consumers/mailbox.ts"
import type { Children } from "../delegation/children.ts"
import type { SessionJournal } from "../journal/sessionJournal.ts"
import type { Action } from "../machine/protocol.ts"
import { isDisconnect, isHeld, type Queued } from "../machine/state.ts"
import type { Recorded, State } from "../sessionApi.ts"
import { annotateHistory } from "../annotations/annotateHistory.ts"
import type { AnnotationLog } from "../annotations/annotationLog.ts"
import { Annotator } from "../annotations/annotator.ts"
import { type Fork, MachineDriver } from "./machineDriver.ts"
import { BackgroundClues } from "./state/backgroundClues.ts"
import { DeclaredWork } from "./state/declaredWork.ts"
import type { LimitPause } from "./state/limitPause.ts"
import { OpenRequests } from "./state/openRequests.ts"
import { PendingCuts } from "./state/pendingCuts.ts"
import { PendingTurns } from "./state/pendingTurns.ts"
import { RecentIds } from "./state/recentIds.ts"
import { RunningTurn } from "./state/runningTurn.ts"
import type { Services } from "./services.ts"
import { Submission } from "./state/submission.ts"
import { Supervisors } from "./state/supervisors.ts"

/** What a runtime is made from. */
export interface RuntimeOptions {
  readonly services: Services
  readonly info: SessionInfo
  readonly journal: SessionJournal
  readonly annotations: AnnotationLog
  /** The mark of the session's latest cycle that has ended. */
  readonly latestEnd: number
  readonly children: Children
  readonly pause: LimitPause
  /** This scope closes when the runtime ends. */
  readonly scope: Scope.Scope
  readonly fork: Fork
  readonly perform: (runtime: Runtime, action: Action) => void
  /** Runs after each chain of transitions. */
  readonly afterTransitions: (runtime: Runtime) => void
}

/** Other files read a runtime's state, and change it only through the methods of the runtime and of its parts. */
export class Runtime {
  readonly services: Services
  readonly journal: SessionJournal
  readonly children: Children
  readonly pause: LimitPause
  readonly scope: Scope.Scope
  readonly fork: Fork
  readonly machine: MachineDriver
  readonly annotator: Annotator
  readonly audience: Audience
  readonly requests: OpenRequests
  readonly commands: CommandList
  readonly supervisors: Supervisors
  readonly pending = new PendingTurns()
  readonly cuts = new PendingCuts()
  readonly recent = new RecentIds()
  readonly backgroundClues = new BackgroundClues()
  /** The pauses between the attempts at a stop that has not reached the backend. */
  readonly cleanupBackoff = new Backoff(doubling("250 millis", "4 seconds"))
  readonly work: DeclaredWork
  readonly #attachments = new Set<Mailbox>()
  /** The presence of each attachment, with the function that stops listening to it. */
  readonly #presences = new Map<Mailbox, { readonly presence: Presence; readonly stopListening: () => void }>()
  #info: SessionInfo
  #turn: RunningTurn | undefined

  constructor({
    services,
    info,
    journal,
    annotations,
    latestEnd,
    children,
    pause,
    scope,
    fork,
    perform,
    afterTransitions,
  }: RuntimeOptions) {
    this.services = services
    this.#info = info
    this.journal = journal
    this.children = children
    this.pause = pause
    this.scope = scope
    this.fork = fork
    this.supervisors = new Supervisors(fork)
    this.work = new DeclaredWork({
      onConclusion: (conclusion) => this.supervisors.tell(({ onConclusion }) => onConclusion?.(conclusion)),
      onChange: () => {
        this.showPause()
        this.#tellOfActivity()
        this.machine.checkWaiters()
      },
    })
    this.machine = new MachineDriver(fork, {
      perform: (action) => perform(this, action),
      afterTransitions: () => {
        afterTransitions(this)
        // No update tells that a stop has begun.
        if (this.#turn?.isStopped) this.#tellOfActivity()
      },
    })
    this.requests = new OpenRequests(services, Effect.forkIn(scope, { startImmediately: true }))
    this.commands = new CommandList(services, () => this.info)
    this.annotator = new Annotator(info.id, annotations, latestEnd, () => annotations.storeSoon(fork))
    this.audience = new Audience({
      id: info.id,
      annotate: (replayed) => {
        const wake = this.#turn?.kind === "wake" ? [{ turnId: this.#turn.id }] : []
        return annotateHistory(info.id, replayed, {
          annotations: annotations.all,
          recorded: [...this.recorded, ...wake],
        })
      },
      onPublish: (update) => this.annotator.track(update),
      addChildren: (updates, history) => children.addTo(updates, history),
      runningTurn: () => this.#turn?.started,
    })
  }

  get info(): SessionInfo {
    return this.#info
  }

  /** The turn that is running or being stopped. */
  get turn(): RunningTurn | undefined {
    return this.#turn
  }

  /** The mailboxes of the attachments. An observer is in the audience, but is no attachment. */
  get attachments(): ReadonlySet<Mailbox> {
    return this.#attachments
  }

  /** Whether an observer has asked that the runtime stay alive. */
  get isKeptAlive(): boolean {
    return !this.work.isEmpty
  }

  /** Whether a person follows one of the attachments. */
  get isFollowed(): boolean {
    return [...this.#presences.values()].some(({ presence }) => presence.isPresent())
  }

  /** What the session is doing, as consumers see it. */
  get state(): State {
    const { turn } = this
    if (this.audience.pause) return { _tag: "Paused", ...this.audience.pause }
    if (!turn) return { _tag: "Idle" }
    const working = this.requests.isEmpty ? "Running" : "Waiting"
    return { _tag: turn.isStopped ? "Stopping" : working, turnId: turn.id, kind: turn.kind }
  }

  /** The submissions that wait for their turn, in order. */
  get queued(): ReadonlyArray<Submission> {
    return this.machine.state.queue.flatMap(({ id }) => this.pending.get(id) ?? [])
  }

  /** The ended turns in the journal, and then the turn that has started and has no outcome yet. */
  get recorded(): ReadonlyArray<Recorded> {
    const { ended, running } = this.journal.record
    const turnId = this.turn?.submission?.turnId ?? running?.turnId
    if (turnId === undefined) return ended
    return [...ended, { turnId, command: (this.pending.get(turnId) ?? this.pending.suspended)?.request.command }]
  }

  /** The machine's entry for a submission. */
  queueEntryOf({ turnId: id, request, arrival, isLeftToRun }: Submission): Queued {
    if (!request.command) {
      const isCutShort = arrival._tag === "Resumed" && arrival.inHistory
      return { _tag: "Prompt", id, inputId: this.services.backend.inputId(this.info.id, id), isLeftToRun, isCutShort }
    }
    if (arrival._tag === "Followed") return { _tag: "Command", id, begunBy: arrival.begunBy, isRunning: true }
    return arrival._tag === "Resumed" && arrival.inHistory
      ? { _tag: "Command", id, begunBy: "this host", isLeftToRun }
      : { _tag: "Command", id, isLeftToRun }
  }

  /** Puts a submission at the end of the queue. */
  enqueue(submission: Submission): void {
    const queued = this.queueEntryOf(submission)
    this.pending.add(submission)
    this.machine.dispatch({ _tag: "Enqueue", queued })
  }

  /** Makes a queued submission, or else a wake, the running turn. Only the machine's `Start` action calls this. */
  startTurn(id: string, kind: Kind): RunningTurn {
    const submission = this.pending.get(id)
    const arrival = submission?.arrival
    if (arrival?._tag !== "Followed" || arrival.begunBy === "this host") this.recent.noteOwnTurn(id)
    if (kind !== "prompt") this.backgroundClues.note()
    const { telemetry } = this.services
    return (this.#turn = new RunningTurn({ id, kind, sessionId: this.#info.id, submission, telemetry }))
  }

  /** Forgets the running turn, and suspends a resumable command after a disconnect. Only the `End` action calls this. */
  endTurn(outcome: Outcome): void {
    const turn = this.#turn
    this.#turn = undefined
    if (!turn?.submission || !turn.isResumable || !isDisconnect(outcome)) return
    const arrival = { _tag: "Resumed", inHistory: turn.inHistory } as const
    this.pending.suspend(new Submission(turn.id, turn.submission.request, arrival))
  }

  /** Counts a consumer as an attachment. The audience sends it updates from its first `Replayed` on. */
  attach(mailbox: Mailbox, presence: Presence): void {
    this.#attachments.add(mailbox)
    this.#presences.set(mailbox, { presence, stopListening: presence.onChange(() => this.#tellOfActivity()) })
    this.#tellOfActivity()
  }

  /** Removes an attachment, and drops the updates that it has not read. */
  detach(mailbox: Mailbox): void {
    this.audience.remove(mailbox)
    this.#attachments.delete(mailbox)
    this.#presences.get(mailbox)?.stopListening()
    this.#presences.delete(mailbox)
    this.#tellOfActivity()
  }

  #tellOfActivity(): void {
    this.supervisors.tell(({ onActivity }) => onActivity?.())
  }

  /** Ends a disconnect when a consumer attaches to a running runtime, and queues the suspended command again. */
  reconnect(): void {
    const { suspended } = this.pending
    this.machine.dispatch({ _tag: "Attached" })
    this.pending.endSuspension()
    if (suspended) this.enqueue(suspended)
  }

  /** Counts as work until the scope closes. */
  get keepAlive(): Effect.Effect<void, never, Scope.Scope> {
    return Effect.flatMap(this.work.begin, (work) => work.setNextRound(undefined))
  }

  /**
   * Tells the consumers and the journal if the pause has changed. A pause that holds nothing back, as after a plain prompt
   * that has failed, is not shown. It appears if a loop or a goal asks for its next round before the reset.
   */
  showPause(): void {
    const { pause, audience, turn, machine } = this
    const { state } = machine
    const holdsWork = (): boolean =>
      turn ? isHeld(state) : !state.disconnected && (this.work.hasRounds || this.queued.length > 0)
    const shown = state.isPaused && holdsWork() ? pause.current : undefined
    const isNews = shown !== undefined && pause.tell()
    if (pause.hasChanges) this.fork(pause.flush)
    if (isNews) audience.publish({ _tag: "Remark", sessionId: this.#info.id, text: describePause(shown) })
    if (!shown) return audience.pause && audience.publish({ _tag: "PauseChanged" })
    if (!isNews && audience.pause && audience.pause.turnId === turn?.id) return
    const details = { ...(turn && { turnId: turn.id }), ...(!isNews && { isRepeat: true }) }
    audience.publish({ _tag: "PauseChanged", pause: { ...shown, ...details } })
  }

  /** Notes that the backend has moved the session to another directory. */
  movedTo(directory: string): void {
    this.#info = { ...this.#info, directory }
  }

  /** Forgets turns that have left the history, so that their messages can be sent again, and tells the consumers. */
  rolledBack(turnIds: ReadonlyArray<string>): void {
    this.recent.forgetDeliveries()
    this.journal.forgetEnded(turnIds)
    this.audience.publish({ _tag: "RolledBack", turnIds })
  }

  /** Removes the annotations of a session that is being deleted. */
  eraseAnnotations(): void {
    this.annotator.log.erase()
    this.annotator.log.storeSoon(this.fork)
  }

  /** Waits until the journal has stored all that the machine has been told so far. */
  get stored(): Effect.Effect<void, JournalError> {
    return Effect.andThen(
      this.machine.until(() => true),
      this.journal.flush,
    )
  }

  /** Dismisses the requests that no attachment can answer. A request in another host's turn stays open for that host's clients. */
  get dismissUnanswerable(): Effect.Effect<void> {
    return Effect.suspend(() =>
      this.machine.state.latestTurnIsForeign ? Effect.void : this.requests.dismissUnanswerable([...this.attachments]),
    )
  }
}
