/** Puts a `view` on the events of tool calls and permission requests, so that a consumer needs nothing of the backend. */
import type { BackendTools, ToolCall } from "../../../Backend.ts"
import { textOf } from "../../../Content.ts"
import type { Of, SessionEvent, ToolSummary } from "../../../SessionEvent.ts"
import type { Item, Replayed, Subscription } from "../../../SessionEvents.ts"
import { plainSummary } from "../../toolSummary.ts"

type Tools = BackendTools["Service"] | undefined
type OpenCall = Pick<ToolCall, "name" | "input">

function summaryOf(tools: Tools, call: ToolCall): ToolSummary {
  if (!tools) {
    const { name, request, result } = call
    return plainSummary(request ? [request.action, ...request.resources].join(" ") : name, result)
  }
  const { kind, title, locations, diffs, content, shell, isInterrupted } = tools.view(call)
  return {
    kind,
    title,
    locations,
    diffs,
    output: shell?.output ?? textOf(content),
    ...(shell?.exitCode !== undefined && { exitCode: shell.exitCode }),
    ...(isInterrupted && { isInterrupted }),
  }
}

const keyOf = ({ messageId, callId }: Pick<Of<"PermissionAsked">, "messageId" | "callId">): string =>
  `${messageId} ${callId}`

/** A backend may leave large texts in its store until they are read, so a replay must not hold a copy of them all. */
const withOutputOf = (content: Of<"ToolEnded">["content"], view: ToolSummary): ToolSummary => ({
  ...view,
  get output() {
    return textOf(content)
  },
})

/** Reads one sequence of events. It runs for each event of a session, so it is synchronous. */
class ToolViews {
  readonly #tools: Tools
  readonly #sessionId: string
  /** The calls that have not ended, for each session that has some. A call's later events have neither name nor input. */
  readonly #open = new Map<string, Map<string, OpenCall>>()
  #directory: string

  constructor(tools: Tools, sessionId: string, directory: string) {
    this.#tools = tools
    this.#sessionId = sessionId
    this.#directory = directory
  }

  addToReplay(replayed: Replayed): Replayed {
    return { ...replayed, events: replayed.events.map((event) => this.#addToEvent(event)) }
  }

  addToItem(item: Item): Item {
    // A later replay tells of the past, and so must not change what is known of the open calls.
    if (item._tag === "Replayed") return new ToolViews(this.#tools, this.#sessionId, this.#directory).addToReplay(item)
    return "sessionId" in item ? this.#addToEvent(item) : item
  }

  #addToEvent(event: SessionEvent): SessionEvent {
    switch (event._tag) {
      case "ToolStarted":
        return this.#opened(event, { name: event.name, input: {} })
      case "ToolCalled":
        return this.#opened(event, { name: this.#callOf(event)?.name ?? "tool", input: event.input })
      case "ToolEnded": {
        const { view, content, metadata, error } = event
        const call = this.#callOf(event) ?? { name: "tool", input: {} }
        this.#open.get(event.sessionId)?.delete(keyOf(event))
        if (view) return view.output === "" ? { ...event, view: withOutputOf(content, view) } : event
        return { ...event, view: this.#summaryOf({ ...call, result: { content, metadata, error } }) }
      }
      case "PermissionAsked": {
        const call = this.#callOf(event) ?? { name: event.action, input: {} }
        return event.view ? event : { ...event, view: this.#summaryOf({ ...call, request: event }) }
      }
      case "CycleEnded":
      case "SessionDeleted":
        this.#open.delete(event.sessionId)
        return event
      case "SessionMoved":
        if (event.sessionId === this.#sessionId) this.#directory = event.directory
        return event
      default:
        return event
    }
  }

  #opened(event: Of<"ToolStarted" | "ToolCalled">, call: OpenCall): SessionEvent {
    const calls = this.#open.get(event.sessionId) ?? new Map<string, OpenCall>()
    this.#open.set(event.sessionId, calls.set(keyOf(event), call))
    return event.view ? event : { ...event, view: this.#summaryOf(call) }
  }

  #callOf(event: Of<"ToolCalled" | "ToolEnded" | "PermissionAsked">): OpenCall | undefined {
    return this.#open.get(event.sessionId)?.get(keyOf(event))
  }

  #summaryOf(call: Omit<ToolCall, "directory">): ToolSummary {
    return summaryOf(this.#tools, { ...call, directory: this.#directory })
  }
}

/** This is a function of its own so that its result does not refer to the first replay, which may be large. */
const listenWith =
  (views: ToolViews, listen: Subscription["listen"]): Subscription["listen"] =>
  (listener) =>
    listen((items) => listener(items.map((item) => views.addToItem(item))))

/** The same subscription, with a view on each tool call and permission request of its replays and its live events. */
export function withToolViews(tools: Tools, subscription: Subscription): Subscription {
  const { id, directory } = subscription.snapshot.session
  const views = new ToolViews(tools, id, directory)
  const replayed = views.addToReplay(subscription.replayed)
  return { ...subscription, replayed, listen: listenWith(views, subscription.listen) }
}
