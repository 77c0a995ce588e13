/** `session/list`. A backend matches a directory by its spelling, so all sessions are read and then filtered here. */
import type { Backend } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { AgentError } from "./errors.ts"
import type { PortServices } from "./services.ts"
import { directoryOf, realDirectory } from "./workspace.ts"

/** The backend's pages are read until this many sessions are found. */
const enough = 50

/**
 * A cursor for one directory holds both the directory and the backend's cursor, so a request for the next page needs no
 * `cwd`.
 */
const FilteredCursor = Schema.fromJsonString(Schema.Tuple([Schema.String, Schema.String]))

const toSessionInfo = (session: Backend.SessionInfo): Acp.SessionInfo => ({
  sessionId: session.id,
  cwd: session.directory,
  ...(session.title && { title: session.title }),
  ...(session.updatedAt !== undefined && { updatedAt: DateTime.formatIso(DateTime.makeUnsafe(session.updatedAt)) }),
  ...(session.additionalDirectories?.length && { additionalDirectories: [...session.additionalDirectories] }),
})

/**
 * Lists one page of sessions. Subagents' sessions are left out for a client that supports subagents. Each `cwd` is
 * spelled as in the request.
 */
export const list = Effect.fnUntraced(function* (
  readPage: Backend.BackendSessions["Service"]["list"],
  request: Acp.ListSessionsRequest,
  capabilities: Acp.ClientCapabilities,
): Effect.fn.Return<Acp.ListSessionsResponse, AgentError> {
  const filtered = Option.getOrUndefined(Schema.decodeUnknownOption(FilteredCursor)(request.cursor))
  const cwd = filtered?.[0] ?? request.cwd
  const directory = cwd ? yield* directoryOf(cwd) : undefined
  const wanted = directory && realDirectory(directory)
  const matches = new Map<string, boolean>()
  const isWanted = (spelling: string): boolean => {
    if (!matches.has(spelling)) matches.set(spelling, wanted === undefined || realDirectory(spelling) === wanted)
    return matches.get(spelling) === true
  }

  const sessions: Array<Acp.SessionInfo> = []
  let cursor = filtered?.[1] ?? request.cursor ?? undefined
  do {
    const page = yield* readPage({ cursor })
    for (const session of page.sessions) {
      if (!isWanted(session.directory) || (capabilities.subagents && session.parentId !== undefined)) continue
      sessions.push(toSessionInfo({ ...session, directory: directory ?? session.directory }))
    }
    cursor = page.cursor
  } while (cursor && sessions.length < enough)
  return {
    sessions,
    ...(cursor && { nextCursor: directory === undefined ? cursor : JSON.stringify([directory, cursor]) }),
  }
})

/** Leaves out the children of `Turns.delegate`, which a backend takes for threads. A session whose record is unreadable stays. */
export const withoutChildren = (
  { parentOf }: PortServices,
  page: Acp.ListSessionsResponse,
): Effect.Effect<Acp.ListSessionsResponse> => {
  const isThread = ({ sessionId }: Acp.SessionInfo): Effect.Effect<boolean> =>
    Effect.match(parentOf(sessionId), { onSuccess: (parentId) => parentId === undefined, onFailure: () => true })
  return Effect.map(Effect.filter(page.sessions, isThread, { concurrency: 8 }), (sessions) => ({ ...page, sessions }))
}
