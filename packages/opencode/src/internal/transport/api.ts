/** The server's routes that several parts of the backend use. */
import * as Rpc from "@acp-lifetime/rpc"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { guard } from "./guard.ts"
import { type Call, type Http, refuse, type Request } from "./http.ts"
import * as Wire from "./wire.ts"

type Extra = Omit<Request, "method" | "path">

/** One page of a list. The last page that has items still has a `next`. */
export interface Page<A> {
  readonly data: ReadonlyArray<A>
  readonly cursor: { readonly next?: string | null | undefined }
}

/** Some of a session's messages, and the cursor for those before them. */
export interface MessagePage {
  readonly messages: ReadonlyArray<Wire.Message>
  readonly next: string | undefined
}

/** The server refuses to put more messages on a page. */
export const largestPage = 200

/** Typed calls of the server's routes. `act` ignores the answer, and `ask` decodes it. */
export interface Api extends Http {
  /** Calls a route under a session. */
  readonly act: (method: Request["method"], sessionId: string, path: ReadonlyArray<string>, extra?: Extra) => Call
  readonly ask: <A>(
    method: Request["method"],
    sessionId: string,
    path: ReadonlyArray<string>,
    schema: Schema.Decoder<A>,
    extra?: Extra,
  ) => Call<A>
  readonly session: (sessionId: string) => Call<Wire.SessionData>
  readonly sessions: (query: NonNullable<Request["query"]>) => Call<Page<Wire.SessionData>>
  readonly children: (sessionId: string) => Call<ReadonlyArray<Wire.SessionData>>
  /** The ids of all running sessions. */
  readonly active: Call<ReadonlySet<string>>
  /** Newest first, without the kinds of message that the backend has no use for. `next` is unset on the last page. */
  readonly messages: (sessionId: string, limit: number, cursor?: string) => Call<MessagePage>
  /** All pages of `messages` as one. */
  readonly allMessages: (sessionId: string) => Call<MessagePage>
  readonly inbox: (sessionId: string) => Call<ReadonlyArray<Wire.InboxItem>>
  readonly wait: (sessionId: string) => Call
  /** Waits until the directory's plugins are loaded. Answers `undefined` if none of them uses the kit. */
  readonly rpc: <M extends Rpc.Method>(
    method: M,
    directory: string,
    input: Rpc.Input<M>,
  ) => Call<Rpc.Output<M> | undefined>
}

/** The schema of an answer that wraps its value in `data`, as most do. */
export const data = <A>(schema: Schema.Decoder<A>): Schema.Decoder<{ readonly data: A }> =>
  Schema.Struct({ data: schema })

const page = <A>(item: Schema.Decoder<A>): Schema.Decoder<Page<A>> =>
  Schema.Struct({ data: Schema.Array(item), cursor: Wire.Cursor })

/** The answer of the routes that return a session. */
export const OneSession = data(Wire.SessionData)
const Sessions = page(Wire.SessionData)
const Messages = page(Schema.Unknown)
const Inbox = data(Schema.Array(Wire.InboxItem))
const Active = data(Wire.Fields)
const isMessage = guard(Wire.Message)

const reply = <A>(output: Schema.Decoder<A>): Schema.Decoder<{ readonly output: A } | undefined> =>
  Schema.UndefinedOr(Schema.Struct({ output }))

const replies: { readonly [M in Rpc.Method]: Schema.Decoder<{ readonly output: Rpc.Output<M> } | undefined> } = {
  hello: reply(Rpc.methods.hello.output),
  begin: reply(Rpc.methods.begin.output),
  interrupt: reply(Rpc.methods.interrupt.output),
  running: reply(Rpc.methods.running.output),
}

/** The server's router does not match a longer path segment. */
export const longestId = 100

// An id without the prefix could name another route, such as `/session/active`.
const checked = <A>(sessionId: string, call: Call<A>): Call<A> =>
  sessionId.startsWith("ses") && sessionId.length <= longestId
    ? call
    : Effect.fail(refuse("not-found", `Session not found: ${sessionId.slice(0, longestId)}`))

/** A call with an id that cannot be a session's fails without being sent. */
export const makeApi = (http: Http): Api => {
  const ask: Api["ask"] = (method, sessionId, path, schema, extra) =>
    checked(sessionId, http.json({ method, path: ["session", sessionId, ...path], ...extra }, schema))
  const sessions: Api["sessions"] = (query) => http.json({ method: "GET", path: ["session"], query }, Sessions)
  const messages: Api["messages"] = (sessionId, limit, cursor) =>
    Effect.map(ask("GET", sessionId, ["message"], Messages, { query: { limit, cursor } }), ({ data, cursor }) => ({
      messages: data.filter(isMessage),
      next: data.length < limit ? undefined : (cursor.next ?? undefined),
    }))

  return {
    ...http,
    ask,
    sessions,
    act: (method, sessionId, path, extra) =>
      checked(sessionId, http.send({ method, path: ["session", sessionId, ...path], ...extra })),
    session: (sessionId) => Effect.map(ask("GET", sessionId, [], OneSession), ({ data }) => data),
    children: (parentID) => Effect.map(sessions({ parentID, limit: 1000 }), ({ data }) => data),
    active: Effect.map(
      http.json({ method: "GET", path: ["session", "active"] }, Active),
      ({ data }) => new Set(Object.keys(data)),
    ),
    messages,
    allMessages: Effect.fnUntraced(function* (sessionId) {
      const all: Array<Wire.Message> = []
      let cursor: string | undefined
      do {
        const page = yield* messages(sessionId, largestPage, cursor)
        all.push(...page.messages)
        cursor = page.next
      } while (cursor !== undefined)
      return { messages: all, next: undefined }
    }),
    inbox: (sessionId) => Effect.map(ask("GET", sessionId, ["inbox"], Inbox), ({ data }) => data),
    wait: (sessionId) =>
      checked(
        sessionId,
        http.send({ method: "POST", path: ["experimental", "session", sessionId, "wait"], readOnly: true }),
      ),
    rpc: (method, directory, input) =>
      http
        .json(
          {
            method: "POST",
            path: ["rpc", Rpc.rpcId, method],
            directory,
            body: { input },
            readOnly: method !== "interrupt",
            tolerate: "rpc.unavailable",
          },
          replies[method],
        )
        .pipe(Effect.map((answer) => answer?.output)),
  }
}
