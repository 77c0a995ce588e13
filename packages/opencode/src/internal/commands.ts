/** Running the server's commands, and recording which inputs are theirs. */
import { basename, dirname } from "node:path"
import type { Backend, Content } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { type Api, data } from "./api.ts"
import type { Catalog } from "./catalog.ts"
import { pathOf, type Prompt, toPrompt } from "./content.ts"
import type { Call } from "./http.ts"
import { contextId, type Inbox, inputId } from "./inbox.ts"
import type { Records } from "./records.ts"
import type { Range } from "./stored.ts"
import type * as Wire from "./wire.ts"

const compact: Backend.CommandInfo = { name: "compact", description: "Compact the session" }

const Entries = data(Schema.Array(Schema.Struct({ path: Schema.String })))

/** No stored input is later than this, and every future one is. It spares us a clock that agrees with the server's. */
const latest = ({ time }: Wire.Session): number => Math.max(time.updated, time.idle ?? 0)

/** A missing file would fail the executor, which cannot be run again as a prompt can be sent again. */
const withReadableFiles = (api: Api, directory: string, content: ReadonlyArray<Content.Content>): Call<Prompt> => {
  const missing = (uri: string): Effect.Effect<boolean> => {
    const path = pathOf(uri)
    if (path === undefined || path === directory) return Effect.succeed(false)
    return api.json({ method: "GET", path: ["fs", "list"], directory, query: { path: dirname(path) } }, Entries).pipe(
      Effect.map(({ data }) => !data.some((entry) => basename(entry.path) === basename(path))),
      Effect.orElseSucceed(() => true),
    )
  }
  const uris = toPrompt(content).files.map(({ uri }) => uri)
  return Effect.map(Effect.filter(uris, missing), (unreadable) => toPrompt(content, unreadable))
}

export const makeCommands = Effect.fnUntraced(function* (
  api: Api,
  catalog: Catalog,
  records: Records,
  inbox: Inbox,
): Effect.fn.Return<Backend.BackendCommands["Service"], never, Scope.Scope> {
  const scope = yield* Effect.scope

  const open = (sessionId: string, turn: string): Call<number> =>
    records
      .update(sessionId, (record, session) => {
        const from = latest(session)
        const earlier = (record.commands ?? []).map((range) => ({ ...range, to: range.to ?? from }))
        return { ...record, commands: [...earlier, { turn, from }] }
      })
      .pipe(Effect.map(latest))

  /** Ends the range, or drops it if nothing is in it. */
  const close = Effect.fnUntraced(function* (sessionId: string, { turn, from }: Range) {
    yield* inbox.cancel(sessionId, contextId(inputId(sessionId, turn)))
    const parked = yield* api.inbox(sessionId)
    const { messages } = yield* api.messages(sessionId, 5)
    const used = [...parked, ...messages].some(({ time }) => time.created > from)
    yield* records.update(sessionId, (record, session) => ({
      ...record,
      commands: record.commands?.flatMap((range) => {
        if (range.turn !== turn || range.from !== from || range.to !== undefined) return [range]
        return used ? [{ ...range, to: latest(session) }] : []
      }),
    }))
  })

  /** An input is stored with the time of its delivery, which may be long after its executor has returned. */
  const closeWhenIdle = (sessionId: string, range: Range): Effect.Effect<void> =>
    api
      .wait(sessionId)
      .pipe(Effect.andThen(close(sessionId, range)), Effect.ignore, Effect.forkIn(scope), Effect.asVoid)

  return {
    list: (session) =>
      Effect.map(catalog.commands(session.directory), (commands) =>
        commands.some(({ name }) => name === compact.name) ? commands : [...commands, compact],
      ),

    run: Effect.fnUntraced(function* ({ id: sessionId, directory }, { name, text, attachments, turnId }) {
      yield* api.rpc("begin", directory, { sessionID: sessionId, command: name })
      const builtIn = name === compact.name && !(yield* catalog.commands(directory)).some((own) => own.name === name)
      const content = text === "" ? attachments : [{ _tag: "Text" as const, text }, ...attachments]
      const { context, ...prompt } = yield* withReadableFiles(api, directory, builtIn ? [] : content)
      const range = { turn: turnId, from: yield* inbox.lock(sessionId)(open(sessionId, turnId)) }

      const execute = builtIn
        ? api.act("POST", sessionId, ["compact"], { body: {} })
        : api.act("POST", sessionId, ["command"], { body: { name, ...prompt, delivery: "steer" } })
      const finish = Effect.flatMap(api.active, (active) =>
        active.has(sessionId) ? closeWhenIdle(sessionId, range) : close(sessionId, range),
      )
      const result = yield* inbox.parkContext({ sessionId, inputId: inputId(sessionId, turnId), turnId }, context).pipe(
        Effect.andThen(execute),
        Effect.result,
        Effect.tap(() => finish.pipe(Effect.timeout("5 seconds"), Effect.ignore)),
        Effect.onInterrupt(() => closeWhenIdle(sessionId, range)),
      )
      yield* Effect.fromResult(result)
    }),

    announce: (session, { intent, fence }) =>
      Effect.map(api.rpc("interrupt", session.directory, { sessionID: session.id, intent, fence }), (answer) => ({
        heard: answer?.heard ?? false,
      })),
  }
})
