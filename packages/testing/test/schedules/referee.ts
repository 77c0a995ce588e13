/** Hears what the user, the model and the backend really did, and holds the client's view against the invariants. */
import type { Editor, Ending, Sent } from "./editor.ts"
import { inOrder, Log, tokensOf } from "./log.ts"
import type { Plan } from "./plan.ts"

export interface Prompt {
  readonly id: string
  /** A `cut` is `/undo` or `/fork`. */
  readonly kind: "prompt" | "host" | "remote" | "deaf" | "cut"
  readonly client: Editor
  sent?: Sent
  /** When the first stop was sent that covers it. */
  stoppedAt?: number
  /** In v2, the user has asked for it back. That may come too late, and then stops nothing. */
  unwanted?: boolean
  /** The user rejected a request, or went away, while it was open. */
  declined?: boolean
  left?: boolean
  executor?: "running" | "returned" | "failed" | "aborted"
  /** How the latest step that worked for it went. */
  step?: "running" | "done" | "failed" | "interrupted"
  judged?: boolean
}

export interface Message {
  readonly id: string
  readonly kind: "own" | "steer" | "report"
  /** The prompt whose turn it is part of, if that is known. */
  owner?: Prompt | undefined
  /** How many stops had been sent before it. */
  readonly epoch: number
  injected?: boolean
  read?: boolean
}

interface Token {
  readonly text: string
  readonly owners: ReadonlyArray<Prompt>
  /** A rollback came after it. */
  undone?: boolean
}

export const stopDeadline = 5000

export const isOpen = (prompt: Prompt): boolean => !prompt.left && !prompt.sent?.ending()

export class Referee extends Log {
  readonly prompts: Array<Prompt> = []
  readonly messages = new Map<string, Message>()
  /** Cancels and closes. A request's own cancel is counted in `stops` alone. */
  epoch = 0
  stops = 0
  rejections = 0
  /** The model is waiting for the user. */
  asking = false
  streamWasCut = false
  readonly #plan: Plan
  readonly #tokens: Array<Token> = []
  #owners: ReadonlyArray<Prompt> = []
  #epochRead = 0
  #hooks = 0
  #staged = false

  constructor(plan: Plan, now: () => number) {
    super(now)
    this.#plan = plan
  }

  /** An answer waits for the history that a client which has fallen behind needs. In v2 `idle` also waits for a cut. */
  get #answerMayWait(): boolean {
    const { version, weather, cuts, bufferedEvents } = this.#plan
    return weather === "hostile" && (bufferedEvents < 4096 || (version === 2 && cuts))
  }

  /** In v2 `/undo` may run while the client is still behind, and the history then no longer has the text that it lacks. */
  #wasUndoneUnseen({ undone }: Token): boolean {
    return this.#plan.version === 2 && this.#plan.bufferedEvents < 4096 && undone === true
  }

  /** For a promise that a deadline or an outage overrides. */
  #usually(check: number | string, holds: unknown, message: string): void {
    this.hold(check, holds || this.#plan.weather === "hostile", message)
  }

  stop(prompts: ReadonlyArray<Prompt>): void {
    this.stops++
    for (const prompt of prompts) if (isOpen(prompt)) prompt.stoppedAt ??= this.now()
  }

  withdraw(prompt: Prompt): void {
    this.stops++
    prompt.unwanted = true
  }

  hooked(): void {
    this.hold(3, ++this.#hooks <= this.stops, "a hook fires, and the user sent no stop for it")
  }

  aborted(prompt: Prompt, intent: string | undefined): void {
    this.note(`${prompt.id}'s executor is aborted: ${intent}`)
    prompt.executor = "aborted"
    if (intent === "disconnect")
      return this.#usually(4, prompt.left, `${prompt.id} hears of a disconnect that never was`)
    this.hold(prompt.left ? 3 : 4, prompt.stoppedAt !== undefined, `${prompt.id} hears ${intent}, and was not stopped`)
  }

  /** A call is about to take effect in the backend. */
  landing(method: string): void {
    if (method === "interrupt" || method === "announce") {
      this.hold(3, this.stops > 0, `${method} is called, and the user stopped nothing`)
    } else if (method === "admit" || method === "run") {
      this.hold(7, !this.#staged, `${method} is called on a staged rollback`)
    } else if (method === "stage" || method === "commit" || method === "fork") {
      const working = this.prompts.find((it) => isOpen(it) && (it.executor === "running" || it.step === "running"))
      this.hold(7, !working, `${method} is called while ${working?.id} runs`)
    }
  }

  landed(method: string): void {
    if (method === "stage" || method === "commit" || method === "clear") this.#staged = method === "stage"
    if (method === "commit") for (const token of this.#tokens) token.undone = true
  }

  /** The model begins a step, with the whole history's inputs. Returns the prompts that the step works for. */
  step(inputs: ReadonlyArray<string>): ReadonlyArray<Prompt> {
    this.hold(5, new Set(inputs).size === inputs.length, `the model reads a message twice: ${inputs.join(" ")}`)
    const fresh = inputs.flatMap((id) => this.messages.get(id) ?? []).filter(({ read }) => !read)
    this.note(`the model reads ${fresh.map(({ id }) => id).join(" ") || "nothing new"}`)
    for (const message of fresh.toSorted((a, b) => b.epoch - a.epoch)) this.#read(message)
    if (fresh.length > 0) this.#owners = fresh.flatMap(({ owner }) => owner ?? [])
    for (const owner of this.#owners) owner.step = "running"
    return this.#owners
  }

  #read(message: Message): void {
    const { id, kind, owner, epoch } = message
    message.read = true
    // Nothing binds a report, or an executor that cannot hear that it has been stopped or left.
    if (kind === "report" || (owner?.kind === "deaf" && (owner.stoppedAt !== undefined || owner.left))) return
    if (owner && !owner.left) this.#usually(kind === "steer" ? 5 : 2, isOpen(owner), `${id} is read after its turn`)
    // An executor's message is known only from the stream, which may be down.
    if (kind === "own" && owner?.kind !== "prompt" && owner?.kind !== "host") return
    this.#epochRead = Math.max(this.#epochRead, epoch)
    this.hold(5, epoch === this.#epochRead, `${id} was stopped, and is read with or after a later message`)
  }

  stepped(owners: ReadonlyArray<Prompt>, how: NonNullable<Prompt["step"]>): void {
    this.note(`the step is ${how}`)
    for (const owner of owners) {
      owner.step = how
      const meant = owner.stoppedAt !== undefined || owner.declined || (owner.left && this.stops + this.rejections > 0)
      if (how === "interrupted") this.#usually(4, meant, `${owner.id}'s step is interrupted, and it was not stopped`)
    }
  }

  /** The model's next piece of text. */
  token(owners: ReadonlyArray<Prompt>): string {
    const text = `<${this.#tokens.length}>`
    this.#tokens.push({ text, owners })
    this.note(`the model says ${text}`)
    return text
  }

  /** Whenever all has settled. */
  review(): void {
    for (const prompt of this.prompts) {
      if (prompt.judged || prompt.kind === "cut") continue
      const ending = prompt.sent?.ending()
      if (ending) this.#judge(prompt, ending)
      const overdue =
        isOpen(prompt) && !this.#answerMayWait && this.now() - (prompt.stoppedAt ?? Infinity) > stopDeadline + 500
      this.hold(8, !overdue, `${prompt.id} was stopped at ${prompt.stoppedAt} ms, and has no answer`)
    }
  }

  #judge(prompt: Prompt, { frame, reason }: Ending): void {
    const { id, client, stoppedAt, declined, unwanted, executor, step } = prompt
    prompt.judged = true
    this.note(`${id} has been answered: ${reason}`)
    const isRefused = this.#plan.version === 2 && prompt.sent?.messageId() === undefined
    if (isRefused) this.#usually("refused", !this.messages.get(id)?.read, `${id} is refused, though the model read it`)
    if (reason === "cancelled") {
      const excused = this.#plan.weather === "hostile" && this.rejections > 0
      this.hold(
        4,
        stoppedAt !== undefined || declined || unwanted || excused,
        `${id} is cancelled, and was not stopped`,
      )
    } else if (reason.startsWith("error")) {
      this.#usually(2, this.#plan.failures, `${id} fails, and nothing went wrong`)
    } else {
      const unread = [...this.messages.values()].find((it) => it.owner === prompt && !it.read && it.injected !== false)
      this.#usually(unread?.kind === "steer" ? 5 : 2, !unread, `${id} ends its turn, and ${unread?.id} was never read`)
      this.hold(2, prompt.kind === "prompt" ? step : executor === "returned", `${id} ends its turn, and has not run`)
    }
    if (reason !== "end_turn" && this.#plan.weather === "hostile") return
    this.hold(2, executor !== "running" || prompt.kind === "deaf", `${id} is answered, and its executor still runs`)
    if (prompt.kind === "deaf" && stoppedAt !== undefined) return
    this.hold(2, step !== "running", `${id} is answered, and the model still works for it`)
    const before = JSON.stringify(client.frames.slice(0, frame))
    const missing = this.#tokens.find(
      (token) => token.owners.includes(prompt) && !before.includes(token.text) && !this.#wasUndoneUnseen(token),
    )
    // In v2 a steer may have been read in a turn that an outage ended, and be answered only in the next.
    const mayBeLost = this.#plan.version === 2 && this.#plan.weather === "hostile"
    this.hold(1, !missing || mayBeLost, `${id} is answered before its text ${missing?.text}`)
  }

  /** `whole` is for the client that is there at the end, which must have missed nothing. */
  text(shown: string, whole: boolean): void {
    const tokens = tokensOf(shown)
    this.hold("exact text", inOrder(tokens), `text is repeated or out of order: ${shown}`)
    const ofModel = shown
      .replace(/\s*(The reply broke off here|The turn failed)\. [^<]*/g, "")
      .replace(/The turn (was stopped|ended with its editor|ended, because a request was declined)\.\s*/g, "")
    if (!this.#plan.cuts) this.#usually("exact text", tokens.join("") === ofModel, `text is made up: ${shown}`)
    if (!whole) return
    // A stop that finds no turn to end, as on a wake that has not been seen yet, also drops that cycle's text.
    const owed = ({ owners }: Token): boolean =>
      this.stops === 0 || owners.some((it) => !it.left && (it.kind !== "deaf" || it.stoppedAt === undefined))
    // A wake can be rolled back before a late stream has shown it. After a cut, nothing is left to rebuild it from.
    const gone = ({ owners, undone }: Token): boolean => undone === true && owners.length === 0 && this.streamWasCut
    const lost = this.#tokens.find(
      (token) => owed(token) && !gone(token) && !this.#wasUndoneUnseen(token) && !tokens.includes(token.text),
    )
    this.#usually("exact text", !lost, `${lost?.text} is lost: ${shown}`)
  }
}
