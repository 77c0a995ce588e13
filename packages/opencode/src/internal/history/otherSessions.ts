/** Finds the files that another session changed while a removed step ran. OpenCode records those as the step's own. */
import { realpath } from "node:fs/promises"
import { basename, sep } from "node:path"
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type { Api } from "../transport/api.ts"
import { ignoreNotFound } from "../transport/http.ts"
import type * as Wire from "../transport/wire.ts"
import type { FilePlan, PlannedFile } from "./filePlan.ts"
import { isContent } from "./fileVersions.ts"
import { isWithin, onDisk } from "./projectFiles.ts"
import { latestMessages, type Step, stepsOf } from "./steps.ts"

/** A step of another session, with that session's directory. */
interface OtherStep extends Step {
  readonly directory: string
}

/** The sessions that have changed since a time, or are running. The server lists the latest first. */
const sessionsSince = Effect.fnUntraced(function* (api: Api, time: number) {
  const active = yield* api.active
  const sessions: Array<Wire.SessionData> = []
  let cursor: string | undefined
  do {
    const page = yield* api.sessions({ limit: 100, cursor })
    const recent = page.data.filter((session) => session.time.updated >= time)
    sessions.push(...recent)
    cursor = recent.length === 100 ? (page.cursor.next ?? undefined) : undefined
  } while (cursor !== undefined)
  for (const id of active) {
    const session = sessions.some((each) => each.id === id) ? undefined : yield* ignoreNotFound(api.session(id))
    if (session) sessions.push(session)
  }
  return sessions
})

/** The steps of all sessions that were at work since the plan's first step, apart from its own subagents. */
const otherSteps = Effect.fnUntraced(function* (api: Api, { session, steps, project }: FilePlan) {
  const since = steps[0]?.from ?? Infinity
  const sessions = yield* sessionsSince(api, since)
  // In a fork, the subagents of the copied steps are children of the source.
  const own = new Set([session.id, ...steps.flatMap(({ subagents }) => subagents)])
  for (const id of own) for (const each of sessions) if (each.parentID === id) own.add(each.id)
  const identity = ({ message }: Step): string => JSON.stringify([message.time, message.snapshot])
  const copied = new Set(steps.map(identity))

  const read = Effect.fnUntraced(function* ({ id, location }: Wire.SessionData) {
    const messages = yield* ignoreNotFound(latestMessages(api, id, ({ time }) => time.created < since))
    const directory = project.isLocal
      ? yield* Effect.orElseSucceed(
          onDisk("find a directory", () => realpath(location.directory)),
          () => location.directory,
        )
      : location.directory
    // A fork and its source have the same steps under different ids.
    return stepsOf(messages ?? [], directory)
      .filter((step) => !copied.has(identity(step)))
      .map((step): OtherStep => ({ ...step, directory }))
  })
  const others = sessions.filter(({ id }) => !own.has(id))
  return (yield* Effect.forEach(others, read, { concurrency: 4 })).flat()
})

/** Whether a command names the file after a redirection, or after a program that writes its arguments. */
const plainlyWrites = (command: string, path: string): boolean =>
  Array.from(command.matchAll(/>\s*("[^"]*"|'[^']*'|[^\s;&|]+)|\b(?:touch|cp|mv|rm|ln|tee|chmod|sed -i)\b[^;&|\n]*/g))
    .flatMap(([written]) => written.match(/"[^"]*"|'[^']*'|[^\s>]+/g) ?? [])
    .some((word) => basename(word.replaceAll(/["']/g, "")) === basename(path))

const hasChanged = (other: OtherStep, { path, changers, present }: PlannedFile): boolean => {
  const isInReach = isWithin(other.directory, path)
  const earlier = changers.filter(({ to }) => other.from <= to)
  const overlaps = earlier.some(({ from }) => from <= other.to)
  const isNamed = other.commands.some(
    ({ text, inBackground }) =>
      (inBackground ? earlier.length > 0 : overlaps) &&
      (isInReach || text.includes(path) || text.includes(`..${sep}`)) &&
      plainlyWrites(text, path),
  )
  if (isNamed || (overlaps && other.edited.includes(path))) return true
  if (!overlaps || !other.opaque || !isInReach) return false

  // Both sessions ran something that may have written the file, so it is ours only if there is evidence for that.
  const recorded = other.message.snapshot?.files
  if (recorded !== undefined && !recorded.some((file) => path.endsWith(sep + file.replaceAll("/", sep)))) return false
  if (isContent(present) && (present.touched ?? Infinity) < other.from) return false
  return !changers.every(
    ({ edited, commands }) => edited.includes(path) || commands.some(({ text }) => plainlyWrites(text, path)),
  )
}

/** Those of the files that another session of the server has changed, or may have, during one of the plan's steps. */
export const changedByOtherSessions = Effect.fnUntraced(function* (
  api: Api,
  plan: FilePlan,
  files: ReadonlyArray<PlannedFile>,
): Effect.fn.Return<ReadonlyArray<PlannedFile>, Backend.BackendError> {
  if (files.length === 0) return []
  const others = yield* otherSteps(api, plan)
  return files.filter((file) => others.some((other) => hasChanged(other, file)))
})
