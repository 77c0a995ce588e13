/** The rules of v2 that concern requests and whole sessions. `view.ts` has those for the updates of one session. */
import { field, sessionIdOf, stops } from "../checker.ts"
import type { Message, Rules } from "../types.ts"
import { type Update, View } from "./view.ts"

interface Request {
  readonly method: string
  readonly params: unknown
  readonly sessionId: string | undefined
  /** Whether the client has since done something that may stop it. */
  isStopped: boolean
  /** For a resume: how far the agent has got with what must come before its answer. */
  progress?: "replaying" | "replayed" | "state sent"
}

const requestCancelled = -32800

const isStopCommand = (params: unknown): boolean =>
  /^\/stop\b/.test(String(field(field(field(params, "prompt"), "0"), "text")))

export class Checker implements Rules {
  /** Every session that the client has had open, with its subagents. */
  readonly views: Map<string, View> = new Map()
  readonly #isShared: boolean
  readonly #open = new Set<View>()
  readonly #requests = new Map<unknown, Request>()
  readonly #asks = new Map<unknown, { readonly method: string; readonly view: View }>()
  /** The roots in which the client has done something that may stop the work, since they were last idle. */
  readonly #stopped = new Set<View | undefined>()
  /** The roots whose latest work has been cancelled. One stop may end several pieces of work, one after the other. */
  readonly #justCancelled = new Set<View | undefined>()
  /** The messages that prompts without a key were answered with. */
  readonly #inserted: Array<{ readonly view: View; readonly messageId: string }> = []

  constructor(isShared: boolean) {
    this.#isShared = isShared
  }

  sent({ id, method, params }: Message): void {
    if (method === undefined) {
      // A rejection ends the work as `cancelled`.
      this.#stopped.add(this.#asks.get(id)?.view.root)
      return void this.#asks.delete(id)
    }
    const sessionId = sessionIdOf(params)
    const isStop = stops.has(method) || (method === "session/prompt" && isStopCommand(params))
    const withdrawn = method === "$/cancel_request" ? this.#requests.get(field(params, "requestId")) : undefined
    for (const request of this.#requests.values()) {
      const key = field(request.params, "idempotencyKey")
      const sharesKey = key !== undefined && key === field(withdrawn?.params, "idempotencyKey")
      request.isStopped ||= request === withdrawn || sharesKey || (isStop && request.sessionId === sessionId)
    }
    if (isStop && sessionId !== undefined) this.#stopped.add(this.views.get(sessionId))
    else if (method === "session/prompt" && sessionId !== undefined)
      this.#justCancelled.delete(this.views.get(sessionId))
    if (id === undefined) return
    const request: Request = { method, params, sessionId, isStopped: false }
    this.#requests.set(id, request)
    if (method !== "session/resume" || sessionId === undefined) return
    request.progress = field(params, "replayFrom") ? "replaying" : "replayed"
    const root = this.#opened(sessionId)
    for (const view of this.views.values())
      if (view.root === root && request.progress === "replaying") view.beginReplay()
  }

  received(message: Message): string | undefined {
    const { id, method, params } = message
    if (method === undefined) return this.#answered(message)
    if (method === "$/cancel_request") return void this.#asks.delete(field(params, "requestId"))
    const sessionId = sessionIdOf(params)
    if (sessionId === undefined || method.startsWith("_")) return undefined
    const view = this.views.get(sessionId)
    if (!view || !this.#open.has(view.root))
      return `${method} names the session ${sessionId}, which the client does not have open`
    if (id === undefined) return this.#updated(view, field(params, "update") as Update)
    this.#asks.set(id, { method, view })
    return undefined
  }

  unfinished(): string | undefined {
    for (const [id, { method }] of this.#requests) return `request ${String(id)} (${method}) was never answered`
    for (const [id, { method }] of this.#asks) return `request ${String(id)} (${method}) is still open`
    for (const view of this.#open) if (view.isAtWork) return `the session ${view.id} never becomes idle`
    for (const view of this.#open) if (view.leftOpen) return view.leftOpen
    const unechoed = this.#inserted.find(({ view, messageId }) => !view.messages.has(`user ${messageId}`))
    return unechoed && `the message ${unechoed.messageId} is never echoed`
  }

  #opened(sessionId: string): View {
    const view = this.views.get(sessionId) ?? new View(sessionId)
    this.views.set(sessionId, view)
    if (!view.parent) this.#open.add(view)
    return view
  }

  #updated(view: View, update: Update): string | undefined {
    const resume = [...this.#requests.values()].find(
      ({ progress, sessionId }) => progress && sessionId === view.root.id,
    )
    if (update.sessionUpdate === "subagent_update" && !this.views.has(update.sessionId)) {
      this.views.set(update.sessionId, new View(update.sessionId, view))
    } else if (update.sessionUpdate === "replay_complete") {
      if (resume?.progress !== "replaying") return "a replay_complete ends no replay that the client asked for"
      if (!view.parent) resume.progress = "replayed"
    } else if (update.sessionUpdate === "state_update" && resume?.progress === "replayed" && !view.parent) {
      resume.progress = "state sent"
    }
    const endsWork = update.sessionUpdate === "state_update" && update.state === "idle" && view.isAtWork
    // A resume may find a cycle that is being stopped. Its calls end after the state, and `unfinished` checks that they do.
    const mustBeTidy = update.sessionUpdate === "state_update" && !resume
    return (
      view.apply(update) ??
      (mustBeTidy ? view.leftOpen : undefined) ??
      (endsWork ? this.#workEnded(view, field(update, "stopReason"), !!resume) : undefined)
    )
  }

  #workEnded(view: View, stopReason: unknown, isResuming: boolean): string | undefined {
    const wasStopped = this.#stopped.has(view) || this.#justCancelled.has(view)
    if (stopReason === "cancelled" && wasStopped) this.#justCancelled.add(view)
    else this.#justCancelled.delete(view)
    // A prompt that is still open may have started the next work before the stop came.
    if (![...this.#requests.values()].some(({ isStopped }) => isStopped)) this.#stopped.delete(view)
    if (isResuming) return undefined
    for (const [id, ask] of this.#asks)
      if (ask.view === view) return `the session is idle while request ${String(id)} (${ask.method}) is open`
    if (!stopReason) return "the work ends without a stop reason"
    const isUnasked = stopReason === "cancelled" && !wasStopped && !view.parent && !this.#isShared
    return isUnasked ? "the work is `cancelled`, but nothing that the client sent stops it" : undefined
  }

  #answered({ id, result, error }: Message): string | undefined {
    const request = this.#requests.get(id)
    if (!request) return id === null && error ? undefined : `request ${String(id)} was answered twice, or never sent`
    this.#requests.delete(id)
    const { method, sessionId } = request
    const view = sessionId === undefined ? undefined : this.views.get(sessionId)
    if (error) {
      if (request.progress && view && !view.state && view.messages.size === 0) this.#open.delete(view)
      const isUnasked = error.code === requestCancelled && !request.isStopped && !this.#isShared
      return isUnasked
        ? `request ${String(id)} was cancelled, but nothing that the client sent after it stops it`
        : undefined
    }
    if (request.progress && request.progress !== "state sent") {
      return `session/resume was answered before its ${request.progress === "replaying" ? "replay_complete" : "state_update"}`
    }
    const made = sessionIdOf(result)
    if (made !== undefined) this.#opened(made)
    if (!view) return undefined
    if (method === "session/prompt" && !field(request.params, "idempotencyKey"))
      return this.#accepted(view, String(field(result, "messageId")))
    return stops.has(method) ? this.#released(view) : undefined
  }

  #accepted(view: View, messageId: string): string | undefined {
    const isTaken = this.#inserted.some((each) => each.view === view && each.messageId === messageId)
    this.#inserted.push({ view, messageId })
    return isTaken ? `two prompts were answered with the message ${messageId}` : undefined
  }

  #released(view: View): string | undefined {
    if (!this.#open.delete(view)) return undefined
    for (const [id, ask] of this.#asks)
      if (ask.view.root === view)
        return `the session ${view.id} was closed while request ${String(id)} (${ask.method}) was open`
    return view.isAtWork && !this.#isShared ? `the session ${view.id} was closed before it was idle` : undefined
  }
}
