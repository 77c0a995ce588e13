/**
 * The questions of MCP servers. OpenCode files them under the session `global`, names no tool call, and leaves them open
 * when the call is stopped. This module gives each to the session whose call is waiting for it.
 */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { questionAsked } from "../events/convert.ts"
import { type Api, data } from "../transport/api.ts"
import { type Call, ignoreNotFound, refuse } from "../transport/http.ts"
import * as Wire from "../transport/wire.ts"
import { namespaceOf } from "./names.ts"
import type { McpServers } from "./servers.ts"

type Event = SessionEvent.SessionEvent | SessionEvent.CatalogChanged
type Asked = SessionEvent.Of<"QuestionAsked">

/** The session that is asked, and the tool call that waits, if there is one. */
type Asker = Pick<Asked, "sessionId" | "messageId" | "callId">

/** An MCP server's question before it has a session. Only `route` sees one. */
export interface UnroutedQuestion extends Asked {
  readonly source: { readonly server: string; readonly directory: string }
}

/** Passes the questions of MCP servers to the sessions that own them, and their answers back. */
export interface McpQuestions {
  /** Gives the questions among live events to their sessions, and cancels one whose call has ended. */
  readonly route: (events: ReadonlyArray<Event>) => Effect.Effect<ReadonlyArray<Event>>
  /** The open questions that belong in this snapshot. */
  readonly openIn: (snapshot: Backend.Snapshot) => Effect.Effect<ReadonlyArray<Asked>>
  /** Returns `undefined` if the request is not an MCP server's. A dismissal tells the server, and the cycle goes on. */
  readonly answer: (requestId: string, answer: Backend.Answer) => Call | undefined
}

const noSession = "global"

/** Live events wait while a question's session is looked for. */
const lookupDeadline = "5 seconds"

const Forms = data(Schema.Array(Wire.Form))
const isPart = Schema.is(Wire.Part)
const isElicitation = Schema.is(
  Schema.Struct({
    kind: Schema.Literal("mcp-elicitation"),
    server: Schema.String,
    message: Schema.optional(Schema.String),
  }),
)

/** The form as a question, if an MCP server asks it. The title names the server, since the words are the server's own. */
export const mcpQuestion = (
  form: typeof Wire.Form.Type,
  directory: string | undefined,
): UnroutedQuestion | undefined => {
  if (form.sessionID !== noSession || directory === undefined || !isElicitation(form.metadata)) return undefined
  const { server, message } = form.metadata
  const title = message ? `${server}: ${message}` : form.title
  return { ...questionAsked(form), title, source: { server, directory } }
}

const isUnrouted = (event: Event): event is UnroutedQuestion => event._tag === "QuestionAsked" && "source" in event

/** How likely a running call is to be using the server. The model reaches most servers through the code of `execute`. */
const likelihood = (server: string, name: string, input: unknown): number => {
  const namespace = namespaceOf(server)
  if (name !== "execute") return name.startsWith(`${namespace}_`) ? 2 : 0
  return JSON.stringify(input)
    .split(/[^\w-]+/)
    .includes(namespace)
    ? 2
    : 1
}

/** Builds the service that passes the questions of these MCP servers to the user. */
export const makeMcpQuestions = (api: Api, servers: McpServers): McpQuestions => {
  const open = new Map<string, { readonly question: UnroutedQuestion; readonly asker: Asker }>()

  const eventOf = ({ source: _, ...question }: UnroutedQuestion, asker: Asker): Asked => ({ ...question, ...asker })

  const callsOf = Effect.fnUntraced(function* (sessionId: string, { server, directory }: UnroutedQuestion["source"]) {
    if ((yield* api.session(sessionId)).location.directory !== directory) return []
    const step = (yield* api.messages(sessionId, 5)).messages.find((message) => message.type === "assistant")
    return (step?.content ?? []).filter(isPart).flatMap((part) => {
      if (step === undefined || part.type !== "tool" || part.state.status !== "running") return []
      const asker = { sessionId, messageId: step.id, callId: part.id }
      const isWaiting = [...open.values()].some((it) => it.asker.sessionId === sessionId && it.asker.callId === part.id)
      return { asker, isWaiting, began: step.time.created, likelihood: likelihood(server, part.name, part.state.input) }
    })
  })

  /**
   * A server asks soon after it is called. Among equally likely calls, the latest one that has no question yet is
   * therefore chosen.
   */
  const findCall = (question: UnroutedQuestion, leastLikelihood: number): Effect.Effect<Asker | undefined> =>
    api.active.pipe(
      Effect.flatMap((active) =>
        Effect.forEach(active, (id) => ignoreNotFound(callsOf(id, question.source)), { concurrency: 8 }),
      ),
      Effect.map((all) => {
        const calls = all.flatMap((each) => each ?? []).filter((call) => call.likelihood >= leastLikelihood)
        calls.sort((a, b) => b.likelihood - a.likelihood || +a.isWaiting - +b.isWaiting || b.began - a.began)
        return calls[0]?.asker
      }),
      Effect.timeout(lookupDeadline),
      Effect.orElseSucceed(() => undefined),
    )

  /** A question that no call waits for, as one asked at a server's start, goes to a session that owns the server. */
  const assign = Effect.fnUntraced(function* (question: UnroutedQuestion) {
    const { requestId, source } = question
    const owner = servers.ownersOf(source.directory, source.server).at(-1)
    const found = open.get(requestId)?.asker ?? (yield* findCall(question, 1))
    // The stream and a snapshot may both be looking, and must agree.
    const asker = open.get(requestId)?.asker ?? found ?? (owner === undefined ? undefined : { sessionId: owner })
    if (asker === undefined) return []
    open.set(requestId, { question, asker })
    return [eventOf(question, asker)]
  })

  const send = ({ requestId, source }: UnroutedQuestion, values?: unknown): Call => {
    const path = ["session", noSession, "form", requestId]
    const common = { directory: source.directory, tolerate: "FormAlreadySettledError" }
    return ignoreNotFound(
      values === undefined
        ? api.send({ method: "DELETE", path, ...common })
        : api.send({ method: "POST", path: [...path, "reply"], body: { answer: values }, ...common }),
    )
  }

  /** Hands the questions of a call that has ended to another call of the same server, or cancels them. */
  const afterCall = Effect.fnUntraced(function* (ended: SessionEvent.Of<"ToolEnded">) {
    const events: Array<Event> = []
    for (const [requestId, { question, asker }] of open) {
      if (asker.sessionId !== ended.sessionId || asker.callId !== ended.callId) continue
      open.delete(requestId)
      events.push({ _tag: "RequestSettled", sessionId: asker.sessionId, requestId })
      const next = yield* findCall(question, 2)
      // A session that has seen a request settled does not ask it again.
      if (next === undefined || next.sessionId === asker.sessionId) {
        yield* send(question).pipe(Effect.timeout(lookupDeadline), Effect.ignore({ log: "Debug" }))
        continue
      }
      open.set(requestId, { question, asker: next })
      events.push(eventOf(question, next))
    }
    return [...events, ended]
  })

  const routeOne = (event: Event): Effect.Effect<ReadonlyArray<Event>> => {
    if (isUnrouted(event)) return assign(event)
    if (event._tag === "ToolEnded") return afterCall(event)
    const asker = event._tag === "RequestSettled" ? open.get(event.requestId)?.asker : undefined
    if (event._tag !== "RequestSettled" || asker === undefined) return Effect.succeed([event])
    open.delete(event.requestId)
    return Effect.succeed([{ ...event, sessionId: asker.sessionId }])
  }

  const hasOpenCall = ({ running, events }: Backend.Snapshot): boolean =>
    running &&
    events.filter(({ _tag }) => _tag === "ToolStarted").length >
      events.filter(({ _tag }) => _tag === "ToolEnded").length

  const openIn = Effect.fnUntraced(function* (snapshot: Backend.Snapshot) {
    const { id, directory } = snapshot.session
    const known = [...open.values()].filter(({ asker }) => asker.sessionId === id)
    if (known.length === 0 && !hasOpenCall(snapshot)) return []
    const forms = yield* Effect.option(
      api.json({ method: "GET", path: ["session", noSession, "form"], directory }, Forms),
    )
    if (forms._tag === "None") return known.map(({ question, asker }) => eventOf(question, asker))
    const questions = forms.value.data.flatMap((form) => mcpQuestion(form, directory) ?? [])
    for (const { question } of known) {
      if (!questions.some(({ requestId }) => requestId === question.requestId)) open.delete(question.requestId)
    }
    return (yield* Effect.forEach(questions, assign)).flat().filter(({ sessionId }) => sessionId === id)
  })

  return {
    openIn,
    route: (events) =>
      open.size === 0 && !events.some(isUnrouted)
        ? Effect.succeed(events)
        : Effect.map(Effect.forEach(events, routeOne), (routed) => routed.flat()),
    answer: (requestId, answer) => {
      const question = open.get(requestId)?.question
      if (question === undefined) return undefined
      if (answer._tag === "Permission") return Effect.fail(refuse("invalid", "This request takes a Reply answer."))
      return send(question, answer._tag === "Reply" ? answer.values : undefined)
    },
  }
}
