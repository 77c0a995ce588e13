/** The `opencode/*` extensions of stock `opencode acp`, as a decorator of the translation. */
import { AcpTranslation } from "@acp-lifetime/acp"
import type { SessionEvent } from "@acp-lifetime/core"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"

type Output = AcpTranslation.Output
type Child = AcpTranslation.Child
type Meta = Readonly<Record<string, unknown>>

const childUpdates = "opencode/child-session-updates"
const retryKey = "opencode/retry"
const compactionKey = "opencode/compaction"

/** To advertise as `agentCapabilities._meta`. */
export const capabilitiesMeta: Meta = { [childUpdates]: true }

/** What is under way in one session. */
interface Marks {
  readonly child?: Child | undefined
  readonly retry?: Meta | undefined
  readonly compaction?: Meta | undefined
}

interface State {
  readonly inner: AcpTranslation.Fold
  /** The root, and each child that is at work. */
  readonly sessions: ReadonlyMap<string, Marks>
}

/** Stock also passes on the provider's raw response, which may quote a key. */
const errorOf = ({ code, message, details }: SessionEvent.Failure): Meta => ({
  type: details?.type ?? code,
  message,
  ...(details?.status !== undefined && { status: details.status }),
})

/** A session's marks after one of its events, and the `_meta` that tells the client. */
const mark = (
  { capabilities }: AcpTranslation.Setup,
  marks: Marks,
  event: SessionEvent.SessionEvent,
  phase: AcpTranslation.Phase,
): readonly [Marks, Meta | undefined] | undefined => {
  switch (event._tag) {
    case "RetryScheduled": {
      if (phase !== "live") return undefined
      const nextRetryAt = DateTime.formatIso(DateTime.makeUnsafe(event.at))
      const retry = { attempt: event.attempt, nextRetryAt, error: errorOf(event.failure) }
      return [{ ...marks, retry }, { [retryKey]: retry }]
    }
    case "StepStarted":
      return marks.retry && [{ ...marks, retry: undefined }, { [retryKey]: null }]
    case "CompactionStarted": {
      if (capabilities.session?.compaction) return undefined
      const compaction = { messageId: event.compactionId, reason: event.reason }
      return [
        { ...marks, compaction },
        phase === "live" ? { [compactionKey]: { status: "started", ...compaction } } : undefined,
      ]
    }
    case "CompactionEnded": {
      if (!marks.compaction) return undefined
      const end = event.failure ? { status: "failed", error: errorOf(event.failure) } : { status: "completed" }
      const meta = phase === "resume" ? undefined : { [compactionKey]: { ...marks.compaction, ...end } }
      return [{ ...marks, compaction: undefined }, meta]
    }
    default:
      return undefined
  }
}

const statuses = {
  Created: "created",
  Running: "running",
  Completed: "completed",
  Failed: "failed",
  Interrupted: "interrupted",
} as const

const withChild = <A extends { readonly _meta?: Meta | null }>(value: A, { id, parentId, depth, title }: Child): A => ({
  ...value,
  _meta: { ...value._meta, "opencode/child-session": { id, parentID: parentId, depth, title } },
})

/** Marks a child's output as the child's, and moves it to `child_update` for a client that wants that. */
const route = ({ session, capabilities }: AcpTranslation.Setup, output: Output): Output => {
  if (!("child" in output) || !output.child || capabilities.subagents) return output
  const { child } = output
  const separate = capabilities._meta?.[childUpdates] === true
  const childUpdate = (fields: Meta): Output => ({
    _tag: "Notify",
    method: "opencode/session/child_update",
    params: {
      rootSessionId: session.id,
      childSessionId: child.id,
      parentSessionId: child.parentId,
      depth: child.depth,
      title: child.title,
      ...fields,
    },
  })
  switch (output._tag) {
    case "Update": {
      const update = withChild(output.update, child)
      return separate ? childUpdate({ type: "update", update }) : { ...output, update }
    }
    case "AskPermission": {
      const request = Effect.map(output.request, (ask) => ({ ...ask, toolCall: withChild(ask.toolCall, child) }))
      return { ...output, request }
    }
    case "ChildChanged": {
      const { status } = output
      const error = status._tag === "Failed" ? { error: errorOf(status.failure) } : {}
      return separate ? childUpdate({ type: "status", status: statuses[status._tag], ...error }) : output
    }
    default:
      return output
  }
}

const follow = (sessions: State["sessions"], output: Output): State["sessions"] => {
  if (output._tag !== "ChildChanged") return sessions
  const { child, status } = output
  const next = new Map(sessions)
  if (status._tag === "Created" || status._tag === "Running") next.set(child.id, { child })
  else next.delete(child.id)
  return next
}

/** The extensions' own outputs for an input. */
const extend = (
  setup: AcpTranslation.Setup,
  sessions: State["sessions"],
  input: AcpTranslation.Input,
  phase: AcpTranslation.Phase,
): readonly [State["sessions"], Output | undefined] => {
  const rootId = setup.session.id
  if (input._tag === "TurnEnded") {
    const retry = sessions.get(rootId)?.retry
    const meta = retry ? { [retryKey]: retry } : {}
    return [new Map(sessions).set(rootId, {}), { _tag: "ResultMeta", turnId: input.turnId, meta }]
  }
  if (!("sessionId" in input)) return [sessions, undefined]
  const before = sessions.get(input.sessionId)
  const marked = before && mark(setup, before, input, phase)
  if (!marked) return [sessions, undefined]
  const [marks, _meta] = marked
  const sessionId = setup.capabilities.subagents ? input.sessionId : rootId
  return [
    new Map(sessions).set(input.sessionId, marks),
    _meta && { _tag: "Update", sessionId, update: { sessionUpdate: "session_info_update", _meta }, child: marks.child },
  ]
}

const decorate = (inner: AcpTranslation.Fold, setup: AcpTranslation.Setup): AcpTranslation.Fold =>
  AcpTranslation.fold<State>({ inner, sessions: new Map([[setup.session.id, {}]]) }, (state, input, phase) => {
    const [inner, shown] = state.inner(input, phase)
    const [sessions, own] = extend(setup, shown.reduce(follow, state.sessions), input, phase)
    const next = inner === state.inner && sessions === state.sessions ? state : { inner, sessions }
    return [next, (own ? [...shown, own] : shown).map((output) => route(setup, output))]
  })

/** The library's translation, with the extensions. */
export const layer: Layer.Layer<AcpTranslation.AcpTranslation> = Layer.effect(
  AcpTranslation.AcpTranslation,
  Effect.map(AcpTranslation.AcpTranslation, (inner) => ({
    // Stock has these extensions in v1 alone, and v2 has words of its own for most of what they say.
    start: (setup: AcpTranslation.Setup) =>
      setup.protocolVersion === 2 ? inner.start(setup) : decorate(inner.start(setup), setup),
  })),
).pipe(Layer.provide(AcpTranslation.layer))
