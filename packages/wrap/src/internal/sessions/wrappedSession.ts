/**
 * One session as the wrapper holds it while it is in use. It receives all that the agent sends about the session, in
 * order, and decides for each message whether it is the output of a cycle, begins a cycle, or is only passed on.
 */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import type { CycleEngine } from "@acp-lifetime/model"
import { at, type Fields, fieldsOf, numberAt, stringAt } from "@acp-lifetime/shared/json"
import * as Deferred from "effect/Deferred"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { Answers } from "../turns/answers.ts"
import type { Note } from "./note.ts"
import { PromptSlot } from "./promptSlot.ts"
import { endsCall, forkCursorOf } from "../turns/recorder.ts"
import type { RequestKind } from "../turns/requests.ts"
import { SessionSettings } from "./sessionSettings.ts"
import type { Agent } from "../process/launcher.ts"

/**
 * The agent's work that is under way, to which the session passes the agent's messages. `AgentWork` implements this
 * interface.
 */
export interface Work {
  readonly add: (params: Fields) => void
  readonly ask: (kind: RequestKind, params: Fields, signal: AbortSignal) => Promise<unknown>
  /** Takes an update that is no output, such as the size of the context. */
  readonly notice: (update: Fields) => void
  /** Is called when an input has entered the intake. */
  readonly onInput: () => void
}

/** A session as it is open in a running agent. */
export interface Live {
  readonly agent: Agent
  readonly sessionId: string
  /** True if the agent opened the session without its login or provider. It is opened again before the next prompt. */
  readonly lacksAccess: boolean
}

/**
 * What a session needs from the backend. `startCycle` starts a cycle for work that the agent has begun by itself.
 * `storeNote` writes the note in the background.
 */
export interface Surroundings {
  readonly publish: CycleEngine.Engine["publish"]
  readonly startCycle: () => void
  readonly storeNote: () => void
}

/** These updates describe the session as it is now. They are passed on at any time, and are no part of a history. */
export const stateKinds: ReadonlySet<unknown> = new Set([
  "current_mode_update",
  "config_option_update",
  "session_info_update",
  "usage_update",
])

/** Whether an update shows that the model is at work. */
export const showsWork = (update: Fields): boolean =>
  update.sessionUpdate === "tool_call" ||
  (/^agent_(message|thought)_chunk$/.test(String(update.sessionUpdate)) && at(update, "content", "text") !== "")

/** Every message of the agent passes through this class, so receiving is synchronous. */
export class WrappedSession {
  /** The session in the engine, which has its history and its note. */
  readonly session: CycleEngine.Session
  readonly settings: SessionSettings
  readonly prompt: PromptSlot = new PromptSlot()
  readonly answers: Answers = new Answers()
  readonly #surroundings: Surroundings
  #opening: Fields
  #live: Live | undefined
  #isOpening = false
  /** Orders the opening and the closing of the session in the agent. */
  readonly #lock = Semaphore.makeUnsafe(1)
  #commands: Fields | undefined
  readonly #hasCommands = Deferred.makeUnsafe<void>()
  /** The parameters of the latest `usage_update`. */
  #usage: Fields | undefined
  /** The ids of the inputs in the intake that may be given to the agent while it works. */
  readonly #steers = new Set<string>()
  /** Is set while the agent replays the session. It collects the updates, which the client must not see again. */
  #replay: Array<Fields> | undefined
  #isFenced = false
  #hasWorkedAlone = false
  #work: Work | undefined
  /**
   * The messages that wait for a cycle to start, which the first of them has requested. Each is called with `undefined`
   * if no cycle starts.
   */
  readonly #waiting: Array<(work: Work | undefined) => void> = []
  /** The notifications that have come before the client that opens the session has attached to it. */
  #held: Array<() => void> | undefined

  constructor(session: CycleEngine.Session, surroundings: Surroundings) {
    this.session = session
    this.#surroundings = surroundings
    this.#opening = { cwd: session.info.directory, mcpServers: [] }
    this.settings = new SessionSettings({
      read: () => this.note.settings,
      write: (settings) => this.amend({ settings }),
      onReportedChange: () => surroundings.publish({ _tag: "OptionsChanged", sessionId: session.id }),
    })
  }

  /** The registry has checked the note before it made this object. */
  get note(): Note {
    return this.session.note as Note
  }

  /** The `cwd`, MCP servers and other parameters with which the session is opened in the agent. They are never stored. */
  get opening(): Fields {
    return this.#opening
  }

  get live(): Live | undefined {
    return this.#live
  }

  /** The session in the agent, if that is alive and has all the session's settings again. */
  get ready(): Live | undefined {
    return this.#live?.agent.isAlive() && !this.#isOpening ? this.#live : undefined
  }

  /** The agent's latest `available_commands_update`. */
  get commands(): Fields | undefined {
    return this.#commands
  }

  get contextSize(): number | undefined {
    return numberAt(this.#usage, "update", "size")
  }

  get work(): Work | undefined {
    return this.#work
  }

  get hasUnpromptedOutput(): boolean {
    return this.#waiting.length > 0
  }

  /** True if the agent has worked with no prompt open since the last input, so that a stop has to reach it at any time. */
  get hasWorkedAlone(): boolean {
    return this.#hasWorkedAlone
  }

  amend(change: Partial<Note>): void {
    this.session.note = { ...this.note, ...change }
  }

  /** Sets the parameters for the next time that the agent opens the session. */
  openWith(opening: Fields): void {
    this.#opening = opening
  }

  /** Runs an opening in the agent, after any opening or closing that is under way. */
  whileOpening<A, E>(opening: Effect.Effect<A, E>): Effect.Effect<A, E> {
    const mark = (isOpening: boolean): Effect.Effect<void> => Effect.sync(() => void (this.#isOpening = isOpening))
    return this.#lock.withPermit(Effect.andThen(mark(true), opening).pipe(Effect.ensuring(mark(false))))
  }

  /** Runs a closing in the agent, after any opening or closing that is under way. */
  whileClosing(closing: Effect.Effect<void>): Effect.Effect<void> {
    return this.#lock.withPermit(closing)
  }

  /** Runs `load`, and collects the updates that arrive meanwhile instead of showing them. */
  whileReplaying<A, E>(load: (replay: ReadonlyArray<Fields>) => Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.suspend(() => load((this.#replay = []))).pipe(
      Effect.ensuring(Effect.sync(() => (this.#replay = undefined))),
    )
  }

  opened(live: Live, answer: Fields): void {
    this.#live = live
    this.settings.opened(answer)
  }

  closed(): void {
    this.#live = undefined
  }

  /** Waits for the agent's first list of commands. Once the deadline has passed, no later call waits. */
  awaitCommands(deadline: Duration.Input): Effect.Effect<void> {
    const waiting = Effect.timeoutOption(Deferred.await(this.#hasCommands), deadline)
    return Effect.asVoid(Effect.andThen(waiting, Deferred.succeed(this.#hasCommands, undefined)))
  }

  /** Prepares for an input that is about to enter the intake. */
  expectInput({ inputId, isSteer }: Parameters<Backend.Backend["Service"]["admit"]>[0]): void {
    this.release()
    this.#isFenced = this.#hasWorkedAlone = false
    if (isSteer) this.#steers.add(inputId)
  }

  /** Returns whether an input is a steer that has not been taken before. */
  takeSteer(inputId: string): boolean {
    return this.#steers.delete(inputId)
  }

  /** With `true`, work that the agent begins by itself is cancelled unseen, until the next input. */
  setFenced(isFenced: boolean): void {
    this.#isFenced = isFenced
  }

  /** Holds the agent's notifications back until `release`. */
  hold(): void {
    this.#held ??= []
  }

  release(): void {
    const held = this.#held ?? []
    this.#held = undefined
    for (const receive of held) receive()
  }

  /**
   * Passes the agent's messages to `work` from now on, beginning with those that are waiting. If `work` is `undefined`,
   * the waiting output is dropped.
   */
  handOver(work: Work | undefined): void {
    this.#work = work
    for (const deliver of this.#waiting.splice(0)) deliver(work)
  }

  /** Passes a message on to the clients, behind all the messages that came before it. */
  pass(message: Pick<SessionEvent.Of<"Relayed">, "method" | "params" | "deliveryId">): void {
    this.#inOrder(() => this.#surroundings.publish({ _tag: "Relayed", sessionId: this.session.id, ...message }))
  }

  /** Sends the clients the agent's latest `usage_update` again, if there is one. */
  repeatUsage(): void {
    if (this.#usage) this.pass({ method: "session/update", params: this.#usage })
  }

  remark(text: string): void {
    this.#surroundings.publish({ _tag: "Remark", sessionId: this.session.id, text })
  }

  /** Takes a notification. Its parameters have a `sessionId` only if that is a subagent's. */
  receive(method: string, params: Fields): void {
    const update = fieldsOf(params.update)
    // The settings are tracked at once, because an update that has been held back may be out of date.
    if (method === "session/update" && params.sessionId === undefined && stateKinds.has(update.sessionUpdate)) {
      this.settings.report(update)
      if (!this.#isOpening && this.settings.follow(update)) this.#surroundings.storeNote()
    }
    this.#route(method, params)
  }

  /** Takes a request that waits for the user. */
  ask(kind: RequestKind, params: Fields, signal: AbortSignal): Promise<unknown> {
    return new Promise((resolve) => this.#inCycle((work) => resolve(work?.ask(kind, params, signal) ?? kind.cancelled)))
  }

  /** Tells the agent to stop whatever it does in this session. */
  cancel(): void {
    this.#live?.agent.notify("session/cancel", { sessionId: this.#live.sessionId })
  }

  #route(method: string, params: Fields): void {
    const update = fieldsOf(params.update)
    const isOwn = params.sessionId === undefined
    const isState = isOwn && stateKinds.has(update.sessionUpdate)
    if (method === "session/update" && isOwn && update.sessionUpdate === "available_commands_update") {
      this.#commands = update
      Deferred.doneUnsafe(this.#hasCommands, Effect.void)
      this.#surroundings.publish({ _tag: "CatalogChanged", directory: this.session.info.directory })
    } else if (method === "session/update" && this.#replay && !isState) this.#replay.push(params)
    else if (this.#held) this.#held.push(() => this.#route(method, params))
    else if (method !== "session/update") this.pass({ method, params })
    else if (isState) this.#receiveState(params, update)
    // The agent's echo of the user's message is shown but not recorded, because the history already has that message as
    // an input.
    else if (isOwn && update.sessionUpdate === "user_message_chunk") this.pass({ method, params })
    else if (this.#work || this.hasUnpromptedOutput || (isOwn && (showsWork(update) || endsCall(update)))) {
      this.#inCycle((work) => work?.add(params))
    } else if (forkCursorOf(update) === undefined) this.pass({ method, params })
  }

  #receiveState(params: Fields, update: Fields): void {
    if (!this.note.hasOwnTitle) this.session.title = stringAt(update, "title") ?? this.session.title
    if (update.sessionUpdate === "usage_update") this.#usage = params
    const reported = stringAt(update, "cost", "currency") === "USD" ? numberAt(update, "cost", "amount") : undefined
    this.pass({ method: "session/update", params })
    const beginsWork = !this.#replay && this.#live?.agent.habits.activityOf?.(update) === "working"
    const notice = (work: Work | undefined): void => {
      if (reported !== undefined) this.#trackCost(reported)
      work?.notice(update)
    }
    if (beginsWork) this.#inCycle(notice)
    else this.#inOrder(notice)
  }

  #trackCost(reported: number): void {
    const before = this.note.cost ?? { total: 0, reported: 0 }
    const total = before.total + (reported < before.reported ? reported : reported - before.reported)
    this.amend({ cost: { total, reported } })
  }

  #inOrder(deliver: (work: Work | undefined) => void): void {
    if (this.hasUnpromptedOutput) this.#waiting.push(deliver)
    else deliver(this.#work)
  }

  #inCycle(deliver: (work: Work | undefined) => void): void {
    if (this.#work) return deliver(this.#work)
    if (this.prompt.abandoned) return deliver(undefined)
    if (this.#isFenced) {
      this.cancel()
      return deliver(undefined)
    }
    this.#hasWorkedAlone = true
    if (this.#waiting.push(deliver) === 1) this.#surroundings.startCycle()
  }
}
