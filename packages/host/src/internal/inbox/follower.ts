/** Keeps the entry of one session with a runtime up to date, and sends that session's notices. */
import type { Sessions, Turn } from "@acp-lifetime/core"
import { describeLongRetry, describePause } from "@acp-lifetime/shared/describePause"
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { Entry, Notice } from "../../InboxEntry.ts"
import { type Background, watchBackground } from "./background.ts"
import { Ending } from "./ending.ts"
import { describePrompt, describeRequest, label, nameOfAgent } from "./labels.ts"
import type { Rows } from "./rows.ts"
import { Spending } from "./spending.ts"
import { WaitingNotices } from "./waitingNotices.ts"
import { asEnded, ifHostEnds } from "./withoutRuntime.ts"

/** The kinds of update that a follower reads. A piece of streamed text is not among them. */
export const followedUpdates: ReadonlyArray<Turn.Update["_tag"]> = [
  "TurnStarted",
  "TurnEnded",
  "Prompted",
  "QueueChanged",
  "PauseChanged",
  "CycleStarted",
  "CycleEnded",
  "StepStarted",
  "StepEnded",
  "RetryScheduled",
  "CompactionEnded",
  "TextEnded",
  "ToolStarted",
  "PermissionAsked",
  "QuestionAsked",
  "RequestSettled",
  "GoalChanged",
  "TitleChanged",
  "SessionMoved",
  "SessionDeleted",
]

const endsRetry = new Set<Turn.Update["_tag"]>(["StepStarted", "ToolStarted", "TextEnded", "CycleEnded"])

/** A subagent in the background reports to its parent, whose turn starts a moment after the subagent's end. */
const timeToReport = "2 seconds"

/** What a follower needs of the inbox. */
export interface Surroundings {
  readonly rows: Rows
  readonly clock: Clock.Clock
  readonly notify: (notice: Notice) => void
  /** Starts a fiber that ends with the session's runtime. */
  readonly fork: (effect: Effect.Effect<void>) => Fiber.Fiber<void>
}

const turnStates = { Running: "running", Waiting: "waiting", Stopping: "stopping", Paused: "paused" } as const

/** Updates only note facts. `#show` then makes the entry from those facts and from the runtime's activity. */
export class Follower {
  readonly #session: Sessions.Observed
  readonly #inbox: Surroundings
  readonly #ending: Ending
  readonly #spending: Spending
  readonly #waiting: WaitingNotices
  #title: string | undefined
  #reply: string | undefined
  /** A pause that began in this runtime, and that the user has yet to be told of. */
  #newPause: Turn.Pause | undefined
  /** Why the running turn stands still, while its agent waits long before it tries again. */
  #retry: string | undefined
  /** A turn is `journaled` from its first cycle on, unless it is a wake. */
  #turn: "none" | "wake" | "starting" | "journaled" = "none"
  #isAtWork = false
  #isFollowed = false
  #hasRunTool = false
  #hasEndedCycle = false
  #awaitsReport = false
  #background: Background = "idle"
  #backgroundWatch: Fiber.Fiber<void> | undefined
  #phase: "shown" | "due" | "deleted" | "ended" = "shown"

  constructor(session: Sessions.Observed, inbox: Surroundings) {
    const earlier = inbox.rows.get(session.info.id)?.entry
    this.#session = session
    this.#inbox = inbox
    this.#title = session.info.title ? label(session.info.title) : earlier?.title
    this.#ending = new Ending(earlier?.outcome && { outcome: earlier.outcome, reason: earlier.reason })
    this.#spending = new Spending(earlier)
    this.#waiting = new WaitingNotices(session, inbox.fork, (text) => this.#notify("waiting", text))
  }

  /** Shows the session as it is found. */
  begin(): void {
    this.#showSoon()
    if (!this.#session.isUnused) this.#readTotal()
  }

  readonly supervisor: Sessions.Supervisor = {
    onActivity: () => Effect.sync(() => this.#showSoon()),
    onConclusion: (conclusion) =>
      Effect.sync(() => {
        this.#ending.concluded(conclusion)
        // A terminal leaves as soon as it has a job's result, which is before that job has been stored and is at rest.
        if (this.#isFollowed) this.#ending.takeNews()
      }),
    beforeStop: ({ intent, cause }) =>
      Effect.sync(() => {
        if (intent === "delete") this.#delete()
        else if (this.#isAtWork) this.#ending.stopped(cause)
      }),
  }

  onUpdate(update: Turn.Update): void {
    const isOwn = !("sessionId" in update) || update.sessionId === this.#session.info.id
    if (isOwn) this.#noteRetry(update)
    if (update._tag === "StepStarted") return
    if (update._tag === "ToolStarted") return void (this.#hasRunTool = true)
    if (update._tag === "TextEnded") {
      if (isOwn && update.kind === "text") this.#reply = label(update.text) || this.#reply
      return
    }
    if (update._tag === "StepEnded" || update._tag === "CompactionEnded") this.#spending.add(update)
    else if (isOwn) this.#note(update)
    else if (update._tag === "CycleEnded") this.#awaitReport()
    this.#showSoon()
  }

  /** The runtime has ended by itself, so its work is at rest. */
  end(): void {
    const { rows, clock } = this.#inbox
    const { id } = this.#session.info
    const last = rows.get(id)?.entry
    const wasDeleted = this.#phase === "deleted"
    this.#phase = "ended"
    if (wasDeleted || !last) return
    const ended = asEnded(
      { ...last, title: this.#title, ...this.#spending.figures, unknown: undefined },
      this.#ending.conclusion,
    )
    const isSame = last.state === ended.state && last.outcome === ended.outcome
    rows.set(id, { entry: isSame ? ended : { ...ended, updatedAt: clock.currentTimeMillisUnsafe() } })
    this.#tellNews()
  }

  #note(update: Turn.Update): void {
    switch (update._tag) {
      case "TurnStarted":
        this.#turn = update.kind === "wake" ? "wake" : "starting"
        this.#isAtWork = true
        this.#reply = undefined
        this.#background = "idle"
        this.#backgroundWatch?.interruptUnsafe()
        this.#ending.turnStarted(update)
        return this.#readTotal()
      case "CycleStarted":
        if (this.#turn === "starting") this.#turn = "journaled"
        return
      case "TurnEnded":
        this.#turn = "none"
        this.#ending.turnEnded(update)
        this.#watchBackground()
        return this.#readTotal()
      case "CycleEnded":
        // A stop of the work in the background ends with a cycle that has no turn.
        if (this.#turn === "none") this.#watchBackground()
        return void (this.#hasEndedCycle = true)
      case "Prompted":
        return void (this.#title ||= describePrompt(update) || undefined)
      case "TitleChanged":
        return void (this.#title = label(update.title) || this.#title)
      case "GoalChanged":
        if (update.goal) this.#title ||= label(update.goal.objective)
        return this.#ending.goalChanged(update.goal)
      case "PauseChanged":
        // A pause that a runtime starts with has been told of before.
        if (!update.pause?.isRepeat) this.#newPause = this.#hasEndedCycle ? update.pause : undefined
        return
      case "SessionDeleted":
        return this.#delete()
    }
  }

  #noteRetry(update: Turn.Update): void {
    if (update._tag === "RetryScheduled") {
      this.#retry = describeLongRetry(update, this.#inbox.clock.currentTimeMillisUnsafe())
    } else if (this.#retry && endsRetry.has(update._tag)) {
      this.#retry = undefined
      this.#showSoon()
    }
  }

  #delete(): void {
    this.#phase = "deleted"
    this.#inbox.rows.set(this.#session.info.id, undefined)
  }

  #readTotal(): void {
    if (!this.#spending.needsTotal) return
    this.#inbox.fork(Effect.map(this.#spending.readTotal(this.#session), () => this.#showSoon()))
  }

  #awaitReport(): void {
    if (this.#turn !== "none") return
    this.#awaitsReport = true
    this.#inbox.fork(
      Effect.map(Effect.sleep(timeToReport), () => {
        this.#awaitsReport = false
        this.#watchBackground()
        this.#showSoon()
      }),
    )
  }

  /** Only a tool can have left work in the background, so a turn without one costs no call of the backend. */
  #watchBackground(): void {
    if (!this.#hasRunTool) return
    this.#backgroundWatch?.interruptUnsafe()
    this.#backgroundWatch = this.#inbox.fork(
      watchBackground(this.#session, (found) => {
        this.#background = found
        this.#hasRunTool = found !== "idle"
        this.#showSoon()
      }),
    )
  }

  /** Waits for the updates that are on their way, so that the entry never mixes a new state with an old outcome. */
  #showSoon(): void {
    if (this.#phase !== "shown") return
    this.#phase = "due"
    const { activity, caughtUp } = this.#session
    const shown = Effect.map(activity, (now) => {
      if (this.#phase !== "due") return
      this.#phase = "shown"
      this.#show(now)
    })
    this.#inbox.fork(activity.pipe(Effect.andThen(caughtUp), Effect.andThen(shown)))
  }

  /** Gives `undefined` if the work is at rest. A shell in the background, such as a server, may never end, and is no work. */
  #stateOfWork({ state, requests, queue, nextRoundAt, isKeptAlive }: Sessions.Activity): Entry["state"] | undefined {
    if (state._tag !== "Idle") return turnStates[state._tag]
    if (requests.length > 0) return "waiting"
    if (queue.length > 0) return "running"
    if (this.#session.subagents.size > 0 || this.#awaitsReport || this.#ending.isGoalActive) return "background"
    if (nextRoundAt !== undefined) return "scheduled"
    return isKeptAlive ? "background" : undefined
  }

  #show(activity: Sessions.Activity): void {
    const { rows, clock } = this.#inbox
    const { info, state: turn, queue, isFollowed } = activity
    const { agent } = this.#session
    const { conclusion } = this.#ending
    const stateOfWork = this.#stateOfWork(activity)
    const state = stateOfWork ?? this.#background
    const pause = turn._tag === "Paused" ? turn : undefined
    const outcome = state === "idle" ? conclusion?.outcome : undefined
    const reason = pause?.message ?? (state === "running" ? this.#retry : outcome && conclusion?.reason)
    const lacks = { state: state === "unknown", cost: this.#spending.isUnknown }
    const unknown = (["state", "cost"] as const).filter((field) => lacks[field])
    const before = rows.get(info.id)?.entry
    const isSame = before ? before.state === state && before.outcome === outcome : state === "idle"
    const entry: Entry = {
      sessionId: info.id,
      title: this.#title,
      directory: info.directory,
      agent: agent && nameOfAgent(agent),
      state,
      outcome,
      reason: reason && label(reason),
      waitingFor: activity.requests.map(describeRequest),
      queue: queue.map(({ request }) => describePrompt(request)),
      clients: activity.attachments,
      updatedAt: (isSame ? (before?.updatedAt ?? info.updatedAt) : undefined) ?? clock.currentTimeMillisUnsafe(),
      nextRoundAt: activity.nextRoundAt,
      pausedUntil: pause?.until,
      ...this.#spending.figures,
      unknown: unknown.length > 0 ? unknown : undefined,
    }
    const turnId = turn._tag !== "Idle" && this.#turn === "journaled" ? turn.turnId : undefined
    const isStored = queue.length > 0 || activity.isKeptAlive || activity.isResumable || pause !== undefined
    const isInTurn = turn._tag !== "Idle" || this.#ending.isGoalActive
    rows.set(info.id, { entry, withoutHost: ifHostEnds(entry, { isStored, isInTurn, pause, conclusion }), turnId })

    this.#isAtWork = stateOfWork !== undefined
    this.#isFollowed = isFollowed
    this.#waiting.update(activity)
    if (pause && this.#newPause) {
      this.#newPause = undefined
      this.#notify("paused", describePause({ ...pause, message: label(pause.message) }))
    }
    if (!this.#isAtWork && !isFollowed) this.#tellNews()
    else if (!this.#isAtWork || state === "scheduled" || pause) this.#ending.takeNews()
  }

  #tellNews(): void {
    const news = this.#ending.takeNews()
    if (news?.outcome === "done") this.#notify("done", this.#reply ?? "The work is done.")
    else if (news) this.#notify("failed", label(news.reason ?? "The work has failed."))
  }

  #notify(event: Notice["event"], text: string): void {
    const { id: sessionId } = this.#session.info
    const entry = this.#inbox.rows.get(sessionId)?.entry
    if (entry)
      this.#inbox.notify({ event, sessionId, title: entry.title ?? sessionId, directory: entry.directory, text })
  }
}
