/** Finding and stopping a session's work, with that of its background shells, subagents and other jobs. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { type Api, data } from "../transport/api.ts"
import { originOf } from "../events/convert.ts"
import { forgetStaged, stageTemporarily } from "../history/reverts.ts"
import { type Call, ignoreNotFound } from "../transport/http.ts"
import { makeReadShell } from "../tools/shellOutput.ts"
import { runningCommand } from "./executors.ts"
import type { Inbox } from "./inbox.ts"
import { firstUndone } from "../sessions/stored.ts"
import type { Records } from "../sessions/records.ts"
import * as Wire from "../transport/wire.ts"

interface Work {
  readonly session: Wire.SessionData
  readonly running: boolean
  readonly shells: ReadonlyArray<typeof Wire.Shell.Type>
  /** The running jobs that are neither shells nor subagents, such as the generation of an image. */
  readonly otherJobs: ReadonlyArray<Wire.Job>
  /** The subagents that have work of their own. */
  readonly children: ReadonlyArray<Work>
}

type Background = Pick<Backend.Backend["Service"], "interrupt"> &
  Pick<Backend.BackendHistory["Service"], "activity"> & { readonly oneByOne: Backend.BackendBackground["Service"] }

const Shells = data(Schema.Array(Wire.Shell))

const Jobs = data(Schema.Array(Wire.Job))

const hasJobs = ({ shells, otherJobs, children }: Work): boolean =>
  shells.length + otherJobs.length + children.length > 0

/** Lists the `otherJobs` of a session and of its subagents. OpenCode 2.2.5 lacks the route, and then the list is empty. */
const listOtherJobs = (api: Api, sessionID: string): Call<ReadonlyArray<Wire.Job>> =>
  api.json({ method: "GET", path: ["experimental", "job"], query: { sessionID, descendants: "true" } }, Jobs).pipe(
    Effect.map(({ data }) =>
      data.filter(({ kind, status }) => status === "running" && kind !== "shell" && kind !== "subagent"),
    ),
    Effect.catchIf(
      ({ reason }) => reason !== "unavailable",
      () => Effect.succeed([]),
    ),
  )

const findWork = Effect.fnUntraced(function* (
  api: Api,
  sessionId: string,
): Effect.fn.Return<Work, Backend.BackendError> {
  const [root, active, jobs] = yield* Effect.all([api.session(sessionId), api.active, listOtherJobs(api, sessionId)], {
    concurrency: 3,
  })
  const listed = api.json({ method: "GET", path: ["shell"], directory: root.location.directory }, Shells)
  const shells = (yield* ignoreNotFound(listed))?.data ?? []
  const owners = [...shells.map(({ metadata }) => metadata?.sessionID), ...jobs.map(({ sessionID }) => sessionID)]
  const others = [...active, ...owners].some((id) => id !== sessionId)

  const visit = (session: Wire.SessionData): Call<Work> =>
    (others ? api.children(session.id) : Effect.succeed([])).pipe(
      Effect.flatMap((children) => Effect.forEach(children, visit, { concurrency: 8 })),
      Effect.map((children) => ({
        session,
        running: active.has(session.id),
        shells: shells.filter(({ metadata }) => metadata?.sessionID === session.id),
        otherJobs: jobs.filter(({ sessionID }) => sessionID === session.id),
        children: children.filter((child) => child.running || hasJobs(child)),
      })),
    )
  return yield* visit(root)
})

const shellsOf = (
  { session, shells, children }: Work,
  subagents: ReadonlyArray<Backend.SessionInfo>,
): ReadonlyArray<Backend.BackgroundShell> => [
  ...shells.map(({ id, command = "", cwd }) => ({ id, sessionId: session.id, command, directory: cwd, subagents })),
  ...children.flatMap((child) => {
    const { id, title, location } = child.session
    return shellsOf(child, [...subagents, { id, title, directory: location.directory, parentId: session.id }])
  }),
]

/** Builds the port's `interrupt` and `activity`, and its `BackendBackground`. */
export const makeBackground = Effect.fnUntraced(function* (
  api: Api,
  records: Records,
  inbox: Inbox,
): Effect.fn.Return<Background, never, Scope.Scope> {
  const scope = yield* Effect.scope

  const interrupt = (sessionId: string): Call<boolean> =>
    Effect.map(api.ask("POST", sessionId, ["interrupt"], Wire.Interrupted), ({ interrupted }) => interrupted)

  const kill = (directory: string, id: string): Call => api.send({ method: "DELETE", path: ["shell", id], directory })

  const interruptAndWait = (sessionId: string): Call => Effect.andThen(interrupt(sessionId), api.wait(sessionId))

  /**
   * A job that is stopped reports to its session, and so wakes it, unless a revert is staged. The revert is staged at
   * the closing `idle` message, so nothing of the conversation is lost if another client's prompt commits it.
   */
  const withoutWaking = Effect.fnUntraced(function* (session: Wire.SessionData, action: Call) {
    const last = (yield* api.messages(session.id, 5)).messages[0]
    if (session.revert !== undefined) return yield* action
    const staged =
      last?.type === "idle" && (yield* Effect.isSuccess(stageTemporarily(api, records, session.id, last.id)))
    if (!staged) return yield* Effect.andThen(action, interruptAndWait(session.id))
    const release = inbox
      .runEmptyCycle(session.id)
      .pipe(
        Effect.andThen(api.wait(session.id)),
        Effect.andThen(forgetStaged(records, session.id)),
        Effect.timeout("5 seconds"),
        Effect.ignore({ log: "Warn" }),
      )
    yield* Effect.ensuring(action, release)
  })

  const stopJobs = Effect.fnUntraced(function* ({ session, shells, otherJobs, children }: Work) {
    const kills = [
      ...shells.map(({ id }) => kill(session.location.directory, id)),
      ...otherJobs.map(({ id }) =>
        api.send({ method: "POST", path: ["experimental", "job", id, "cancel"], repeatable: true }),
      ),
    ]
    yield* Effect.forEach([...kills, ...children.map(stopChild)], ignoreNotFound, { concurrency: 8 })
    const expected = kills.length + children.filter(({ running }) => running).length
    const reports = yield* api.inbox(session.id).pipe(
      Effect.map((items) => items.filter(({ type, payload }) => originOf(type, payload) === "background")),
      Effect.repeat({ until: (found) => found.length >= expected, schedule: Schedule.spaced("50 millis"), times: 10 }),
    )
    yield* Effect.forEach(reports, ({ id }) => inbox.cancel(session.id, id))
  })

  const stopChild = (work: Work): Call =>
    Effect.andThen(interruptAndWait(work.session.id), () =>
      hasJobs(work) ? withoutWaking(work.session, stopJobs(work)) : Effect.void,
    )

  const stopBackgroundWork = Effect.fnUntraced(function* (sessionId: string, interrupted: boolean) {
    let work = yield* findWork(api, sessionId)
    if (hasJobs(work) && interrupted) {
      // Foreground shells and subagents end by themselves, the latter a moment after their parent.
      yield* api.wait(sessionId)
      const ending = Effect.forEach(work.children, ({ session }) => ignoreNotFound(api.wait(session.id)))
      yield* Effect.timeoutOption(ending, "200 millis")
      work = yield* findWork(api, sessionId)
    }
    if (hasJobs(work)) yield* withoutWaking(work.session, stopJobs(work))
  })

  return {
    interrupt: Effect.fnUntraced(function* (sessionId, { background }) {
      const interrupted = yield* interrupt(sessionId)
      if (!background) return
      // The stop runs in its own fiber, so that a caller that gives up does not leave the stop half done.
      const stopping = yield* stopBackgroundWork(sessionId, interrupted).pipe(
        Effect.timeoutOption("15 seconds"),
        inbox.lock(sessionId),
        Effect.forkIn(scope),
      )
      yield* Fiber.join(stopping)
    }),
    oneByOne: {
      shells: ({ id }) => Effect.map(findWork(api, id), (work) => shellsOf(work, [])),
      readShell: makeReadShell(api),
      stopShell: ({ directory }, shellId) => Effect.asVoid(ignoreNotFound(kill(directory, shellId))),
      stopSubagent: (_session, subagentId) => Effect.asVoid(interrupt(subagentId)),
    },
    activity: Effect.fnUntraced(function* (sessionId) {
      const work = yield* findWork(api, sessionId)
      const running = work.running || (yield* runningCommand(api, work.session)) !== undefined
      return { running, background: hasJobs(work), ...(firstUndone(work.session) !== undefined && { canRedo: true }) }
    }),
  }
})
