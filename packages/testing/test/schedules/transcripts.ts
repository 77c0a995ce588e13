/**
 * Holds that a reload tells the same story as the live stream, by comparing the turns of two transcripts. The cases that
 * it excuses are the limits that docs/guarantees.md states.
 */
import { isDeepStrictEqual } from "node:util"
import { Sessions, Transcript, type Turn } from "@acp-lifetime/core"
import { Effect } from "effect"
import type { Log } from "./log.ts"

/** A schedule's subagents are only events on the stream, so the backend has no history of them. */
const withoutSubagents = (key: string, value: unknown) => (key.startsWith("subagent") ? undefined : value)

const textOf = (value: unknown): string => JSON.stringify(value ?? null, withoutSubagents)

const isDisconnect = (outcome: Turn.Outcome) => outcome._tag === "Stopped" && outcome.intent === "disconnect"

/** Whether the turn may have ended while its cycle went on, or before the stream had shown all of it. */
const mayHaveEndedEarly = (outcome: Turn.Outcome) =>
  outcome._tag === "Stopped" || (outcome._tag === "Failed" && outcome.failure.code === "unavailable")

export class Transcripts {
  readonly #log: Log
  /** The turns that went on while no runtime followed the session, and the wakes in which the next runtime found them. */
  readonly #partlySeen = new Set<string>()
  /** The turns that follow one which ended early. If such a turn begins with other work, that may be the rest of it. */
  readonly #afterEarlyEnd = new Set<string>()
  #sessions: Sessions.Sessions["Service"] | undefined
  #live = Transcript.empty
  #runtimes = 0
  #hasEndedEarly = false
  /** Whether the present runtime has seen a cycle of the session start. */
  #hasSeenCycleStart = false

  constructor(log: Log) {
    this.#log = log
  }

  /** Follows every runtime of the host that is in the context. */
  readonly observe = Effect.gen({ self: this }, function* () {
    this.#sessions = yield* Sessions.Sessions
    yield* this.#sessions.observe(() =>
      Effect.sync(() => {
        const runtime = ++this.#runtimes
        const { state } = this.#live
        if (state._tag !== "Idle" && state.turnId) this.#partlySeen.add(state.turnId)
        this.#live = { ...this.#live, state: { _tag: "Idle" } }
        this.#hasSeenCycleStart = false
        return (update: Turn.Update) => Effect.sync(() => (runtime === this.#runtimes ? this.#take(update) : undefined))
      }),
    )
  })

  #take(update: Turn.Update): void {
    this.#live = Transcript.reduce(this.#live, update)
    if (update._tag === "CycleStarted") this.#hasSeenCycleStart ||= update.sessionId === this.#live.sessionId
    else if (update._tag === "TurnStarted") {
      if (update.kind === "wake" && !this.#hasSeenCycleStart) this.#partlySeen.add(update.turnId)
      if (this.#hasEndedEarly) this.#afterEarlyEnd.add(update.turnId)
    } else if (update._tag === "TurnEnded") {
      if (isDisconnect(update.outcome)) this.#partlySeen.add(update.turnId)
      this.#hasEndedEarly ||= mayHaveEndedEarly(update.outcome)
    }
  }

  /** Loads the session, which must be at rest, and compares its turns with the live ones. */
  readonly compare = (sessionId: string) =>
    Effect.gen({ self: this }, function* () {
      let reloaded = Transcript.empty
      const onUpdate = (update: Turn.Update) => Effect.sync(() => void (reloaded = Transcript.reduce(reloaded, update)))
      yield* this.#sessions!.attach(sessionId, { history: true, onUpdate })
      for (const lastTurns of [1, 2, 4]) {
        let end = Transcript.empty
        const onEnd = (update: Turn.Update) => Effect.sync(() => void (end = Transcript.reduce(end, update)))
        yield* this.#sessions!.attach(sessionId, { history: true, lastTurns, onUpdate: onEnd })
        const [short, whole] = [end.turns, reloaded.turns.slice(-Math.max(1, end.turns.length))]
        const isSame = isDeepStrictEqual([short, end.goal], [whole, reloaded.goal])
        this.#log.hold("same story", isSame, `the end is ${textOf(short)} alone, and ${textOf(whole)} in a reload`)
      }
      const seenWhole = this.#live.turns.filter(({ turnId }) => !this.#partlySeen.has(turnId))
      // A reload also has the work that no runtime showed in a turn.
      const mayHaveMore = this.#runtimes > 1 || this.#hasEndedEarly
      const told = reloaded.turns.filter(({ turnId }) => !mayHaveMore || seenWhole.some((it) => it.turnId === turnId))
      for (let index = 0; index < Math.max(seenWhole.length, told.length); index++) {
        const { outcome, turnId = "", kind, items = [] } = seenWhole[index] ?? {}
        const beginsWithOtherWork = kind === "wake" || items[0]?._tag !== "Prompt"
        const mayHaveMoreItems =
          (outcome && mayHaveEndedEarly(outcome)) || (beginsWithOtherWork && this.#afterEarlyEnd.has(turnId))
        const compared = (turn: Transcript.Turn | undefined) =>
          textOf(turn && mayHaveMoreItems ? [turn.turnId, turn.kind, turn.outcome] : turn)
        const [live, loaded] = [compared(seenWhole[index]), compared(told[index])]
        const isSame = isDeepStrictEqual(JSON.parse(live), JSON.parse(loaded))
        this.#log.hold("same story", isSame, `a turn is ${live} live, and ${loaded} in a reload`)
      }
    })
}
