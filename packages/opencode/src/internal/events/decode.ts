/** Turns one of OpenCode's events into the port's events. Their cycles still have times, which connection.ts turns into marks. */
import type { SessionEvent } from "@acp-lifetime/core"
import type { OpenCodeEvent } from "@opencode/client/promise"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { Finite, Literals, optional, String, Struct } from "effect/Schema"
import { StoredGoal, toGoal } from "../sessions/goals.ts"
import { hasRecord, recordOf } from "../sessions/stored.ts"
import { mcpQuestion } from "../mcp/questions.ts"
import * as Convert from "./convert.ts"
import type { Tracker } from "./tracker.ts"
import { guard } from "../transport/guard.ts"
import * as Wire from "../transport/wire.ts"

/** All that the port's stream carries. */
export type Event = SessionEvent.SessionEvent | SessionEvent.CatalogChanged

/** Where the results of decoding go. */
export interface Sink {
  readonly tracker: Tracker
  readonly emit: (event: Event, directory: string | undefined) => void
  readonly connected: () => void
  /** An event that the server has stored for a session has been understood. */
  readonly stored: (sessionId: string, time: number) => void
  /** A session's metadata has been replaced by one that lacks the backend's record. */
  readonly erased: (sessionId: string) => void
  readonly skip: (type: string, why: "type" | "shape") => void
}

interface Envelope {
  readonly id: string
  readonly created: number
  readonly location?: { readonly directory: string } | undefined
}

interface Handler<Data> {
  /** Never called. It makes the table below check each schema against the types of OpenCode's client. */
  readonly accepts?: (data: Data) => void
  readonly run: (frame: unknown, sink: Sink) => boolean
}

const on = <Data>(
  data: Schema.Decoder<Data>,
  convert: (data: Data, envelope: Envelope, tracker: Tracker, sink: Sink) => Event | Array<Event> | void,
): Handler<Data> => {
  const is = guard(Struct({ id: String, created: Finite, location: optional(Struct({ directory: String })), data }))
  return {
    run: (frame, sink) => {
      if (!is(frame)) return false
      const result = convert(frame.data, frame, sink.tracker, sink)
      if (Array.isArray(result)) for (const event of result) sink.emit(event, frame.location?.directory)
      else if (result) sink.emit(result, frame.location?.directory)
      return true
    },
  }
}

const session = { sessionID: String }
const step = { ...session, assistantMessageID: String }
const part = { ...step, ordinal: Finite }
const call = { ...step, id: String }
const spending = { tokens: optional(Wire.Tokens), cost: optional(Finite) }
const compaction = { ...session, reason: Literals(["auto", "manual"]), inputID: optional(String) }

type Data<Fields extends Schema.Struct.Fields> = Schema.Struct<Fields>["Type"]

const callOf = (data: Data<typeof call>): { sessionId: string; messageId: string; callId: string } => ({
  sessionId: data.sessionID,
  messageId: data.assistantMessageID,
  callId: data.id,
})

const partOf = (data: Data<typeof part>, kind: "text" | "thought"): Omit<SessionEvent.Of<"TextStarted">, "_tag"> => ({
  sessionId: data.sessionID,
  messageId: data.assistantMessageID,
  partId: Convert.partId(data.assistantMessageID, kind, data.ordinal),
  kind,
})

const textStarted = (kind: "text" | "thought"): Handler<Data<typeof part>> =>
  on(Struct(part), (data) => ({ _tag: "TextStarted", ...partOf(data, kind) }))

const textDelta = (kind: "text" | "thought"): Handler<Data<typeof part> & { readonly delta: string }> =>
  on(Struct({ ...part, delta: String }), (data) => ({ _tag: "TextDelta", ...partOf(data, kind), text: data.delta }))

const textEnded = (kind: "text" | "thought"): Handler<Data<typeof part> & { readonly text: string }> =>
  on(Struct({ ...part, text: String }), (data) => ({ _tag: "TextEnded", ...partOf(data, kind), text: data.text }))

const cycleEnded = (tracker: Tracker, sessionId: string, at: number, outcome: SessionEvent.CycleOutcome): Event => {
  tracker.note(sessionId, { ended: at })
  if (outcome._tag === "Completed") tracker.command(sessionId).cycleCompleted()
  return { _tag: "CycleEnded", sessionId, at, outcome }
}

/** A step that failed may have no tokens. One that is whole has none only if the provider reported none. */
const stepEnded = ({ isWhole }: { readonly isWhole: boolean }) =>
  on(Struct({ ...step, ...spending }), (data, { created }, tracker) => {
    const { sessionID: sessionId, assistantMessageID: messageId, cost } = data
    tracker.note(sessionId, { stepEnded: created })
    const usage = Convert.usage(data.tokens)
    tracker.spending.stepEnded(sessionId, usage && cost !== undefined ? { cost, usage } : undefined)
    const isUncounted = isWhole && usage && Object.values(usage).every((count) => count === 0)
    return { _tag: "StepEnded", sessionId, messageId, usage, cost, ...(isUncounted && { isUncounted }) }
  })

const toolEnded = on(
  Struct({
    ...call,
    content: optional(Wire.ToolContent),
    metadata: optional(Wire.Fields),
    error: optional(Wire.Problem),
  }),
  (data, _, tracker) => {
    if (Convert.isDecline(data.error)) tracker.note(data.sessionID, { declined: true })
    return Convert.toolEnded(callOf(data), data)
  },
)

const formSettled = on(Struct({ ...session, id: String }), ({ sessionID, id }) => ({
  _tag: "RequestSettled",
  sessionId: sessionID,
  requestId: id,
}))

const optionsChanged = on(Struct(session), ({ sessionID }, _, tracker) => {
  tracker.note(sessionID, { model: undefined })
  tracker.selections.delete(sessionID)
  return { _tag: "OptionsChanged", sessionId: sessionID }
})

const historyCut = on(Struct(session), ({ sessionID }) => ({ _tag: "HistoryCut", sessionId: sessionID }))

const catalogChanged = on(Schema.Unknown, (_, { location }) => ({
  _tag: "CatalogChanged",
  directory: location?.directory,
}))

const table: { readonly [E in OpenCodeEvent as E["type"]]?: Handler<E["data"]> } = {
  "session.inbox.enqueued": on(
    Struct({ ...session, inboxID: String, item: Struct({ type: String, payload: Schema.Unknown }) }),
    ({ sessionID, inboxID, item }, { created, location }, tracker) => {
      const input = Convert.admitted(sessionID, location?.directory ?? "/", {
        id: inboxID,
        type: item.type,
        time: { created },
        // An input of unknown shape still has to be delivered or withdrawn, so it is reported without content.
        payload: isPayload(item.payload) ? item.payload : {},
      })
      return tracker.command(sessionID).attribute(input)
    },
  ),
  "session.metadata.updated": on(Struct({ ...session, metadata: Wire.Fields }), (data, _, tracker, sink) => {
    // An erased record is put back, so this says nothing of a command or a rollback.
    if (!hasRecord(data)) return sink.erased(data.sessionID)
    const { commands, staged, undone } = recordOf(data)
    tracker.command(data.sessionID).recorded(commands?.at(-1))
    // An undo's turns leave the history when the record lists it, and not when its revert is staged.
    const isUndone = tracker.staging(data.sessionID, staged !== undefined) && undone !== undefined
    return isUndone ? { _tag: "HistoryCut", sessionId: data.sessionID } : undefined
  }),
  "session.inbox.delivered": on(Struct({ ...session, inboxID: String }), (data) => ({
    _tag: "InputDelivered",
    sessionId: data.sessionID,
    inputId: data.inboxID,
  })),
  "session.inbox.cancelled": on(Struct({ ...session, inboxID: String }), (data) => ({
    _tag: "InputWithdrawn",
    sessionId: data.sessionID,
    inputId: data.inboxID,
  })),
  "session.execution.started": on(Struct(session), ({ sessionID }, { created }, tracker) => {
    tracker.start(sessionID, created)
    return { _tag: "CycleStarted", sessionId: sessionID, at: created }
  }),
  "session.execution.succeeded": on(Struct(session), ({ sessionID }, { created }, tracker) =>
    cycleEnded(tracker, sessionID, created, { _tag: "Completed" }),
  ),
  "session.execution.failed": on(Struct({ ...session, error: Wire.Problem }), (data, { created }, tracker) =>
    cycleEnded(tracker, data.sessionID, created, Convert.failedCycle(data.error, created)),
  ),
  "session.execution.interrupted": on(Struct({ ...session, reason: String }), (data, { created }, tracker) => {
    if (data.reason !== "shutdown") {
      return cycleEnded(tracker, data.sessionID, created, { _tag: "Interrupted", reason: "user" })
    }
    // OpenCode also reports a rejection as a shutdown. A rejection is far more likely, because a dying server rarely
    // manages to send an event.
    const cycle = tracker.get(data.sessionID)
    const outcome = cycle === undefined || cycle.declined ? Convert.declined : Convert.abandoned
    return cycleEnded(tracker, data.sessionID, cycle?.stepEnded ?? created, outcome)
  }),
  "session.step.started": on(Struct({ ...step, model: optional(Wire.ModelRef) }), (data, _, tracker) => {
    tracker.note(data.sessionID, { model: data.model })
    return { _tag: "StepStarted", sessionId: data.sessionID, messageId: data.assistantMessageID }
  }),
  "session.step.ended": stepEnded({ isWhole: true }),
  "session.step.failed": stepEnded({ isWhole: false }),
  "session.usage.updated": on(Struct({ ...session, cost: Finite, tokens: optional(Wire.Tokens) }), (data, _, tracker) =>
    tracker.spending.changed(data.sessionID, { cost: data.cost, usage: Convert.usage(data.tokens) }),
  ),
  "session.text.started": textStarted("text"),
  "session.text.delta": textDelta("text"),
  "session.text.ended": textEnded("text"),
  "session.reasoning.started": textStarted("thought"),
  "session.reasoning.delta": textDelta("thought"),
  "session.reasoning.ended": textEnded("thought"),
  "session.tool.input.started": on(Struct({ ...call, name: String }), (data) => ({
    _tag: "ToolStarted",
    ...callOf(data),
    name: data.name,
  })),
  "session.tool.called": on(Struct({ ...call, input: Wire.Fields }), (data) => ({
    _tag: "ToolCalled",
    ...callOf(data),
    input: data.input,
  })),
  "session.tool.progress": on(Struct({ ...call, metadata: Wire.Fields }), (data) => {
    const progress: Event = { _tag: "ToolProgress", ...callOf(data), metadata: data.metadata }
    const { sessionID: childId, status } = data.metadata
    return Predicate.isString(childId) && childId !== data.sessionID && status === "running"
      ? [{ _tag: "ChildStarted", sessionId: data.sessionID, childId, callId: data.id }, progress]
      : progress
  }),
  "session.tool.success": toolEnded,
  "session.tool.failed": toolEnded,
  "permission.asked": on(Wire.Permission, Convert.permissionAsked),
  "permission.replied": on(Struct({ ...session, requestID: String }), (data) => ({
    _tag: "RequestSettled",
    sessionId: data.sessionID,
    requestId: data.requestID,
  })),
  "form.created": on(
    Struct({ form: Wire.Form }),
    ({ form }, { location }) => mcpQuestion(form, location?.directory) ?? Convert.questionAsked(form),
  ),
  "form.replied": formSettled,
  "form.cancelled": formSettled,
  "session.retry.scheduled": on(Struct({ ...session, attempt: Finite, at: Finite, error: Wire.Problem }), (data) => ({
    _tag: "RetryScheduled",
    sessionId: data.sessionID,
    attempt: data.attempt,
    at: data.at,
    failure: Convert.failure(data.error),
  })),
  "session.compaction.started": on(Struct(compaction), (data, { id }) => ({
    _tag: "CompactionStarted",
    sessionId: data.sessionID,
    // The stored message is named after the input, or else after this event.
    compactionId: data.inputID ?? id.replace(/^evt_/, "msg_"),
    reason: data.reason,
  })),
  "session.compaction.delta": on(Struct({ ...session, text: String }), (data) => ({
    _tag: "CompactionDelta",
    sessionId: data.sessionID,
    text: data.text,
  })),
  "session.compaction.ended": on(Struct({ ...session, text: String, ...spending }), (data) => ({
    _tag: "CompactionEnded",
    sessionId: data.sessionID,
    summary: data.text,
    usage: Convert.usage(data.tokens),
    cost: data.cost,
  })),
  "session.compaction.failed": on(Struct({ ...session, error: Wire.Problem, ...spending }), (data) => ({
    _tag: "CompactionEnded",
    sessionId: data.sessionID,
    usage: Convert.usage(data.tokens),
    cost: data.cost,
    failure: Convert.failure(data.error),
  })),
  "session.created": on(
    Struct({ ...session, parentID: optional(String), title: optional(String) }),
    (data, _, tracker) => {
      tracker.spending.created(data.sessionID, data.parentID)
      if (data.parentID === undefined) return tracker.newSessions.shown(data.sessionID)
      return { _tag: "ChildStarted", sessionId: data.parentID, childId: data.sessionID, title: data.title }
    },
  ),
  "session.renamed": on(Struct({ ...session, title: String }), (data) => ({
    _tag: "TitleChanged",
    sessionId: data.sessionID,
    title: data.title,
  })),
  "session.moved": on(Struct({ ...session, location: Wire.Location }), ({ sessionID, location }, envelope, tracker) => {
    tracker.move(sessionID, location.directory)
    return [
      { _tag: "SessionMoved", sessionId: sessionID, directory: location.directory, from: envelope.location?.directory },
      { _tag: "CatalogChanged", directory: location.directory },
    ]
  }),
  "session.revert.staged": historyCut,
  "session.revert.committed": historyCut,
  "session.agent.selected": optionsChanged,
  "session.model.selected": optionsChanged,
  "session.deleted": on(Struct(session), ({ sessionID }, _, tracker) => {
    tracker.forget(sessionID)
    return { _tag: "SessionDeleted", sessionId: sessionID }
  }),
  "mcp.status.changed": on(Struct({ server: String }), (_, { location }, tracker) => {
    if (location) tracker.directoriesWithMcp.add(location.directory)
  }),
  "agent.updated": catalogChanged,
  "command.updated": catalogChanged,
  "model.updated": catalogChanged,
  "provider.updated": catalogChanged,
  "skill.updated": catalogChanged,
}

const handlers = new Map<string, Pick<Handler<never>, "run"> | undefined>(Object.entries(table))
// OpenCode's client has no types for the events of plugins.
handlers.set(
  "rpc.opencode.goal.changed",
  on(Struct({ ...session, goal: Schema.NullOr(StoredGoal) }), ({ sessionID, goal }) => ({
    _tag: "GoalChanged",
    sessionId: sessionID,
    goal: toGoal(goal),
  })),
)
const isStored = Schema.is(Struct({ created: Finite, durable: Struct({ aggregateID: String }) }))
const isPayload = Schema.is(Wire.Payload)

/** Types that are known and of no use here. */
const unused = new RegExp(
  [
    "^(rpc|shell|mcp|pty|persistent-pty|tui|vcs|lsp|filesystem|project|worktree|location|credential|config|installation)\\.",
    "^(integration|plugin|reference|websearch|models-dev|experimental\\.job)\\.",
    "^session\\.(step\\.(streamed|first-token)|tool\\.input\\.(delta|ended)|inbox\\.delivery\\.changed)$",
    "^session\\.(instructions|revert|shell|skill|message)\\.",
    "^session\\.(synthetic|permissions|forked|viewed|archived|unarchived|status|idle)$",
  ].join("|"),
)

/** A type goes to the log, so it must look like one. */
const isName = (type: unknown): type is string => Predicate.isString(type) && /^(rpc\..*|[\w.-]{1,100})$/.test(type)

const parse = (json: string): unknown => {
  try {
    return JSON.parse(json)
  } catch {
    return undefined
  }
}

/** Decodes the `data` of one frame. */
export const decode = (json: string, sink: Sink): void => {
  const frame = parse(json)
  if (!Predicate.hasProperty(frame, "type") || !isName(frame.type)) return sink.skip("(unreadable)", "shape")
  const handler = handlers.get(frame.type)
  if (handler !== undefined) {
    if (!handler.run(frame, sink)) return sink.skip(frame.type, "shape")
  } else if (frame.type === "server.connected") return sink.connected()
  else if (!unused.test(frame.type)) return sink.skip(frame.type, "type")
  const isCreation = frame.type === "session.created"
  if (!("durable" in frame && isStored(frame))) return
  sink.stored(frame.durable.aggregateID, frame.created)
  if (!isCreation) sink.tracker.newSessions.changed(frame.durable.aggregateID)
}
