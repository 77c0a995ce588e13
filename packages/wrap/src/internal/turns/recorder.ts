/**
 * Records the agent's updates as one step. A text goes in once, with the rest of its frame as `native`. Any other update
 * goes in as `Relayed`, and a tool call also as the events that a host without ACP understands.
 */
import type { SessionEvent } from "@acp-lifetime/core"
import type { CycleEngine } from "@acp-lifetime/model"
import { at, type Fields, fieldsOf, stringAt } from "@acp-lifetime/shared/json"
import { ToolCall } from "./toolCall.ts"

interface OpenCall {
  readonly call: ToolCall
  isCalled: boolean
}

const textKinds: Readonly<Record<string, "text" | "thought">> = {
  agent_message_chunk: "text",
  agent_thought_chunk: "thought",
}

const interrupted = "The tool call was interrupted."

/** Whether an update ends a tool call. */
export const endsCall = ({ status }: Fields): boolean => status === "completed" || status === "failed"

/** The cursor that an update reports, if the agent can fork there. */
export const forkCursorOf = (update: Fields): string | undefined =>
  update.sessionUpdate === "cursor_update" && at(update, "capabilities", "fork")
    ? stringAt(update, "cursorId")
    : undefined

/**
 * Records the updates of one `AgentWork`. Every update of the agent passes through this class, so its methods are
 * synchronous.
 */
export class Recorder {
  readonly #sessionId: string
  readonly #step: CycleEngine.Step
  readonly #open = new Map<string, OpenCall>()
  readonly #ended = new Set<string>()
  #frames = 0

  constructor(sessionId: string, step: CycleEngine.Step) {
    this.#sessionId = sessionId
    this.#step = step
  }

  get hasOpenCalls(): boolean {
    return this.#open.size > 0
  }

  /** Takes the parameters of a `session/update`. They have a `sessionId` only if the update is a subagent's. */
  add(params: Fields): void {
    const update = fieldsOf(params.update)
    if (params.sessionId !== undefined) return this.#step.record(this.#frame(params))
    const { text, ...content } = fieldsOf(update.content)
    const kind = textKinds[String(update.sessionUpdate)]
    if (kind && content.type === "text" && typeof text === "string" && text !== "") {
      return this.#step.write(kind, text, { ...params, update: { ...update, content } })
    }
    const cursorId = forkCursorOf(update)
    if (cursorId !== undefined) return this.#step.memo({ cursorId })
    this.#step.endText()
    this.#step.record(this.#frame(params))
    if (update.sessionUpdate === "tool_call" || update.sessionUpdate === "tool_call_update") this.track(update)
  }

  /** Follows a tool call through an update or a permission request, either of which may be the first to name it. */
  track(update: Fields, { isAsking = false } = {}): void {
    const callId = stringAt(update, "toolCallId")
    if (callId === undefined || this.#ended.has(callId)) return
    const ids = this.#idsOf(callId)
    const open = this.#open.get(callId) ?? { call: new ToolCall(), isCalled: false }
    const { call } = open
    call.add(update)
    if (!this.#open.has(callId)) {
      // This update is about a call that an earlier prompt left running.
      if (update.sessionUpdate === "tool_call_update") return
      const name = stringAt(update, "name") ?? stringAt(update, "title") ?? "tool"
      this.#open.set(callId, open)
      this.#step.endText()
      this.#step.record({ _tag: "ToolStarted", ...ids, name, isRelayed: true, view: call.heading })
    }
    if (!open.isCalled && (isAsking || endsCall(update) || update.status === "in_progress")) {
      open.isCalled = true
      this.#step.record({ _tag: "ToolCalled", ...ids, input: fieldsOf(call.input), view: call.heading })
    }
    if (!endsCall(update)) return
    this.#open.delete(callId)
    this.#ended.add(callId)
    const hasFailed = update.status === "failed"
    const error = hasFailed ? { error: "The tool call failed." } : {}
    this.#step.record({ _tag: "ToolEnded", ...ids, content: call.content, view: call.result({ hasFailed }), ...error })
  }

  /** How to show a permission request. It may name a call that is not followed here, such as a subagent's. */
  viewOfRequest({ sessionId, toolCall }: Fields): SessionEvent.ToolSummary {
    const followed = sessionId ? undefined : this.#open.get(stringAt(toolCall, "toolCallId") ?? "")
    if (followed) return followed.call.proposal
    const call = new ToolCall()
    call.add(fieldsOf(toolCall))
    return call.proposal
  }

  /** The events that close the open calls of a step that was cut short. ACP v1 has no status for that but `failed`. */
  closing(): ReadonlyArray<SessionEvent.SessionEvent> {
    return [...this.#open].flatMap(([toolCallId, { call }]) => [
      this.#frame({ update: { sessionUpdate: "tool_call_update", toolCallId, status: "failed" } }),
      {
        _tag: "ToolEnded",
        ...this.#idsOf(toolCallId),
        content: [],
        error: interrupted,
        view: { ...call.result({ hasFailed: true }), isInterrupted: true },
      },
    ])
  }

  /**
   * Ends the open calls. If the work was not cut short, a call that is still open continues in the background, so the
   * client is sent no frame for it.
   */
  close({ isCutShort }: { readonly isCutShort: boolean }): void {
    this.#step.endText()
    if (isCutShort) this.closing().forEach(this.#step.record)
    else {
      for (const [callId, { call }] of this.#open)
        this.#step.record({
          _tag: "ToolEnded",
          ...this.#idsOf(callId),
          content: call.content,
          view: call.result({ hasFailed: false }),
        })
    }
    this.#open.clear()
  }

  #idsOf(callId: string): { sessionId: string; messageId: string; callId: string } {
    return { sessionId: this.#sessionId, messageId: this.#step.messageId, callId }
  }

  #frame(params: Fields): SessionEvent.Of<"Relayed"> {
    const frameId = `${this.#step.messageId}.${this.#frames++}`
    return { _tag: "Relayed", sessionId: this.#sessionId, frameId, method: "session/update", params }
  }
}
