/** The list of sessions: those that the engine has stored, and those that only the agent has. */
import type { CycleEngine } from "@acp-lifetime/model"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { realDirectory } from "@acp-lifetime/acp/Frames"
import type { CallError } from "../process/connection.ts"
import { type Fields, fieldsOf, listOf, stringAt } from "@acp-lifetime/shared/json"
import type { Registry } from "./registry.ts"
import { Note } from "./note.ts"
import type { Launcher } from "../process/launcher.ts"

const isNote = Schema.is(Note)

/** When a listed session was last changed, in milliseconds since the epoch. */
export const timeOf = (listed: Fields): number => Date.parse(stringAt(listed, "updatedAt") ?? "") || 0

/** Answers a `session/list`. The pages are the agent's, and the first also has all the stored sessions. */
export const listSessions = Effect.fnUntraced(function* (
  { engine, launcher, registry }: { engine: CycleEngine.Engine; launcher: Launcher; registry: Registry },
  params: Fields,
): Effect.fn.Return<Fields, CallError> {
  const agent = yield* launcher.agent
  const page = fieldsOf(agent.can("sessionCapabilities", "list") ? yield* agent.request("session/list", params) : {})
  const listed = listOf(page.sessions)
  const stored = (yield* engine.all)
    .flatMap(({ info, note }) => (isNote(note) && note.agent === registry.nameOf(agent) ? [{ info, note }] : []))
    .toSorted((a, b) => (b.info.updatedAt ?? 0) - (a.info.updatedAt ?? 0))
  const known = new Set<unknown>(stored.flatMap(({ info, note }) => [info.id, note.agentSessionId, ...note.formerIds]))
  const cwd = stringAt(params, "cwd")
  const wanted = cwd && realDirectory(cwd)
  const own = (params.cursor ? [] : stored)
    .filter(({ info }) => !wanted || realDirectory(info.directory) === wanted)
    .map(({ info, note }) => ({
      ...(info.title && { title: info.title }),
      ...listed.find(({ sessionId }) => sessionId === note.agentSessionId),
      ...(note.hasOwnTitle && { title: info.title }),
      sessionId: info.id,
      cwd: cwd ?? info.directory,
      updatedAt: DateTime.formatIso(DateTime.makeUnsafe(info.updatedAt ?? 0)),
    }))
  const others = listed.filter(({ sessionId }) => !known.has(sessionId))
  return { ...page, sessions: [...own, ...others].toSorted((a, b) => timeOf(b) - timeOf(a)) }
})
