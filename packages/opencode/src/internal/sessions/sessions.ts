/** Creating, deleting and listing sessions. */
import type { Backend } from "@acp-lifetime/core"
import { allowKey, levelRule } from "@acp-lifetime/rpc"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import { type Api, OneSession } from "../transport/api.ts"
import { sessionInfo } from "../events/convert.ts"
import type { Tracker } from "../events/tracker.ts"
import { type Call, ignoreNotFound, refuse } from "../transport/http.ts"
import { checkCompanion } from "./levels.ts"
import type * as Wire from "../transport/wire.ts"

const pageSize = 100

/** OpenCode 2.1 takes a trailing slash to name another directory. */
export const withoutSlash = (directory: string): string => directory.replace(/(?<=[^/\\:])[/\\]+$/, "")

/** The server would accept any path, and fail only at the first prompt. */
export const checkDirectory = (api: Api, directory: string): Call =>
  Effect.mapError(api.send({ method: "GET", path: ["location"], directory }), (error) => {
    if (error.reason === "not-found") return refuse("invalid", `The directory ${directory} does not exist.`)
    if (error.reason !== "failed") return error
    return refuse("failed", `OpenCode cannot open ${directory} as a directory. ${error.message}`)
  })

const listed = (session: Wire.SessionData): Backend.SessionInfo => ({
  ...sessionInfo(session),
  title: session.title ?? `New session - ${DateTime.formatIso(DateTime.makeUnsafe(session.time.created))}`,
})

/** Builds the port's `create`, `remove` and `list`. */
export const makeSessions = (
  api: Api,
  { newSessions }: Tracker,
): Pick<Backend.Backend["Service"], "create" | "remove"> & Backend.BackendSessions["Service"] => ({
  create: Effect.fnUntraced(function* ({ title, allow, ...options }) {
    const directory = withoutSlash(options.directory)
    yield* checkDirectory(api, directory)
    if (allow !== undefined) yield* checkCompanion(api, directory, allow)
    const level = allow && { metadata: { [allowKey]: allow }, permissions: [levelRule(allow)] }
    const created = yield* api.json(
      { method: "POST", path: ["session"], body: { location: { directory }, title, ...level } },
      OneSession,
    )
    newSessions.answered(created.data.id)
    return sessionInfo(created.data)
  }),

  remove: (sessionId) => ignoreNotFound(api.act("DELETE", sessionId, [])),

  list: Effect.fnUntraced(function* ({ directory, cursor }) {
    // A cursor carries the filter of the first page.
    const filter = cursor === undefined ? { directory: directory && withoutSlash(directory) } : { cursor }
    const page = yield* api.sessions({ ...filter, limit: pageSize })
    const next = page.data.length < pageSize ? undefined : (page.cursor.next ?? undefined)
    const more = next !== undefined && (yield* api.sessions({ cursor: next, limit: 1 })).data.length > 0
    return { sessions: page.data.map(listed), cursor: more ? next : undefined }
  }),
})
