/** Hears what the users and the models of two agents really did, and holds the host's promises against that. */
import type { Turn } from "@acp-lifetime/core"
import { Log } from "../log.ts"
import { type AgentName, otherThan, type Plan } from "./plan.ts"

/** A session that a user has created. */
export interface Thread {
  readonly name: string
  readonly sessionId: string
  readonly agent: AgentName
}

/** What a user has sent. Its id is also its text, and the id of its turn. */
export interface Job {
  readonly id: string
  readonly kind: "prompt" | "unattended" | "delegate" | "loop"
  readonly thread: Thread
  readonly sentAt: number
  answer?: "accepted" | "refused"
  reads: number
  /** Its latest step has met a usage limit. */
  isAtLimit?: boolean
  outcome?: Turn.Outcome
  stoppedAt?: number
  /** The stop has returned while the job's agent could hear it. */
  isHalted?: boolean
  /** Its host ended before the journal could have the stop, the refusal or the failure. */
  inDoubt?: boolean
  /** Its host ended after it had been sent. */
  hasLostHost?: boolean
}

/** What can be out of order for a while. */
type Part = AgentName | "writes" | "removals"

export const loopRounds = 3

/** A slow store needs no longer than this for all that is outstanding, and a failed write is tried again within it. */
export const lag = 1500

const workerOf = ({ kind, thread }: Job): AgentName => (kind === "delegate" ? otherThan(thread.agent) : thread.agent)

export class Referee extends Log {
  readonly jobs: Array<Job> = []
  readonly #plan: Plan
  /** When each part was last out of order. It is `Infinity` while the part still is. */
  readonly #faultyUntil = new Map<Part, number>()
  /** When each job was stopped, was refused or failed, and so was never to run again. */
  readonly #settledAt = new Map<Job, number>()
  /** The present host's stops that have not returned. */
  #openStops = 0

  constructor(plan: Plan, now: () => number) {
    super(now)
    this.#plan = plan
  }

  setFaulty(part: Part, isFaulty: boolean): void {
    if (isFaulty || this.#faultyUntil.get(part) === Infinity)
      this.#faultyUntil.set(part, isFaulty ? Infinity : this.now())
  }

  wasFaulty(part: Part, since: number): boolean {
    return (this.#faultyUntil.get(part) ?? -Infinity) >= since
  }

  /** Whether an agent that the job needs has been frozen since that time. */
  #wasFrozen(job: Job, since: number): boolean {
    return this.wasFaulty(job.thread.agent, since) || this.wasFaulty(workerOf(job), since)
  }

  sent(kind: Job["kind"], id: string, thread: Thread): Job {
    const job: Job = { id, kind, thread, sentAt: this.now(), reads: 0 }
    this.note(`${thread.name} is sent ${id}`)
    this.jobs.push(job)
    return job
  }

  jobOf(id: string): Job | undefined {
    return this.jobs.find((job) => job.id === id)
  }

  accepted(job: Job): void {
    this.note(`${job.id} is accepted`)
    job.answer = "accepted"
  }

  refused(job: Job, reason: string): void {
    this.note(`${job.id} is refused as ${reason}`)
    job.answer = "refused"
    this.#settledAt.set(job, this.now())
    this.hold("refused for good", job.reads === 0, `${job.id} is refused after the model has read it`)
    const hasCause = this.wasFaulty("writes", job.sentAt) || this.#wasFrozen(job, job.sentAt)
    this.hold("apart", hasCause, `${job.id} is refused as ${reason}, though its agent and the disk work`)
  }

  /** A user stops a session. The result is told when that stop has returned. */
  stopping(thread: Thread): () => void {
    this.note(`${thread.name} is stopped`)
    const at = this.now()
    const jobs = this.jobs.filter((job) => job.thread === thread && job.stoppedAt === undefined)
    for (const job of jobs) {
      job.stoppedAt = at
      if (!this.#settledAt.has(job)) this.#settledAt.set(job, at)
    }
    this.#openStops++
    return () => {
      this.#openStops--
      const needsOther = this.jobs.some((job) => job.thread === thread && job.kind === "delegate")
      // After a freeze an earlier stop or call may still be waiting for its next attempt.
      const since = at - 30_000
      if (this.wasFaulty(thread.agent, since) || (needsOther && this.wasFaulty(otherThan(thread.agent), since))) return
      this.hold("apart", this.now() - at < lag, `the stop of ${thread.name} takes ${this.now() - at} ms`)
      for (const job of jobs) job.isHalted = job.kind !== "delegate" || !job.hasLostHost
    }
  }

  hostEnded(): void {
    this.#openStops = 0
    for (const job of this.jobs) job.hasLostHost = true
    for (const [job, at] of this.#settledAt) {
      const isOnItsWay = this.#plan.slowStore && this.now() - at < lag && job.answer !== "refused"
      job.inDoubt ||= isOnItsWay || this.wasFaulty("removals", at - lag)
    }
  }

  ended(thread: Thread, { turnId, outcome }: Turn.Ending): void {
    const job = this.jobOf(turnId)
    if (job?.outcome) return
    this.note(
      `${job?.id ?? "a turn"} of ${thread.name} ends as ${outcome._tag === "Failed" ? outcome.failure.code : outcome._tag}`,
    )
    if (!job) return
    this.hold("own agent", job.thread === thread, `${job.id} ends in ${thread.name}`)
    job.outcome = outcome
    if (outcome._tag === "Completed" || job.stoppedAt !== undefined || job.answer === "refused") return
    if (!this.#settledAt.has(job)) this.#settledAt.set(job, this.now())
    // Work that its user waits for may fail at a limit, and any other must wait for the reset.
    const isLimit = outcome._tag === "Failed" && (outcome.failure.code === "usage-limit" || job.isAtLimit)
    if (isLimit)
      return this.hold(
        "waits at a limit",
        job.kind !== "unattended" || outcome.failure.code !== "usage-limit" || this.wasFaulty("writes", job.sentAt),
        `${job.id} fails at a limit`,
      )
    const hasCause =
      this.wasFaulty("writes", job.sentAt) || this.#wasFrozen(job, job.sentAt - 30_000) || job.hasLostHost
    this.hold("apart", hasCause, `${job.id} ends as ${outcome._tag}, though nothing has disturbed ${thread.name}`)
  }

  /** A model begins a step for this text. */
  read(agent: AgentName, id: string): Job {
    const job = this.jobOf(id)!
    job.isAtLimit = false
    this.note(`${agent} reads ${id}`)
    this.hold("own agent", workerOf(job) === agent, `${agent} reads ${id}, which is for ${workerOf(job)}`)
    this.hold("run once", ++job.reads <= (job.kind === "loop" ? loopRounds : 1), `${id} is read ${job.reads} times`)
    this.hold("refused for good", job.answer !== "refused" || job.inDoubt, `${id} was refused, and is read`)
    // A frozen agent may still get a message that was on its way.
    const isSettled = !job.inDoubt && !this.#wasFrozen(job, job.sentAt)
    this.hold("refused for good", !isSettled || job.outcome?._tag !== "Failed", `${id} has failed, and is read`)
    this.hold("lasting stop", !job.isHalted || job.inDoubt, `${id} was stopped at ${job.stoppedAt} ms, and is read`)
    return job
  }

  metLimit(job: Job): void {
    this.note(`the step for ${job.id} meets a usage limit`)
    job.isAtLimit = true
  }

  /** A model is told to continue its latest job. */
  continued(job: Job): void {
    this.note(`${job.id} is continued`)
    this.hold("run once", job.isAtLimit, `${job.id} is continued, though no limit has cut it short`)
    this.hold(
      "lasting stop",
      !job.isHalted || job.inDoubt,
      `${job.id} was stopped at ${job.stoppedAt} ms, and is continued`,
    )
    job.isAtLimit = false
  }

  /** A model has got to the end of its step for the job. */
  answered(job: Job): void {
    this.hold("lasting stop", !job.isHalted || job.inDoubt, `the model still works for ${job.id} after its stop`)
  }

  /** A model's step for the job has been interrupted. */
  interrupted(job: Job): void {
    this.note(`the step for ${job.id} is interrupted`)
    // A stop that a frozen agent did not confirm is repeated, and takes what the session is doing by then.
    const hasCause = job.stoppedAt !== undefined || this.#wasFrozen(job, job.sentAt - 30_000)
    this.hold("apart", hasCause, `${job.id} is interrupted, though nobody has stopped ${job.thread.name}`)
  }

  /** A session's consumer is shown a model's text, which is the id of a job. */
  shown(thread: Thread, text: string): void {
    for (const id of text.split(" ").filter(Boolean)) {
      this.hold("own agent", this.jobOf(id)?.thread === thread, `${thread.name} shows the reply to ${id}`)
    }
  }

  /** Once all work is over. */
  nothingIsLost(): void {
    this.hold("progress", this.#openStops <= 0, "a stop never returns")
    for (const job of this.jobs) {
      if (job.answer !== "accepted" || job.stoppedAt !== undefined || job.outcome?._tag === "Failed") continue
      // A loop that cannot be stored ends with a remark, and so does one whose rounds fail.
      const isLoop = job.kind === "loop"
      if (isLoop && (this.wasFaulty("writes", job.sentAt) || this.#wasFrozen(job, job.sentAt))) continue
      if ((isLoop || job.kind === "delegate") && job.hasLostHost) continue
      const isLeftAtLimit = job.kind === "unattended" && job.isAtLimit
      this.hold("waits at a limit", !isLeftAtLimit, `${job.id} does not go on after the reset`)
      this.hold(
        "nothing lost",
        job.reads === (isLoop ? loopRounds : 1),
        `${job.id} was accepted, and never runs to its end`,
      )
    }
  }
}
