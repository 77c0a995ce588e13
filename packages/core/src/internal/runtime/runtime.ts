/**
 * The runtime: the one owner of a session in this process. This file holds what it owns. The other files of this folder
 * each do one thing with that:
 *
 * - `attachment` turns a consumer's calls into facts for the turn machine, and `readEvents` does so for the event stream.
 * - `perform` carries out the machine's actions, with `backendTasks` for the calls and `command` for an executor.
 * - `start` joins these up, and `registry` decides when a runtime starts and when it ends.
 */
import { Backoff, doubling } from "@acp-lifetime/shared/backoff"
import type * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { SessionInfo } from "../../Backend.ts"
import type { JournalError } from "../../Journal.ts"
import type { Busy, UpdateOf } from "../../Turn.ts"
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"
import { CommandList } from "../commands/commandList.ts"
import { Audience } from "../consumers/audience.ts"
import type { Mailbox } from "../consumers/mailbox.ts"
import type { SessionJournal } from "../journal/sessionJournal.ts"
import type { Action } from "../machine/protocol.ts"
import type { Queued } from "../machine/state.ts"
import type { Recorded, State, Supervisor } from "../sessionApi.ts"
import { annotateHistory } from "../consumers/annotateHistory.ts"
import { type Fork, MachineDriver } from "./machineDriver.ts"
import { OpenRequests } from "./state/openRequests.ts"
import type { RunningTurn } from "./state/runningTurn.ts"
import type { Services } from "./services.ts"
import type { Submission } from "./state/submission.ts"

/** How many ids of earlier turns and steers a runtime remembers. */
export const idsRemembered = 256

/** What a runtime is made from. */
export interface RuntimeOptions {
  readonly services: Services
  readonly info: SessionInfo
  readonly journal: SessionJournal
  /** It closes when the runtime ends. */
  readonly scope: Scope.Scope
  readonly fork: Fork
  readonly perform: (runtime: Runtime, action: Action) => void
  /** Runs after each chain of transitions. */
  readonly afterTransitions: (runtime: Runtime) => void
}

/** The machine decides what happens. The rest of the runtime holds the contents, fibers and callers behind its ids. */
export class Runtime {
  readonly services: Services
  /** It is replaced when the session moves to another directory. */
  info: SessionInfo
  readonly journal: SessionJournal
  readonly scope: Scope.Scope
  readonly fork: Fork
  readonly machine: MachineDriver
  readonly audience: Audience
  readonly requests: OpenRequests
  readonly commands: CommandList
  /** The mailboxes of the attachments. An observer is in the audience, but is no attachment. */
  readonly attachments = new Set<Mailbox>()
  /** The queued turns and the running one, by turn id. */
  readonly submissions = new Map<string, Submission>()
  /** The cuts that wait for the gate or hold it. */
  readonly cuts = new Map<string, Deferred.Deferred<void, Busy>>()
  /** The ids of this host's recent turns. An input with any other turn id comes from another host. */
  readonly ownTurnIds = new BoundedMap<string, true>(idsRemembered)
  /** The turn that each recently delivered message joined, by input id. A retry of a steer is answered from here. */
  readonly turnOfDelivered = new BoundedMap<string, string>(idsRemembered)
  /** The session's own requests that were asked outside a turn, as after an outage. The next turn asks them. */
  readonly requestsWithoutTurn = new Set<string>()
  /** One token for each `Observed.keepAlive` that is in force. */
  readonly keepAlives = new Set<object>()
  readonly supervisors = new Set<Supervisor>()
  turn: RunningTurn | undefined
  /** A resumable command that a disconnect has ended. It stays in the journal, and runs again at the next attachment. */
  suspended: Submission | undefined
  /** The queue as the consumers were last told it. */
  publishedQueue: UpdateOf<"QueueChanged">["queue"] = []
  /** The pauses between the attempts at a stop that has not reached the backend. */
  readonly cleanupBackoff = new Backoff(doubling("250 millis", "4 seconds"))

  constructor({ services, info, journal, scope, fork, perform, afterTransitions }: RuntimeOptions) {
    this.services = services
    this.info = info
    this.journal = journal
    this.scope = scope
    this.fork = fork
    this.machine = new MachineDriver(fork, {
      perform: (action) => perform(this, action),
      afterTransitions: () => afterTransitions(this),
    })
    this.requests = new OpenRequests(services, Effect.forkIn(scope, { startImmediately: true }))
    this.commands = new CommandList(services, () => this.info)
    this.audience = new Audience({
      id: info.id,
      annotate: (events) => {
        const updates = annotateHistory(info.id, events, journal.record.ended)
        for (const update of updates) if (update._tag === "Boundary") this.audience.shownTurnIds.add(update.turnId)
        return updates
      },
      forNewcomer: () => [
        ...(this.turn ? [{ _tag: "TurnStarted", turnId: this.turn.id, kind: this.turn.kind } as const] : []),
        ...(this.publishedQueue.length > 0 ? [{ _tag: "QueueChanged", queue: this.publishedQueue } as const] : []),
      ],
    })
  }

  /** What the session is doing, as consumers see it. */
  get state(): State {
    const { turn } = this
    if (!turn) return { _tag: "Idle" }
    const working = this.requests.isEmpty ? "Running" : "Waiting"
    return { _tag: turn.isStopped ? "Stopping" : working, turnId: turn.id, kind: turn.kind }
  }

  /** The submissions that wait for their turn, in order. */
  get queued(): ReadonlyArray<Submission> {
    return this.machine.state.queue.flatMap(({ id }) => this.submissions.get(id) ?? [])
  }

  /** The ended turns in the journal, and then the turn that has started and has no outcome yet. */
  get recorded(): ReadonlyArray<Recorded> {
    const { ended, running } = this.journal.record
    const turnId = this.turn?.submission?.turnId ?? running?.turnId
    if (turnId === undefined) return ended
    return [...ended, { turnId, command: (this.submissions.get(turnId) ?? this.suspended)?.request.command }]
  }

  /** The machine's entry for a submission. */
  queueEntryOf({ turnId: id, request, source }: Submission): Queued {
    if (!request.command) return { _tag: "Prompt", id, inputId: this.services.backend.inputId(this.info.id, id) }
    if (source._tag === "Followed") return { _tag: "Command", id, begunBy: source.begunBy, isRunning: true }
    return source._tag === "Resumed" && source.inHistory
      ? { _tag: "Command", id, begunBy: "this host" }
      : { _tag: "Command", id }
  }

  /** Starts one hook of each supervisor that has it. A hook that fails is logged, and holds up nothing. */
  tellSupervisors(hook: (supervisor: Supervisor) => Effect.Effect<void> | undefined): void {
    for (const supervisor of this.supervisors) {
      const running = Effect.suspend(() => hook(supervisor) ?? Effect.void)
      this.fork(Effect.catchDefect(running, (defect) => Effect.logError("A supervisor's hook failed", defect)))
    }
  }

  /** Puts a submission at the end of the queue. */
  enqueue(submission: Submission): void {
    const queued = this.queueEntryOf(submission)
    this.submissions.set(submission.turnId, submission)
    this.machine.dispatch({ _tag: "Enqueue", queued })
  }

  /** Notes that a consumer has attached to a runtime that was running already. */
  attached(): void {
    const { suspended } = this
    this.machine.dispatch({ _tag: "Attached" })
    this.suspended = undefined
    if (suspended) this.enqueue(suspended)
  }

  /** Counts as work until the function that it returns is called. */
  addKeepAlive(): () => void {
    const token = {}
    this.keepAlives.add(token)
    return () => {
      this.keepAlives.delete(token)
      this.machine.checkWaiters()
    }
  }

  /** Waits until the journal has stored all that the machine has been told so far. */
  get stored(): Effect.Effect<void, JournalError> {
    return Effect.andThen(
      this.machine.until(() => true),
      this.journal.flush,
    )
  }

  /** Dismisses the requests that no attachment can answer. In another host's turn, that host's clients may. */
  get dismissUnanswerable(): Effect.Effect<void> {
    return Effect.suspend(() =>
      this.machine.state.latestTurnIsForeign ? Effect.void : this.requests.dismissUnanswerable([...this.attachments]),
    )
  }
}
