/** Hears what the users, the executors and the model really did, and holds the runtime's promises against that. */
import { inOrder, Log, tokensOf } from "../log.ts"
import type { Plan } from "./plan.ts"

/** A prompt or a command that a user has sent. */
export interface Job {
  readonly id: string
  readonly kind: "prompt" | Plan["commands"][number]
  /** What the model must read for it, each once. An edit of the queue replaces a prompt's text. */
  texts: ReadonlyArray<string>
  readonly read: Array<string>
  /** When it was last sent, edited, moved or stopped. */
  changedAt: number
  stoppedAt?: number
  /** Its host was killed before the journal could have its latest change. */
  inDoubt?: boolean
  /** It need not run to its end, because a disconnect or a defect has ended it. */
  excused?: boolean
  moved?: boolean
  /** How many times its executor has begun. */
  runs: number
  /** A run is `orphaned` once a disconnect or a restart has taken its turn away. */
  executor?: "running" | "orphaned" | "finalized"
  mustBeReported?: boolean
}

/** One call of the model. */
export interface Step {
  /** A step that has read a subagent's report works for no job. */
  readonly jobs: ReadonlyArray<Job>
  /** The runtime that was there when the step began, and so has seen all of its text. */
  readonly runtime: object | undefined
  endedAt?: number
}

/** How long stopped work may go on once the backend can be reached. A long step of the model takes longer. */
export const stopGrace = 15_000

/** The stream never lags by more than this, and a slow store never needs longer. */
const lag = 1000

/** The default of the limit with this name. */
const stopDeadline = 5000

export class Referee extends Log {
  readonly jobs: Array<Job> = []
  /** The runtime that the session has now. */
  runtime: object | undefined
  /** The time at which the latest outage or restart was over. */
  reachableSince = 0
  readonly #plan: Plan
  readonly #jobsByText = new Map<string, Job>()
  readonly #unreadReports = new Set<string>()
  readonly #tokens: Array<{ readonly text: string; readonly at: number; readonly step: Step }> = []
  readonly #stops: Array<number> = []
  readonly #stopsInOutage = new Set<number>()
  readonly #firstAnswers = new Map<string, string>()
  readonly #answered = new Set<string>()
  readonly #heardQuestions = new Set<string>()
  #inputsRead = 0
  #step: Step | undefined

  constructor(plan: Plan, now: () => number) {
    super(now)
    this.#plan = plan
  }

  sent(kind: Job["kind"], id: string, texts: ReadonlyArray<string>): Job {
    const job: Job = { id, kind, texts, read: [], changedAt: this.now(), runs: 0 }
    this.jobs.push(job)
    for (const text of [id, ...texts]) this.#jobsByText.set(text, job)
    return job
  }

  jobOf(text: string): Job {
    return this.#jobsByText.get(text)!
  }

  edited(job: Job, text: string): void {
    job.texts = [text]
    this.#jobsByText.set(text, job)
  }

  stopped(jobs: ReadonlyArray<Job>): void {
    this.#stops.push(this.now())
    if (this.reachableSince === Infinity) this.#stopsInOutage.add(this.now())
    for (const job of jobs) if (job.stoppedAt === undefined) job.stoppedAt = job.changedAt = this.now()
  }

  /** The last client leaves under the `disconnect` policy. */
  disconnected(): void {
    this.forgetAnswers()
    for (const job of this.jobs) {
      if (job.kind === "continuing" && job.executor === "running") continue
      if (job.kind !== "resumable" || job.runs === 0) job.excused = true
      if (job.executor === "running") job.executor = "orphaned"
    }
  }

  hostEnded({ killed }: { readonly killed: boolean }): void {
    this.forgetAnswers()
    this.runtime = undefined
    this.reachableSince = Infinity
    for (const job of this.jobs) {
      if (killed && this.#plan.slowStore && this.now() - job.changedAt < lag) job.inDoubt = true
      if (job.executor !== "running") continue
      job.executor = "orphaned"
      job.mustBeReported = job.kind !== "resumable" && job.stoppedAt === undefined && !job.excused
    }
  }

  executorBegan(job: Job): void {
    this.note(`${job.id}'s executor begins`)
    this.hold("run once", ++job.runs === 1 || job.kind === "resumable", `${job.id}'s executor runs a second time`)
    this.#holdStop(job, "its executor begins")
    job.executor = "running"
  }

  finalized(job: Job): void {
    this.note(`${job.id}'s finalizer runs`)
    if (job.executor !== "running") return
    job.executor = "finalized"
    if (job.stoppedAt !== undefined || job.excused) return
    const isWorking = this.#step?.jobs.includes(job) && this.#step.endedAt === undefined
    this.hold("drain", !isWorking && job.read.length === job.texts.length, `${job.id}'s finalizer precedes its drain`)
  }

  interrupting(): void {
    this.hold(3, this.#stops.length > 0, "the backend is interrupted, and no user stopped anything")
  }

  #holdStop({ id, stoppedAt = Infinity, inDoubt }: Job, what: string): void {
    const isLate = this.now() - Math.max(stoppedAt, this.reachableSince) > stopGrace
    this.hold("lasting stop", !isLate || inDoubt, `${id} was stopped at ${stoppedAt} ms, and ${what}`)
  }

  reported(text: string): void {
    this.note(`a subagent sends ${text}`)
    this.#unreadReports.add(text)
  }

  /** The model begins a step, with the whole history's inputs. */
  step(inputs: ReadonlyArray<string>): Step {
    const fresh = inputs.slice(this.#inputsRead)
    this.#inputsRead = inputs.length
    this.note(`the model reads ${fresh.join(" ") || "nothing new"}`)
    const reports = fresh.filter((text) => this.#unreadReports.delete(text))
    const jobs = fresh.filter((text) => !reports.includes(text)).map((text) => this.#read(text))
    const worksFor = reports.length > 0 ? [] : fresh.length > 0 ? jobs : (this.#step?.jobs ?? [])
    return (this.#step = { jobs: worksFor, runtime: this.runtime })
  }

  #read(text: string): Job {
    const job = this.jobOf(text)
    const isRepeat = job.kind === "prompt" ? job.read.length > 0 : job.read.includes(text)
    this.hold("run once", !isRepeat, `the model reads ${text} a second time`)
    this.hold("queue", job.texts.includes(text) || job.inDoubt, `${text} is read, though it was edited`)
    const overtaker = this.jobs.slice(this.jobs.indexOf(job) + 1).find(({ read, moved }) => read.length > 0 && !moved)
    this.hold("queue", !overtaker || job.moved, `${text} is read after ${overtaker?.id}`)
    this.#holdStop(job, `the model reads ${text}`)
    job.read.push(text)
    return job
  }

  /** The model's next piece of text. */
  token(step: Step): string {
    const text = `<${this.#tokens.length}>`
    this.#tokens.push({ text, at: this.now(), step })
    this.note(`the model says ${text}`)
    const latest = step.jobs.at(-1)
    if (latest) this.#holdStop(latest, "the model still works for it")
    return text
  }

  /** A user answers a question that their client still shows as open. */
  answering(question: string, name: string): void {
    const streamIsOnTime = this.#plan.weather === "calm" && !this.#plan.outages
    const isSettled = streamIsOnTime && this.#heardQuestions.has(question)
    this.hold(6, !isSettled, `${name} is still asked ${question}, which another client has answered`)
    if (!this.#firstAnswers.has(question)) this.#firstAnswers.set(question, name)
  }

  /** The answers that are on their way may never arrive, so another may take their place. */
  forgetAnswers(): void {
    this.#answered.clear()
    for (const question of this.#firstAnswers.keys()) this.#firstAnswers.set(question, "anyone")
  }

  answerLands(requestId: string): void {
    this.hold("first answer", !this.#answered.has(requestId), "the backend is sent a second answer to one request")
    this.#answered.add(requestId)
  }

  modelHears(question: string, name: unknown): void {
    this.#heardQuestions.add(question)
    const first = this.#firstAnswers.get(question)
    this.hold("first answer", first === name || first === "anyone", `${first} answered ${question} first, and lost`)
  }

  /** Holds a client's text against the model's. `so far` leaves out an open text that began before the runtime did. */
  text(name: string, shown: string, owed: "nothing" | "so far" | "all"): void {
    const tokens = tokensOf(shown)
    this.hold("exact text", inOrder(tokens), `${name}'s text is repeated or out of order: ${shown}`)
    if (owed === "nothing") return
    const lost = this.#tokens.find(({ text, at, step }) => {
      const { endedAt = Infinity } = step
      const beganUnseen = step.runtime !== this.runtime
      if (tokens.includes(text) || (owed === "so far" && beganUnseen && endedAt === Infinity)) return false
      // The output of a cycle that outlives its stop is not shown, and a text that began unseen is output when it ends.
      const stops = step.jobs.length > 0 ? step.jobs.map(({ stoppedAt }) => stoppedAt ?? Infinity) : this.#stops
      // After a gap in the stream, the rest of a text comes with its end, which may be after the deadline of its stop.
      const mayHaveGap = this.#plan.weather !== "calm" || this.#plan.bufferedEvents < 4096
      // In an outage that end may also be one that the stream had yet to bring.
      const endsLate = (stoppedAt: number): boolean =>
        this.#stopsInOutage.has(stoppedAt)
          ? stoppedAt < endedAt + stopDeadline
          : stoppedAt + stopDeadline < endedAt + lag
      if (mayHaveGap && stops.some((stoppedAt) => stoppedAt > at && endsLate(stoppedAt))) return false
      return !stops.some((stoppedAt) => stoppedAt < (beganUnseen ? endedAt : at) + lag)
    })
    this.hold("exact text", !lost, `${name} lacks ${lost?.text}: ${shown}`)
  }

  /** Once all work is over. `history` is the text that a client is shown when it loads the session. */
  nothingIsLost(history: string): void {
    for (const { id, kind, texts, read, stoppedAt, inDoubt, excused, mustBeReported } of this.jobs) {
      const isReported = history.includes(`${id}” was cut off`)
      this.hold("cut off", isReported || !mustBeReported, `${id} was cut off, and that is not reported`)
      const mayBeCutOff = kind === "plain" || kind === "continuing"
      const isSettled = stoppedAt !== undefined || inDoubt || excused || (isReported && mayBeCutOff)
      this.hold("nothing lost", isSettled || read.length === texts.length, `${id} never runs to its end`)
    }
  }

  reportsAreRead(): void {
    this.hold("reports", this.#unreadReports.size === 0, `${[...this.#unreadReports][0]} is never read`)
  }
}
