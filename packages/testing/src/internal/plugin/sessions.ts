/** The sessions of the in-process backend, in the forms that OpenCode shows to a plugin. */
import { type Backend, Content, type SessionEvent } from "@acp-lifetime/core"
import { type InProcessBackend } from "@acp-lifetime/model"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"

/** One execution of the model in a session. */
export interface Cycle {
  /** The text of each prompt and synthetic message that it read. */
  readonly inputs: ReadonlyArray<string>
  /** As OpenCode names it, or `running`. */
  readonly outcome: "running" | "succeeded" | "failed" | "interrupted"
}

/** What a plugin passes to `prompt` or `synthetic`. */
export interface Input {
  readonly sessionID: string
  readonly text: string
  readonly resume?: boolean | undefined
}

type Fields = Readonly<Record<string, unknown>>
type Call<A> = Effect.Effect<A, Backend.BackendError>
type Events = ReadonlyArray<SessionEvent.SessionEvent>
type Ref = { readonly sessionID: string }

/** The members of `ctx.session` and `ctx.event` that the backend can stand in for, and a session's cycles. */
export interface Sessions {
  readonly admit: (type: "user" | "synthetic", input: Input) => Call<Fields>
  readonly wait: (session: Ref) => Call<void>
  readonly interrupt: (session: Ref) => Call<Fields>
  readonly get: (session: Ref) => Call<Fields>
  readonly context: (session: Ref) => Call<ReadonlyArray<Fields>>
  readonly subscribe: (options?: { readonly types?: ReadonlyArray<string> }) => Stream.Stream<Fields, unknown>
  readonly cycles: (session: Ref) => Call<ReadonlyArray<Cycle>>
}

/** OpenCode's schemas accept a session's id only with this prefix. */
export const toOpenCodeId = (id: string): string => `ses_${id}`

/** The backend's id for one of `toOpenCodeId`. */
export const toBackendId = (sessionID: string): string => sessionID.slice("ses_".length)

const outcomes = { Completed: "succeeded", Failed: "failed", Interrupted: "interrupted" } as const

const cyclesOf = (events: Events): ReadonlyArray<Cycle> => {
  const cycles: Array<{ inputs: Array<string>; outcome: Cycle["outcome"] }> = []
  const texts = new Map<string, string>()
  for (const event of events) {
    const cycle = cycles.at(-1)
    if (event._tag === "CycleStarted") cycles.push({ inputs: [], outcome: "running" })
    else if (event._tag === "InputAdmitted") texts.set(event.inputId, Content.textOf(event.content))
    else if (event._tag === "InputDelivered") cycle?.inputs.push(texts.get(event.inputId) ?? "")
    else if (event._tag === "CycleEnded" && cycle) cycle.outcome = outcomes[event.outcome._tag]
  }
  return cycles
}

const errorOf = (outcome: SessionEvent.CycleOutcome): Fields | undefined => {
  if (outcome._tag === "Completed") return undefined
  return outcome._tag === "Failed"
    ? { type: "unknown", message: outcome.failure.message }
    : { type: "aborted", message: "Step interrupted" }
}

const messagesOf = (events: Events, created: DateTime.Utc): ReadonlyArray<Fields> => {
  const messages: Array<Fields> = []
  const add = (fields: Fields): void =>
    void messages.push({ id: `msg_${messages.length}`, time: { created }, ...fields })
  const inputs = new Map<string, Fields>()
  const assistant = { type: "assistant", agent: "build", model: { providerID: "harness", id: "model" } }
  let content: Array<Fields> | undefined
  const endStep = (error?: Fields): void => {
    if (content) add({ ...assistant, content, ...(error ? { finish: "error", error } : { finish: "stop" }) })
    content = undefined
  }
  for (const event of events) {
    if (event._tag === "InputAdmitted")
      inputs.set(event.inputId, { type: event.origin, text: Content.textOf(event.content) })
    else if (event._tag === "InputDelivered") {
      endStep()
      add({ ...inputs.get(event.inputId) })
    } else if (event._tag === "StepStarted") content = []
    else if (event._tag === "TextEnded") content?.push({ type: "text", text: event.text })
    else if (event._tag === "CycleEnded") {
      endStep(errorOf(event.outcome))
      add({ type: "idle", outcome: outcomes[event.outcome._tag] })
    }
  }
  return messages
}

/** The type, data and version of OpenCode's event for one of the backend's, if the harness has one. */
const eventOf = (event: SessionEvent.SessionEvent): readonly [string, Fields, number] | undefined => {
  if (event._tag === "SessionDeleted") return ["session.deleted", {}, 2]
  if (event._tag === "CycleStarted") return ["session.execution.started", {}, 1]
  if (event._tag !== "CycleEnded") return undefined
  const { outcome } = event
  const data = { Completed: {}, Interrupted: { reason: "user" }, Failed: { error: errorOf(outcome) } }[outcome._tag]
  return [`session.execution.${outcomes[outcome._tag]}`, data, 1]
}

/** Every time in a session or a message is that of the call which reads it. */
export const makeSessions = (
  backend: Backend.Backend["Service"],
  host: InProcessBackend.InProcessBackend["Service"],
): Sessions => {
  const read = ({ sessionID }: Ref): Call<Backend.Snapshot> => backend.snapshot(toBackendId(sessionID), { after: 0 })
  let sequence = 0

  const toEvents = Effect.fnUntraced(function* (event: SessionEvent.SessionEvent | SessionEvent.CatalogChanged) {
    const found = event._tag === "CatalogChanged" ? undefined : eventOf(event)
    if (event._tag === "CatalogChanged" || found === undefined) return []
    const [type, data, version] = found
    const sessionID = toOpenCodeId(event.sessionId)
    const durable = { aggregateID: sessionID, seq: ++sequence, version }
    const created = DateTime.toEpochMillis(yield* DateTime.now)
    return [{ id: `evt_${sequence}`, created, type, durable, data: { sessionID, ...data } }]
  })

  return {
    admit: Effect.fnUntraced(function* (type, { sessionID, text, resume }) {
      const id = yield* host.post(toBackendId(sessionID), text, { origin: type, wake: resume !== false })
      const time = { created: yield* DateTime.now }
      return { id: `msg_${id}`, sessionID, time, type, payload: { text }, delivery: "steer" }
    }),
    wait: ({ sessionID }) => Effect.asVoid(backend.barrier(toBackendId(sessionID))),
    interrupt: Effect.fnUntraced(function* (ref) {
      const { running, session } = yield* read(ref)
      yield* backend.interrupt(session.id, { background: false })
      return { interrupted: running }
    }),
    get: Effect.fnUntraced(function* (ref) {
      const { events, session } = yield* read(ref)
      const outcome = cyclesOf(events).findLast((cycle) => cycle.outcome !== "running")?.outcome
      const now = yield* DateTime.now
      return {
        id: ref.sessionID,
        projectID: "harness",
        cost: 0,
        tokens: { input: 0, output: 0, reasoning: 0, cache: { read: 0, write: 0 } },
        time: { created: now, updated: now },
        location: { directory: session.directory },
        ...(outcome && { outcome }),
      }
    }),
    context: (ref) => Effect.zipWith(read(ref), DateTime.now, ({ events }, now) => messagesOf(events, now)),
    subscribe: ({ types = [] } = {}) =>
      Stream.unwrap(backend.connect).pipe(
        Stream.mapEffect(toEvents),
        Stream.flattenIterable,
        Stream.filter(({ type }) => types.length === 0 || types.includes(type)),
      ),
    cycles: (ref) => Effect.map(read(ref), ({ events }) => cyclesOf(events)),
  }
}
