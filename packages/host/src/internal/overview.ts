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
  /** `waiting` needs the user's answer. `background` has no turn, but has other work, such as a subagent or a loop. */
  state: Schema.Literals(["idle", "running", "waiting", "stopping", "background"]),
  /** Each open permission request and question, in a few words. */
  waitingFor: Schema.Array(Schema.String),
  /** The start of each prompt that waits for its turn. */
  queue: Schema.Array(Schema.String),
  clients: Schema.Number,
  /** The session's total in US dollars, if the backend knows it. */
  cost: Schema.optional(Schema.Number),
})
export type Summary = typeof Summary.Type

const endedSessionsKept = 20
const labelLength = 200
/** The list is wanted most when the backend hangs, so it does not wait long for a title or a cost. */
const readDeadline = "2 seconds"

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

const stateOf = ({ state, requests, working }: Sessions.Status): Summary["state"] => {
  if (state._tag !== "Idle") return states[state._tag]
  if (requests.length > 0) return "waiting"
  return working ? "background" : "idle"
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
  /** The sessions that have ended, the latest last. */
  const ended = new Map<string, Backend.SessionInfo>()

  yield* sessions.observe(
    Effect.fnUntraced(function* ({ info }) {
      let isWorthKeeping = ended.delete(info.id)
      yield* Effect.addFinalizer(() =>
        Effect.sync(() => {
          if (isWorthKeeping) ended.set(info.id, info)
          for (const id of [...ended.keys()].slice(0, -endedSessionsKept)) ended.delete(id)
        }),
      )
      return (update: Turn.Update) => Effect.sync(() => void (isWorthKeeping ||= update._tag === "TurnStarted"))
    }),
  )

  /** The session with its present title and directory, or `undefined` if it has been deleted. */
  const refresh = (known: Backend.SessionInfo): Effect.Effect<Backend.SessionInfo | undefined> =>
    backend.snapshot(known.id, { after: Infinity }).pipe(
      Effect.map(({ session }) => session),
      Effect.catch(({ reason }) => Effect.succeed(reason === "not-found" ? undefined : known)),
      Effect.timeoutOrElse({ duration: readDeadline, orElse: () => Effect.succeed(known) }),
    )

  const costOf = (info: Backend.SessionInfo): Effect.Effect<number | undefined> =>
    usage
      ? usage
          .read(info)
          .pipe(
            Effect.timeout(readDeadline),
            Effect.match({ onSuccess: ({ cost }) => cost, onFailure: () => undefined }),
          )
      : Effect.undefined

  const summarize = Effect.fnUntraced(function* (
    known: Backend.SessionInfo,
    status?: Sessions.Status,
  ): Effect.fn.Return<ReadonlyArray<Summary>> {
    const [present, cost] = yield* Effect.all([refresh(known), costOf(known)], { concurrency: 2 })
    if (!present && !status) return []
    const { id: sessionId, title, directory } = present ?? known
    const state = status ? stateOf(status) : "idle"
    const waitingFor = status?.requests.map(describeRequest) ?? []
    const queue = status?.queue.map(({ request }) => describePrompt(request)) ?? []
    return [{ sessionId, title, directory, state, waitingFor, queue, clients: status?.attachments ?? 0, cost }]
  })

  return Effect.gen(function* () {
    const live = yield* sessions.list
    const over = [...ended.values()].toReversed().filter(({ id }) => !live.some(({ info }) => info.id === id))
    const reads = [...live.map((status) => summarize(status.info, status)), ...over.map((info) => summarize(info))]
    return (yield* Effect.all(reads, { concurrency: "unbounded" })).flat()
  })
})
