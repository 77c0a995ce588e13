/**
 * The backend for an OpenCode 2 server, over its HTTP API and event stream.
 *
 * The folders of `internal/` follow the data. `transport` speaks HTTP. `turns` sends prompts, commands, answers and stops.
 * `events` turns the stream into the port's events, and `history` does the same for stored messages. `sessions` holds
 * what belongs to a session or its directory, `mcp` the client's MCP servers, and `tools` the way calls are shown.
 * `launcher` starts the server for `OpenCodeServer`.
 *
 * A running command is one silent request, so provide an `HttpClient` without a response timeout, such as
 * `NodeHttpClient.layerNodeHttp`. Node's `fetch` drops such a request after five minutes.
 *
 * OpenCode closes a socket that has been idle for 6 s, so a client that keeps sockets open should drop them sooner, as
 * `layerNodeHttpOptions({ keepAlive: true, timeout: 2000 })` does. Directories are paths on the server's machine.
 */
import { makeFork } from "./internal/history/fork.ts"
import { snapshotIfNew } from "./internal/history/newSession.ts"
import { makeReverts } from "./internal/history/reverts.ts"
import { Backend } from "@acp-lifetime/core"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as HttpClient from "effect/http/HttpClient"
import * as Layer from "effect/Layer"
import { makeApi } from "./internal/transport/api.ts"
import { makeBackground } from "./internal/turns/background.ts"
import { makeCatalog } from "./internal/sessions/catalog.ts"
import { makeCommands } from "./internal/turns/commands.ts"
import { makeConnect } from "./internal/events/connection.ts"
import { makeHttp } from "./internal/transport/http.ts"
import { inputId, makeInbox } from "./internal/turns/inbox.ts"
import { restoringRecords } from "./internal/sessions/erasures.ts"
import { makeGoals } from "./internal/sessions/goals.ts"
import { makeLevels } from "./internal/sessions/levels.ts"
import { followingMoves, recordMoves } from "./internal/sessions/moves.ts"
import { makeOptions } from "./internal/sessions/options.ts"
import { makeUsage } from "./internal/sessions/usage.ts"
import { makeGrants } from "./internal/turns/grants.ts"
import { makeMcpQuestions } from "./internal/mcp/questions.ts"
import { makeRevival } from "./internal/mcp/revival.ts"
import { makeMcpServers } from "./internal/mcp/servers.ts"
import { makeRecords } from "./internal/sessions/records.ts"
import { makeAnswer } from "./internal/turns/requests.ts"
import { makeSessions } from "./internal/sessions/sessions.ts"
import { makeSnapshots } from "./internal/history/snapshot.ts"
import { makeUnchanged } from "./internal/history/unchanged.ts"
import { makeRanges } from "./internal/turns/ranges.ts"
import { makeStops } from "./internal/turns/stops.ts"
import { makeTools } from "./internal/tools/tools.ts"
import { Tracker } from "./internal/events/tracker.ts"
import { makeWorkspace } from "./internal/sessions/workspace.ts"
import type { Server } from "./internal/transport/serverAddress.ts"

export type { Server }

/** The options of `layer`. */
export interface Options {
  /** An Effect runs before each call, so the address may change, as when the server restarts. */
  readonly server: Server | Effect.Effect<Server, Backend.BackendError>
}

/** The services that `layer` provides. */
export type Services =
  | Backend.Backend
  | Backend.BackendBackground
  | Backend.BackendCommands
  | Backend.BackendGoals
  | Backend.BackendHistory
  | Backend.BackendOptions
  | Backend.BackendSessions
  | Backend.BackendTools
  | Backend.BackendUsage
  | Backend.BackendWorkspace

/** Provides `Backend` and every optional ability. Building it makes no call. */
export const layer = (options: Options): Layer.Layer<Services, never, HttpClient.HttpClient> =>
  Layer.effectContext(
    Effect.gen(function* () {
      const api = yield* restoringRecords(makeApi(yield* makeHttp(options.server)))
      const tracker = new Tracker()
      const catalog = yield* makeCatalog(api)
      const records = yield* makeRecords(api)
      const inbox = yield* makeInbox(api)
      const background = yield* makeBackground(api, records, inbox)
      const stops = yield* makeStops(api)
      const ranges = yield* makeRanges(api, records, inbox)
      const commands = makeCommands(api, catalog, ranges, inbox, stops)
      const { refresh, barrier, ...snapshots } = makeSnapshots(api, catalog, tracker)
      const grants = makeGrants(api, records)
      const sessions = makeSessions(api, tracker)
      const revival = yield* makeRevival(api)
      const mcp = yield* makeMcpServers(api, records, tracker, revival)
      const questions = makeMcpQuestions(api, mcp)
      const levels = makeLevels(api)
      const answer = yield* makeAnswer(api, inbox, grants, levels)
      const prepareForInput = (sessionId: string): Effect.Effect<void, Backend.BackendError> =>
        Effect.sync(() => tracker.newSessions.changed(sessionId)).pipe(
          Effect.andThen(levels.checkBeforeInput(sessionId)),
          Effect.andThen(stops.awaitAnnounced(sessionId)),
          Effect.andThen(mcp.restore(sessionId)),
        )
      const inPresentDirectory = followingMoves(tracker)

      return Context.make(Backend.Backend, {
        create: sessions.create,
        remove: sessions.remove,
        barrier: (sessionId) => Effect.tap(barrier(sessionId), ranges.awaitClosed(sessionId)),
        connect: makeConnect(api, catalog, tracker, refresh, (events) =>
          recordMoves(records, events).pipe(
            Effect.andThen(() => questions.route(revival.withRemarks(events))),
            Effect.flatMap(grants.withoutGranted),
          ),
        ),
        snapshot: Effect.fnUntraced(function* (sessionId, options) {
          const snapshot =
            (yield* snapshotIfNew(api, tracker, sessionId)) ?? (yield* snapshots.snapshot(sessionId, options))
          levels.note(snapshot.session)
          const events = [...(yield* grants.withoutGranted(snapshot.events)), ...(yield* questions.openIn(snapshot))]
          return { ...snapshot, events }
        }),
        unchanged: makeUnchanged(api, tracker),
        inputId,
        admit: (admission) => Effect.andThen(prepareForInput(admission.sessionId), inbox.admit(admission)),
        withdraw: inbox.withdraw,
        interrupt: background.interrupt,
        answer: (sessionId, requestId, given) =>
          Effect.suspend(() => questions.answer(requestId, given) ?? answer(sessionId, requestId, given)),
      }).pipe(
        Context.add(
          Backend.BackendCommands,
          inPresentDirectory<Backend.BackendCommands["Service"]>({
            ...commands,
            list: (session) =>
              Effect.map(commands.list(session), (all) =>
                all.filter(({ name }) => !mcp.isHiddenCommand(session, name)),
              ),
            run: (session, command) => Effect.andThen(prepareForInput(session.id), commands.run(session, command)),
          }),
        ),
        Context.add(Backend.BackendBackground, inPresentDirectory(background.oneByOne)),
        Context.add(Backend.BackendGoals, inPresentDirectory(makeGoals(api, catalog))),
        Context.add(Backend.BackendHistory, {
          ...makeReverts(api, records, inbox),
          fork: makeFork(api),
          activity: background.activity,
        }),
        Context.add(Backend.BackendOptions, inPresentDirectory(makeOptions(api, catalog, tracker))),
        Context.add(Backend.BackendSessions, { list: sessions.list }),
        Context.add(Backend.BackendTools, makeTools(api)),
        Context.add(Backend.BackendUsage, inPresentDirectory(makeUsage(api, catalog, tracker))),
        Context.add(Backend.BackendWorkspace, inPresentDirectory(makeWorkspace(records, mcp))),
      )
    }),
  )
