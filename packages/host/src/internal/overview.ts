/** A host's sessions in words, for a person who wants to know what is running. */
import { Backend, Content, type SessionEvent, Sessions, type Turn } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"

/** One session of a host. */
export const Summary = Schema.Struct({
  sessionId: Schema.String,
  title: Schema.optional(Schema.String),
  directory: Schema.String,
  /**
   * `waiting` needs the user's answer. `background` has no turn, but has other work, such as a subagent or a loop.
   * `unknown` has no turn, and the backend did not say whether it has other work.
   */
  state: Schema.Literals(["idle", "running", "waiting", "stopping", "background", "unknown"]),
  /** Each open permission request and question, in a few words. */
  waitingFor: Schema.Array(Schema.String),
  /** The start of each prompt that waits for its turn. */
  queue: Schema.Array(Schema.String),
  clients: Schema.Number,
  /** The session's total in US dollars, if the backend knows it. */
  cost: Schema.optional(Schema.Number),
  /** What the backend did not say in time. A `title` that is named here is the one from when the session was opened. */
  unknown: Schema.optional(Schema.Array(Schema.Literals(["state", "title", "cost"]))),
})
export type Summary = typeof Summary.Type

const endedSessionsKept = 20
const labelLength = 200
/** Users need the list most when the backend hangs, so the wait for a title or a cost is short. */
const readDeadline = "1250 millis"

const states = { Running: "running", Waiting: "waiting", Stopping: "stopping" } as const

const label = (text: string): string => text.slice(0, labelLength).toWellFormed()

const describeRequest = (request: SessionEvent.Of<"PermissionAsked" | "QuestionAsked">): string =>
  label(
    request._tag === "PermissionAsked"
      ? `permission: ${request.action} ${request.resources.join(", ")}`
      : `question: ${request.fields[0]?.description ?? request.title}`,
  )

const describePrompt = ({ command, content }: Turn.Request): string =>
  label(command ? `/${command.name} ${command.text}`.trim() : Content.textOf(Content.from(content)))

const stateOf = ({ state, requests, working, isWorkUnknown }: Sessions.Status): Summary["state"] => {
  if (state._tag !== "Idle" && state._tag !== "Paused") return states[state._tag]
  if (requests.length > 0) return "waiting"
  if (isWorkUnknown) return "unknown"
  return working ? "background" : "idle"
}

/** What only the backend knows of a session. A value is `None` if the backend did not give it in time. */
interface Details {
  /** The session with its present title and directory, or `undefined` if it has been deleted. */
  readonly info: Option.Option<Backend.SessionInfo | undefined>
  readonly cost: Option.Option<number | undefined>
}

const notRead: Details = { info: Option.none(), cost: Option.none() }

const inTime = <A>(read: Effect.Effect<A, Backend.BackendError>): Effect.Effect<Option.Option<A>> =>
  Effect.option(Effect.timeout(read, readDeadline))

/** A session with no `status` has ended. It is left out if it has been deleted too. */
function summarize(known: Backend.SessionInfo, details: Details, status?: Sessions.Status): ReadonlyArray<Summary> {
  const present = Option.getOrElse(details.info, () => known)
  if (!present && !status) return []
  const { id: sessionId, title, directory } = present ?? known
  const state = status ? stateOf(status) : "idle"
  const waitingFor = status?.requests.map(describeRequest) ?? []
  const queue = status?.queue.map(({ request }) => describePrompt(request)) ?? []
  const cost = Option.getOrUndefined(details.cost)
  const lacks = { state: state === "unknown", title: Option.isNone(details.info), cost: Option.isNone(details.cost) }
  const unknown = (["state", "title", "cost"] as const).filter((field) => lacks[field])
  const summary = { sessionId, title, directory, state, waitingFor, queue, clients: status?.attachments ?? 0, cost }
  return [unknown.length > 0 ? { ...summary, unknown } : summary]
}

/** The result lists the sessions that have a runtime, and then the latest that had a turn and have ended. */
export const makeOverview: Effect.Effect<
  Effect.Effect<ReadonlyArray<Summary>>,
  never,
  Sessions.Sessions | Backend.Backend | Scope.Scope
> = Effect.gen(function* () {
  const sessions = yield* Sessions.Sessions
  const backend = yield* Backend.Backend
  const usage = Option.getOrUndefined(yield* Effect.serviceOption(Backend.BackendUsage))
  const open = new Map<string, Backend.SessionInfo>()
  /** The sessions that have ended, the latest last. */
  const ended = new Map<string, Backend.SessionInfo>()

  yield* sessions.observe(
    Effect.fnUntraced(function* ({ info }) {
      let isWorthKeeping = ended.delete(info.id)
      open.set(info.id, info)
      yield* Effect.addFinalizer(() =>
        Effect.sync(() => {
          open.delete(info.id)
          if (isWorthKeeping) ended.set(info.id, info)
          for (const id of [...ended.keys()].slice(0, -endedSessionsKept)) ended.delete(id)
        }),
      )
      return (update: Turn.Update) => Effect.sync(() => void (isWorthKeeping ||= update._tag === "TurnStarted"))
    }),
  )

  const detailsOf = (known: Backend.SessionInfo): Effect.Effect<Details> => {
    const info = backend.snapshot(known.id, { after: Infinity }).pipe(
      Effect.map(({ session }) => session),
      Effect.catchIf(
        ({ reason }) => reason === "not-found",
        () => Effect.undefined,
      ),
    )
    const cost = usage ? Effect.map(usage.read(known), (read) => read.cost) : Effect.undefined
    return Effect.all({ info: inTime(info), cost: inTime(cost) }, { concurrency: 2 })
  }

  // All the reads run side by side, so that their deadlines do not add up.
  return Effect.gen(function* () {
    const read = (info: Backend.SessionInfo) => Effect.map(detailsOf(info), (found) => [info.id, found] as const)
    const readAll = Effect.forEach([...ended.values(), ...open.values()], read, { concurrency: "unbounded" })
    const [live, found] = yield* Effect.all([sessions.list, readAll], { concurrency: 2 })
    const details = new Map(found)
    const over = [...ended.values()].toReversed().filter(({ id }) => !live.some(({ info }) => info.id === id))
    return [
      ...live.flatMap((status) => summarize(status.info, details.get(status.info.id) ?? notRead, status)),
      ...over.flatMap((info) => summarize(info, details.get(info.id) ?? notRead)),
    ]
  })
})
