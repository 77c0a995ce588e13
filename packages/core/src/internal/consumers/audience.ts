/** The consumers of one runtime. It sends each update to all of them, and a `Replayed` to those that asked for one. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { SessionEvent } from "../../SessionEvent.ts"
import type { Extent, Replayed } from "../../SessionEvents.ts"
import type { Pause, Update, UpdateOf } from "../../Turn.ts"
import { trackSubagents } from "@acp-lifetime/shared/subagents"
import type { Annotated } from "../annotations/annotateHistory.ts"
import { cyclesFor, hasEnough, lastTurnsOf, moreThan, type Wanted } from "./lastTurns.ts"
import type { Mailbox } from "./mailbox.ts"
import { ReplySoFar } from "./replySoFar.ts"

/**
 * A consumer's request for a `Replayed`. A `joining` consumer gets no updates before the replay, which includes them.
 */
interface ReplayRequest extends Wanted {
  readonly joining: boolean
  /** Runs once the `Replayed` has been handled. */
  readonly done: () => void
}

/** What the audience needs to know of the session to complete a replay. */
export interface SessionView {
  readonly id: string
  /** Adds to the events of a history what the backend does not know, such as the boundaries of turns. */
  readonly annotate: (replayed: Pick<Replayed, "events" | "isPartial">) => Annotated
  /** Adds the children that the session has delegated to, of which the backend knows nothing. */
  readonly addChildren: (updates: UpdateOf<"Replayed">["updates"], history: boolean) => UpdateOf<"Replayed">["updates"]
  /** Is given each update before the consumers are, and keeps what later replays need. */
  readonly onPublish: (update: Update) => void
  readonly runningTurn: () => UpdateOf<"TurnStarted"> | undefined
}

/** No consumer can hold up another, because each has its own mailbox. */
export class Audience {
  readonly reply = new ReplySoFar()
  /** Whether turns may have been shown after a cut that nobody has looked for, as when a snapshot fills a gap. */
  mayHaveMissedCut = false
  readonly #shownTurnIds = new Set<string>()
  readonly #subagents = new Set<string>()
  readonly #session: SessionView
  readonly #listening = new Set<Mailbox>()
  readonly #replayRequests = new Map<ReplayRequest, Mailbox>()
  #queue: UpdateOf<"QueueChanged">["queue"] = []
  #pause: Pause | undefined

  constructor(session: SessionView) {
    this.#session = session
  }

  /** The turns whose `Boundary` a consumer has been sent, and that have not been rolled back since, oldest first. */
  get shownTurnIds(): ReadonlySet<string> {
    return this.#shownTurnIds
  }

  /** The subagents that the consumers have been shown to be in a cycle. */
  get subagents(): ReadonlySet<string> {
    return this.#subagents
  }

  /** The queue as the consumers were last told it. */
  get queue(): UpdateOf<"QueueChanged">["queue"] {
    return this.#queue
  }

  /** The pause as the consumers were last told it. */
  get pause(): Pause | undefined {
    return this.#pause
  }

  /**
   * Gives the update to every mailbox before any consumer runs, so whatever a consumer causes follows the update for all
   * of them. `beforeConsumersRun` is called between those two steps.
   */
  publish(update: Update, beforeConsumersRun?: () => void): void {
    this.#session.onPublish(update)
    this.repeat(update, beforeConsumersRun)
  }

  /** Sends an update as `publish` does, when replays have that update already. */
  repeat(update: Update, beforeConsumersRun?: () => void): void {
    this.reply.track(update)
    if (update._tag !== "TextDelta") trackSubagents(this.#session.id, this.#subagents, update)
    if (update._tag === "Boundary") this.#shownTurnIds.add(update.turnId)
    else if (update._tag === "QueueChanged") this.#queue = update.queue
    else if (update._tag === "PauseChanged") this.#pause = update.pause
    else if (update._tag === "RolledBack") for (const turnId of update.turnIds) this.#shownTurnIds.delete(turnId)
    else if (update._tag === "Restored") for (const turnId of update.turnIds) this.#shownTurnIds.add(turnId)
    for (const mailbox of this.#listening) mailbox.push(update)
    beforeConsumersRun?.()
    for (const mailbox of this.#listening) mailbox.startDelivery()
  }

  /** Sends a consumer the updates from now on, beginning with the running turn and the queue, and with no `Replayed`. */
  listen(mailbox: Mailbox): void {
    this.#add(mailbox)
    mailbox.startDelivery()
  }

  remove(mailbox: Mailbox): void {
    this.#listening.delete(mailbox)
    mailbox.close()
    for (const [asked, asker] of this.#replayRequests) {
      if (asker === mailbox && this.#replayRequests.delete(asked)) asked.done()
    }
  }

  /**
   * Sends a consumer the next `Replayed` that has what it asks for. `request` must ask the subscription for one. It is
   * called again for as long as the end of the history has too few turns. The effect that this returns waits until the
   * consumer has handled the replay. If there is a `first`, it takes the place of the first call, and that effect makes the others.
   */
  replayTo<E>(
    mailbox: Mailbox,
    options: Omit<ReplayRequest, "done">,
    request: (extent: Extent) => Effect.Effect<void, E>,
    first?: Effect.Effect<void>,
  ): Effect.Effect<Effect.Effect<void, E>, E> {
    return Effect.gen({ self: this }, function* () {
      const handled = yield* Latch.make()
      const asked: ReplayRequest = { ...options, done: () => void handled.openUnsafe() }
      this.#replayRequests.set(asked, mailbox)
      const withdrawOnError = (asking: Effect.Effect<void, E>): Effect.Effect<void, E> =>
        Effect.onError(asking, () => Effect.sync(() => this.#replayRequests.delete(asked)))
      const askForMore = ({ lastCycles }: Extent): Effect.Effect<void, E> =>
        Effect.suspend(() => {
          if (lastCycles === undefined || !this.#replayRequests.has(asked)) return Effect.void
          const more = moreThan(lastCycles)
          return Effect.andThen(request(more), askForMore(more))
        })
      const extent = cyclesFor(options)
      const rest = withdrawOnError(askForMore(extent))
      yield* first ? withdrawOnError(first) : Effect.andThen(withdrawOnError(request(extent)), rest)
      return Effect.andThen(rest, handled.await)
    })
  }

  /** Passes a replay from the event stream on to the consumers that wait for one. */
  replayed({ history, events, isPartial }: Replayed): void {
    const completed = this.reply.addTo(events)
    const waiting = [...this.#replayRequests]
    const isWanted = history && waiting.some(([asked]) => asked.history)
    const annotated = isWanted ? this.#session.annotate({ events: completed, isPartial }) : undefined
    const served = waiting.filter(([asked]) => !asked.history || (annotated && hasEnough(annotated, asked)))
    this.#noteShown(annotated?.updates ?? [])
    const present =
      history && served.some(([asked]) => !asked.history) ? underWay(this.#session.id, completed) : completed
    for (const [asked, mailbox] of served) {
      this.#replayRequests.delete(asked)
      const queue = this.#queue.length > 0 && { queue: this.#queue }
      const past = asked.history ? annotated : undefined
      const updates = this.#session.addChildren(past?.updates ?? present, asked.history)
      mailbox.push({
        _tag: "Replayed",
        history: asked.history,
        ...(past ? lastTurnsOf({ ...past, updates }, asked) : { updates }),
        ...queue,
        ...(this.#pause && { pause: this.#pause }),
      })
      mailbox.addCallback(asked.done)
      if (asked.joining) this.#add(mailbox)
    }
    for (const [, mailbox] of served) mailbox.startDelivery()
  }

  /** A longer replay may follow a shorter one, so each turn is moved to the end, which keeps the oldest first. */
  #noteShown(updates: Annotated["updates"]): void {
    for (const update of updates) {
      if (update._tag !== "Boundary") continue
      this.#shownTurnIds.delete(update.turnId)
      this.#shownTurnIds.add(update.turnId)
    }
  }

  /** Adds a listening consumer, and tells it of the running turn, the queue and the pause. */
  #add(mailbox: Mailbox): void {
    this.#listening.add(mailbox)
    const turn = this.#session.runningTurn()
    if (turn) mailbox.push(turn)
    if (this.#queue.length > 0) mailbox.push({ _tag: "QueueChanged", queue: this.#queue })
    if (this.#pause) mailbox.push({ _tag: "PauseChanged", pause: this.#pause })
  }
}

/** The part of a history that follows the session's last cycle, with the requests that its children have open. */
function underWay(sessionId: string, events: ReadonlyArray<SessionEvent>): ReadonlyArray<SessionEvent> {
  const lastEnd = events.findLastIndex((event) => event._tag === "CycleEnded" && event.sessionId === sessionId)
  const settled = new Set(events.map((event) => event._tag === "RequestSettled" && event.requestId))
  return events.filter((event, index) => index > lastEnd || ("requestId" in event && !settled.has(event.requestId)))
}
