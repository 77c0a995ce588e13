/**
 * What ties one session to the agent. It takes all that the agent sends about the session, in order, and decides for each
 * message whether it is the output of a cycle, begins a cycle, or is only passed on.
 */
import type { CycleEngine } from "@acp-lifetime/model"
import * as Deferred from "effect/Deferred"
import type * as Fiber from "effect/Fiber"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { at, type Fields, fieldsOf, numberAt, stringAt } from "@acp-lifetime/shared/json"
import type { Note, Setting } from "./note.ts"
import { endsCall, forkCursorOf } from "./recorder.ts"
import type { RequestKind } from "./requests.ts"
import { following, stateAfter, subjectOf, withSetting } from "./settings.ts"
import type { Agent } from "./supervisor.ts"

/** A step that is under way, as the link hands it the agent's messages. */
export interface Work {
  readonly add: (params: Fields) => void
  readonly ask: (kind: RequestKind, params: Fields, signal: AbortSignal) => Promise<unknown>
  /** Tells of an update that is no output, such as the size of the context. */
  readonly notice: (update: Fields) => void
  /** Tells that an input has entered the inbox. */
  readonly onInput: () => void
}

/** A session as it is open in a running agent. */
export interface Live {
  readonly agent: Agent
  readonly sessionId: string
}

/** These describe the session as it is now. They are passed on at any time, and are no part of a history. */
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

/** The link runs for every message of the agent, so it is synchronous. */
export class Link {
  readonly session: CycleEngine.Session
  /** The `cwd`, MCP servers and other parameters with which the session is opened in the agent. They are never stored. */
  opening: Fields
  live: Live | undefined
  /** The agent's answer when it opened the session, with the mode and options as they are now. */
  answer: Fields = {}
  /** The latest `available_commands_update` and `usage_update`. */
  commands: Fields | undefined
  usage: Fields | undefined
  readonly hasCommands = Deferred.makeUnsafe<void>()
  /** The settings of the note that the agent has not accepted since it opened the session. No prompt is sent before it has. */
  pendingSettings: ReadonlyArray<Setting> = []
  /** True if the agent opened the session without its login or provider. It is opened again before the next prompt. */
  lacksAccess = false
  /** The ids of the inputs in the inbox that may cut a step short. */
  readonly steers = new Set<string>()
  /** True while a cycle waits for the answer to a prompt. */
  hasOpenPrompt = false
  /** A prompt that no cycle waits for any more. The agent gets no other before it has answered that one, or has ended. */
  abandonedPrompt: Fiber.Fiber<unknown, unknown> | undefined
  /** True if the agent has let the deadline for the abandoned prompt pass. */
  isOverdue = false
  /** Set while the agent replays the session. It collects the updates, which the client must not see again. */
  replay: Array<Fields> | undefined
  /** True from a stop until the next input. Work that the agent begins by itself meanwhile is cancelled unseen. */
  isFenced = false
  /** True if the agent has worked with no prompt open since the last input, so that a stop has to reach it at any time. */
  hasWorkedAlone = false
  /** True until a session that is being opened has all its settings again. */
  isOpening = false
  /** Orders the opening and the closing of the session in the agent. */
  readonly lock = Semaphore.makeUnsafe(1)
  readonly #publish: CycleEngine.Engine["publish"]
  readonly #wake: () => void
  readonly #storeNote: () => void
  #work: Work | undefined
  /** The messages that wait for the cycle that the first of them has asked for. Each gets `undefined` if none comes. */
  #waiting: Array<(work: Work | undefined) => void> = []
  /** The notifications that have come before the client that makes the session is attached to it. */
  #held: Array<() => void> | undefined

  constructor(
    session: CycleEngine.Session,
    publish: CycleEngine.Engine["publish"],
    wake: () => void,
    storeNote: () => void,
  ) {
    this.session = session
    this.opening = { cwd: session.info.directory, mcpServers: [] }
    this.#publish = publish
    this.#wake = wake
    this.#storeNote = storeNote
  }

  /** The note was checked when the link was made. */
  get note(): Note {
    return this.session.note as Note
  }

  get work(): Work | undefined {
    return this.#work
  }

  get hasUnpromptedOutput(): boolean {
    return this.#waiting.length > 0
  }

  amend(change: Partial<Note>): void {
    this.session.note = { ...this.note, ...change }
  }

  /** Leaves a prompt to itself. What the agent shows for it is dropped, and the session's next prompt waits for its end. */
  abandon(prompt: Fiber.Fiber<unknown, unknown>): void {
    this.abandonedPrompt = prompt
    prompt.addObserver(() => {
      this.abandonedPrompt = undefined
      this.isOverdue = false
    })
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

  /** Gives a step the messages from now on, beginning with those that wait. Without a step, those are dropped. */
  handOver(work: Work | undefined): void {
    this.#work = work
    for (const deliver of this.#waiting.splice(0)) deliver(work)
  }

  /** Passes a message on to the clients, behind all that came before it. */
  pass(method: string, params: unknown): void {
    this.#inOrder(() => this.#publish({ _tag: "Relayed", sessionId: this.session.id, method, params }))
  }

  remark(text: string): void {
    this.#publish({ _tag: "Remark", sessionId: this.session.id, text })
  }

  /** Takes a notification. Its parameters have a `sessionId` only if that is a subagent's. */
  receive(method: string, params: Fields): void {
    const update = fieldsOf(params.update)
    // The settings are tracked at once, because an update that has been held back may be out of date.
    if (method === "session/update" && params.sessionId === undefined && stateKinds.has(update.sessionUpdate)) {
      this.trackSettings(update)
      if (!this.isOpening && this.#followSettings(update)) this.#storeNote()
    }
    this.#route(method, params)
  }

  #route(method: string, params: Fields): void {
    const update = fieldsOf(params.update)
    const isOwn = params.sessionId === undefined
    const isState = isOwn && stateKinds.has(update.sessionUpdate)
    if (method === "session/update" && isOwn && update.sessionUpdate === "available_commands_update") {
      this.commands = update
      Deferred.doneUnsafe(this.hasCommands, Effect.void)
      this.#publish({ _tag: "CatalogChanged", directory: this.session.info.directory })
    } else if (method === "session/update" && this.replay && !isState) this.replay.push(params)
    else if (this.#held) this.#held.push(() => this.#route(method, params))
    else if (method !== "session/update") this.pass(method, params)
    else if (isState) this.#receiveState(params, update)
    // The history has the user's message already.
    else if (isOwn && update.sessionUpdate === "user_message_chunk") this.pass(method, params)
    else if (this.#work || this.hasUnpromptedOutput || (isOwn && (showsWork(update) || endsCall(update)))) {
      this.#inCycle((work) => work?.add(params))
    } else if (forkCursorOf(update) === undefined) this.pass(method, params)
  }

  /** Takes a request that waits for the user. */
  ask(kind: RequestKind, params: Fields, signal: AbortSignal): Promise<unknown> {
    return new Promise((resolve) => this.#inCycle((work) => resolve(work?.ask(kind, params, signal) ?? kind.cancelled)))
  }

  /** Tells the agent to stop whatever it does in this session. */
  cancel(): void {
    this.live?.agent.notify("session/cancel", { sessionId: this.live.sessionId })
  }

  /** Keeps `answer` true, given the fields of an update or of the answer to a request that changed a setting. */
  trackSettings({ configOptions, currentModeId, currentModelId }: Fields): void {
    if ((configOptions ?? currentModeId ?? currentModelId) === undefined) return
    const { modes, models } = this.answer
    this.answer = {
      ...this.answer,
      ...(configOptions !== undefined && { configOptions }),
      ...(currentModeId !== undefined && !!modes && { modes: { ...fieldsOf(modes), currentModeId } }),
      ...(currentModelId !== undefined && !!models && { models: { ...fieldsOf(models), currentModelId } }),
    }
    this.#publish({ _tag: "OptionsChanged", sessionId: this.session.id })
  }

  /** Notes a setting that a client has made. It takes the place of any pending one on the same subject. */
  keepSetting(setting: Setting, answer: Fields): void {
    const subject = subjectOf(setting, this.answer)
    const replaced = this.pendingSettings.filter((each) => subjectOf(each, this.answer) === subject)
    this.dropSettings(replaced)
    this.#followSettings(answer)
    this.amend({ settings: withSetting(this.note.settings ?? [], setting) })
    this.trackSettings({ ...stateAfter(setting), ...answer })
  }

  dropSettings(dropped: ReadonlyArray<Setting>): void {
    this.pendingSettings = this.pendingSettings.filter((each) => !dropped.includes(each))
    this.amend({ settings: this.note.settings?.filter((each) => !dropped.includes(each)) })
  }

  /** Brings the note's settings up to date with what the agent reports. Returns whether any has changed. */
  #followSettings(state: Fields): boolean {
    const before = this.note.settings ?? []
    const after = before.flatMap((each) =>
      this.pendingSettings.includes(each) ? each : (following(each, state) ?? []),
    )
    const [kept, changed] = [
      after.filter((each) => before.includes(each)),
      after.filter((each) => !before.includes(each)),
    ]
    if (kept.length === before.length) return false
    this.amend({ settings: [...kept, ...changed] })
    return true
  }

  #receiveState(params: Fields, update: Fields): void {
    this.session.title = stringAt(update, "title") ?? this.session.title
    if (update.sessionUpdate === "usage_update") this.usage = params
    const reported = stringAt(update, "cost", "currency") === "USD" ? numberAt(update, "cost", "amount") : undefined
    this.pass("session/update", params)
    const beginsWork = !this.replay && this.live?.agent.habits.activityOf?.(update) === "working"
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
    if (this.abandonedPrompt) return deliver(undefined)
    if (this.isFenced) {
      this.cancel()
      return deliver(undefined)
    }
    this.hasWorkedAlone = true
    if (this.#waiting.push(deliver) === 1) this.#wake()
  }
}
