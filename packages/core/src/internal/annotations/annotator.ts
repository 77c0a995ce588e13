/** Follows the updates that a runtime publishes, and keeps those that a replay could not get from the backend. */
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"
import type { Goal, Of } from "../../SessionEvent.ts"
import type { Update, UpdateOf } from "../../Turn.ts"
import { turnIdOf } from "../history/boundaries.ts"
import { isDisconnect } from "../machine/state.ts"
import { type Annotation, type Place, withinBound } from "./annotation.ts"
import type { AnnotationLog } from "./annotationLog.ts"
import { annotationsAfter, stepIdOf } from "./placement.ts"

/** After a cut that reaches further back than this, the place is known only by a mark. */
const turnsRemembered = 100

const isSameStage = (a: Goal | undefined, b: Goal | undefined): boolean =>
  a?.status === b?.status && a?.objective === b?.objective

/** A plain prompt that completes in one cycle with no remark leaves no annotation, because the history tells all of it. */
export class Annotator {
  readonly log: AnnotationLog
  readonly #sessionId: string
  readonly #onChange: () => void
  readonly #intake = new Map<string, Of<"InputAdmitted">>()
  /** Where the history ends after a cut that begins with each turn, and after a redo that ends with each. */
  readonly #placesBefore = new BoundedMap<string, Place>(turnsRemembered)
  readonly #placesAfter = new BoundedMap<string, Place>(turnsRemembered)
  #latestEnd: number
  /** The turn of the latest input that was delivered. */
  #latestTurnId: string | undefined
  #place: Place
  #turn: { readonly id: string; isInHistory: boolean; cycles: number } | undefined
  /** The start of a plain prompt, which is added to the log only if another annotation follows it in its turn. */
  #heldStart: Annotation | undefined

  /** `latestEnd` is the mark of the session's latest cycle that has ended. `onChange` is called when the log has changed. */
  constructor(sessionId: string, log: AnnotationLog, latestEnd: number, onChange: () => void) {
    this.#sessionId = sessionId
    this.log = log
    this.#latestEnd = latestEnd
    this.#place = { mark: latestEnd }
    this.#onChange = onChange
  }

  /** Moves the place past an update, and keeps nothing. A runtime calls this with the events that it finds at its start. */
  passOver(update: Update): void {
    if ("sessionId" in update && update.sessionId !== this.#sessionId) return
    const place = this.#place
    switch (update._tag) {
      case "InputAdmitted":
        return void this.#intake.set(update.inputId, update)
      case "InputWithdrawn":
        return void this.#intake.delete(update.inputId)
      case "InputDelivered":
        return this.#passDelivery(update.inputId)
      case "StepStarted":
      case "CompactionStarted":
        if ("inputId" in place) this.#place = { ...place, stepId: stepIdOf(update), isInCycle: true }
        return
      case "CycleEnded":
        this.#latestEnd = Math.max(this.#latestEnd, update.at)
        this.#place = "inputId" in place ? { ...place, isInCycle: false } : { mark: this.#latestEnd }
        return
      case "RolledBack":
        if (update.turnIds.length === 0) return
        this.#latestTurnId = undefined
        this.#placesAfter.set(update.turnIds.at(-1)!, place)
        this.#place = this.#placesBefore.get(update.turnIds[0]!) ?? { mark: this.#latestEnd }
        return
      case "Restored":
        this.#place = this.#placesAfter.get(update.turnIds.at(-1) ?? "") ?? { mark: this.#latestEnd }
    }
  }

  /** Takes an update that is being published. */
  track(update: Update): void {
    if ("sessionId" in update && update.sessionId !== this.#sessionId) return
    this.passOver(update)
    switch (update._tag) {
      case "TurnStarted":
        this.#turn = { id: update.turnId, isInHistory: false, cycles: 0 }
        if (this.#isPlainPrompt(update)) this.#heldStart = { place: this.#place, update }
        else this.#add(update)
        return
      case "Boundary":
        if (this.#turn) this.#turn.isInHistory = true
        return
      case "InputDelivered":
        return this.#forgetEarlierDelivery(update.inputId)
      // A history gives a prompt only the cycle that read it, so a turn with other work in it needs its annotations.
      case "StepStarted":
        return this.#turn?.isInHistory ? undefined : this.#addHeldStart()
      case "CycleEnded":
        return this.#turn && ++this.#turn.cycles > 1 ? this.#addHeldStart() : undefined
      case "Prompted":
        return update.command && update.turnId === this.#turn?.id ? this.#add(update) : undefined
      case "TurnEnded":
        return this.#turnEnded(update)
      case "Remark":
        return this.#add(update)
      case "GoalChanged": {
        const latest = this.log.all.map((each) => each.update).findLast((each) => each._tag === "GoalChanged")
        return isSameStage(latest?.goal, update.goal) ? undefined : this.#add(update)
      }
    }
  }

  /** A prompt that is sent again is not plain, because its new outcome must replace the annotated one. */
  #isPlainPrompt({ turnId, kind, round }: UpdateOf<"TurnStarted">): boolean {
    const isRepeat = this.log.all.some(({ update }) => update._tag === "TurnEnded" && update.turnId === turnId)
    return kind === "prompt" && !round && !isRepeat
  }

  #passDelivery(inputId: string): void {
    const input = this.#intake.get(inputId)
    this.#intake.delete(inputId)
    // The model never reads a control input, and a history need not have it, so it marks no place.
    if (input?.origin === "control") return
    const turnId = input && turnIdOf(input)
    if (turnId !== undefined && turnId !== this.#latestTurnId) this.#placesBefore.set(turnId, this.#place)
    this.#latestTurnId = turnId ?? this.#latestTurnId
    this.#place = { inputId, isInCycle: true }
  }

  #turnEnded(update: UpdateOf<"TurnEnded">): void {
    const { kind, outcome } = update
    const isPlain = this.#heldStart !== undefined && this.#turn?.isInHistory && outcome._tag === "Completed"
    // A disconnect ends a command's executor, but a cycle goes on in the backend, whose history tells how it ended.
    const goesOn = isDisconnect(outcome) && kind !== "command"
    if (!isPlain && !goesOn) this.#add(update)
    this.#turn = this.#heldStart = undefined
  }

  /** A message that was rolled back and is sent again has the same input id, and must not get its old annotations back. */
  #forgetEarlierDelivery(inputId: string): void {
    const stale = annotationsAfter(inputId, this.log.all)
    if (stale.size === 0) return
    this.log.remove(stale)
    this.#onChange()
  }

  #addHeldStart(): void {
    if (!this.#heldStart) return
    this.log.add(this.#heldStart)
    this.#heldStart = undefined
    this.#onChange()
  }

  #add(update: Annotation["update"]): void {
    this.#addHeldStart()
    this.log.add({ place: this.#place, update: withinBound(update) })
    this.#onChange()
  }
}
