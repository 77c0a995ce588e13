/** Works out how a session's latest work has ended, and whether that is news to a user who was not there. */
import { type SessionEvent, type Turn, Work } from "@acp-lifetime/core"

function conclusionOfGoal(goal: SessionEvent.Goal | undefined): Work.Conclusion {
  if (goal?.status === "complete") return { outcome: "done" }
  // A goal that a failure has paused says why. One that the user has paused or cleared does not.
  if (!goal || (goal.status === "paused" && goal.reason === undefined)) return { outcome: "cancelled" }
  return {
    outcome: goal.status === "limited" && /budget/i.test(goal.reason ?? "") ? "budget" : "failed",
    reason: goal.reason ?? `The goal is ${goal.status}.`,
  }
}

/** A turn, a goal, a loop, a job and a stop each say how work has ended. The latest of them counts. */
export class Ending {
  #conclusion: Work.Conclusion | undefined
  #isNews = false
  #round: Turn.Round | undefined
  #isGoalActive = false
  /** True from a stop until the next turn. What ends meanwhile has ended because of that stop. */
  #isStopped = false

  constructor(earlier: Work.Conclusion | undefined) {
    this.#conclusion = earlier
  }

  get conclusion(): Work.Conclusion | undefined {
    return this.#conclusion
  }

  /** Whether the session works towards a goal, also between two of its turns. */
  get isGoalActive(): boolean {
    return this.#isGoalActive
  }

  turnStarted({ round }: Turn.UpdateOf<"TurnStarted">): void {
    this.#conclusion = undefined
    this.#round = round
    this.#isStopped = this.#isNews = false
  }

  /** A round is no news by itself, because its loop or its goal says how the whole has ended. */
  turnEnded({ outcome }: Turn.UpdateOf<"TurnEnded">): void {
    if (!this.#isStopped) this.#conclude(Work.conclusionOf(outcome), !this.#round)
  }

  goalChanged(goal: SessionEvent.Goal | undefined): void {
    const wasActive = this.#isGoalActive
    this.#isGoalActive = goal?.status === "active"
    // A stored goal goes on without a `GoalChanged`, so only its round shows that it was active.
    const isAtWork = wasActive || this.#round?.of === "goal"
    if (!this.#isGoalActive && this.#round?.of === "goal") this.#round = undefined
    if (isAtWork && !this.#isGoalActive && !this.#isStopped) this.#conclude(conclusionOfGoal(goal), true)
  }

  /** A job that cannot go on stops its session as a user would, so a failure counts also after a stop. */
  concluded(conclusion: Work.Conclusion): void {
    if (!this.#isStopped || conclusion.outcome === "failed") this.#conclude(conclusion, true)
  }

  stopped(cause: SessionEvent.Failure | undefined): void {
    if (!this.#isStopped) this.#conclude(Work.conclusionOfStop(cause), true)
    this.#isStopped = true
    this.#isGoalActive = false
  }

  /** Gives the conclusion if it is news, and only once. */
  takeNews(): Work.Conclusion | undefined {
    const news = this.#isNews ? this.#conclusion : undefined
    this.#isNews = false
    return news
  }

  #conclude(conclusion: Work.Conclusion, mayBeNews: boolean): void {
    this.#conclusion = conclusion
    this.#isNews = mayBeNews && conclusion.outcome !== "cancelled"
  }
}
