/** Follows one session, in order to say when its work has come to rest and how that work has ended. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { type BackendError, BackendHistory } from "@acp-lifetime/core/Backend"
import { Limits, within } from "@acp-lifetime/core/Limits"
import type { Goal } from "@acp-lifetime/core/SessionEvent"
import type { Observed } from "@acp-lifetime/core/Sessions"
import { Refused, type Update } from "@acp-lifetime/core/Turn"
import { Goals } from "../../Goals.ts"
import type { Ending } from "../../Job.ts"
import { Loops } from "../../Loops.ts"
import { makeChanges } from "../rounds.ts"
import { sibling } from "../siblings.ts"
import { watchShells } from "./shells.ts"
import { count, endingOfTally, type Tally, tallyUpdates, unreadTally } from "./tally.ts"

const wakingUpdates = [
  "TurnStarted",
  "TurnEnded",
  "QueueChanged",
  "GoalChanged",
  "Remark",
  "PauseChanged",
  "PermissionAsked",
  "QuestionAsked",
] as const

/** The kinds of update that a `Progress` reads. */
export const progressUpdates = [...tallyUpdates, ...wakingUpdates] as const

const isWaking = new Set<Update["_tag"]>(wakingUpdates)

/** A backend sends no event when its background work ends without a report. */
const backgroundPoll = "1 second"

/** The latest turn, and room for a few wakes after it. */
const turnsForEnd = 4

type Failure = BackendError | Refused

export interface Progress {
  readonly tally: () => Tally
  readonly onUpdate: (update: Update) => Effect.Effect<void>
  /** Makes `until` look again. */
  readonly notify: Effect.Effect<void>
  /** Runs `look` now and after each change, until it gives a value. */
  readonly until: <A>(look: Effect.Effect<A | undefined, Failure>) => Effect.Effect<A, Failure>
  /** Makes the tally cover the whole session. */
  readonly readHistory: Effect.Effect<void, BackendError>
  /** Makes the tally have the latest reply and outcome, which the end of a long session is enough for. */
  readonly readEnd: Effect.Effect<void, BackendError>
  /** Says that no history needs to be read, because the session has had no turn. */
  readonly beginEmpty: () => void
  /** How the work has ended, or `undefined` while there is a turn, a queue, a loop, a goal or awaited work in the background. */
  readonly endingAtRest: Effect.Effect<Ending | undefined, Failure>
  /** The same as `endingAtRest`, but the tally need not cover the whole session afterwards. */
  readonly endingFromEnd: Effect.Effect<Ending | undefined, Failure>
  /** Whether a turn is open or queued. */
  readonly hasTurns: Effect.Effect<boolean>
  /** Waits until the running turn has ended, and the tally has all of it. */
  readonly turnIsOver: Effect.Effect<void, Failure>
}

export const makeProgress = Effect.fnUntraced(function* (session: Observed) {
  const { id } = session.info
  const changes = yield* makeChanges
  const [goals, loops] = [yield* sibling(Goals), yield* sibling(Loops)]
  const call = within((yield* Limits).callDeadline, "say what is running")
  let tally: Tally = unreadTally
  let awaitsBackground = false
  let isClosed = false
  const shellsGivenUp = watchShells(session)
  yield* Effect.addFinalizer(() => Effect.suspend(() => ((isClosed = true), changes.notify)))

  const until: Progress["until"] = Effect.fnUntraced(function* (look) {
    for (;;) {
      const changed = yield* changes.next
      if (isClosed) return yield* new Refused({ reason: "closed", message: "The session has been closed." })
      const found = yield* look
      if (found !== undefined) return found
      yield* awaitsBackground ? Effect.timeoutOption(changed, backgroundPoll) : changed
    }
  })

  const readHistory = Effect.suspend(() => (tally.isWhole ? Effect.void : session.replay))

  const unlessEndIsKnown = (read: Effect.Effect<void, BackendError>): Effect.Effect<void, BackendError> =>
    Effect.suspend(() => (tally.hasEnd ? Effect.void : read))
  const readEnd = Effect.andThen(unlessEndIsKnown(session.replayEnd(turnsForEnd)), unlessEndIsKnown(readHistory))

  const openTurnId = Effect.map(session.state, (state) => (state._tag === "Idle" ? undefined : state.turnId))

  const hasTurns = Effect.gen(function* () {
    return (yield* openTurnId) !== undefined || (yield* session.queue.list).length > 0
  })

  /** The commands that are left running in the background, or `undefined` while any work there is awaited. */
  const leftInBackground = Effect.gen(function* () {
    const history = Context.getOrUndefined(session.services, BackendHistory)
    if (!history || !tally.hasActed) return []
    const { running, background } = yield* history.activity(id)
    if (!running && !background) return []
    const commands = yield* shellsGivenUp
    return running || session.subagents.size > 0 || commands.length === 0 ? undefined : commands
  }).pipe(
    call,
    Effect.orElseSucceed(() => []),
  )

  const endingOfWork = (goal: Goal | undefined): Ending => {
    const ending = endingOfTally(tally)
    if (ending.outcome !== "done" || !goal || goal.status === "complete") return ending
    return { outcome: "unmet", reason: goal.reason ?? `The goal is ${goal.status}.` }
  }

  const endingAfter = Effect.fnUntraced(function* (read: Effect.Effect<void, BackendError>) {
    awaitsBackground = false
    if (yield* hasTurns) return undefined
    yield* Effect.andThen(session.caughtUp, read)
    const before = tally
    const goal = yield* goals()?.get(id) ?? Effect.undefined
    if (goal?.status === "active" || (yield* loops()?.list(id) ?? Effect.succeed([])).length > 0) return undefined
    const ending = endingOfWork(goal)
    // What a failed or cancelled turn has left in the background is not waited for.
    const leftRunning = ending.outcome === "done" ? yield* leftInBackground : []
    awaitsBackground = !leftRunning
    if (!leftRunning || (yield* hasTurns)) return undefined
    yield* session.caughtUp
    if (tally.outcome !== before.outcome) return undefined
    return leftRunning.length > 0 ? { ...ending, leftRunning } : ending
  })

  const turnIsOver = Effect.gen(function* () {
    const turnId = yield* openTurnId
    if (turnId !== undefined) yield* until(Effect.map(openTurnId, (now) => (now === turnId ? undefined : true)))
    yield* Effect.andThen(session.caughtUp, readHistory)
  })

  return {
    tally: () => tally,
    onUpdate: (update) =>
      Effect.suspend(() => {
        tally = count(id, tally, update)
        return isWaking.has(update._tag) ? changes.notify : Effect.void
      }),
    notify: changes.notify,
    until,
    readHistory,
    readEnd,
    endingAtRest: endingAfter(readHistory),
    endingFromEnd: endingAfter(readEnd),
    hasTurns,
    turnIsOver,
    beginEmpty: () => void (tally = { ...tally, isWhole: true, hasEnd: true }),
  } satisfies Progress as Progress
})
