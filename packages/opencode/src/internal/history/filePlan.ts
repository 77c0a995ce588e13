/**
 * Which files a revert would rewrite, and which of them hold an edit that it would destroy. OpenCode restores every file
 * that changed while a removed step ran, whoever changed it and whatever has happened to it since.
 */
import { dirname, join, resolve } from "node:path"
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type Api, data } from "../transport/api.ts"
import type { Call } from "../transport/http.ts"
import * as Wire from "../transport/wire.ts"
import { hasVersion, isAsLeft, linkTargetOf, type Present, versionsOf } from "./fileVersions.ts"
import { openProject, type ProjectFiles } from "./projectFiles.ts"
import { type Step, stepsOf } from "./steps.ts"

/** What reverting some messages would do to files. Paths are absolute. */
export interface FilePlan {
  readonly session: Wire.SessionData
  readonly project: ProjectFiles
  readonly steps: ReadonlyArray<Step>
  /** The files that a revert would rewrite, each with the steps during which it changed. */
  readonly files: ReadonlyMap<string, ReadonlyArray<Step>>
}

/** One of a plan's files, with what happened to it in the turns and what is there now. */
export interface PlannedFile {
  readonly path: string
  readonly changers: ReadonlyArray<Step>
  /** The file's change in the cycle of each of `changers`, where the server gives one. */
  readonly changes: ReadonlyArray<Wire.FileChange | undefined>
  readonly present: Present
}

/** An undo that has restored files and is still staged: those files, and when it was done. */
export interface Restored {
  readonly files: ReadonlySet<string>
  readonly at: number
}

const Location = Schema.Struct({ project: Schema.Struct({ directory: Schema.String }) })
const Diff = data(Schema.Array(Wire.FileChange))

const byPath = (root: string, changes: ReadonlyArray<Wire.FileChange> = []): ReadonlyMap<string, Wire.FileChange> =>
  new Map(changes.map((change) => [join(root, change.file), change]))

/** The files that the staged revert has changed, by their absolute paths. */
export const revertedFiles = (root: string, session: Wire.SessionData): ReadonlyMap<string, Wire.FileChange> =>
  byPath(root, session.revert?.files)

/** Plans a revert of `messages`, which are oldest first. */
export const planFiles = Effect.fnUntraced(function* (
  api: Api,
  session: Wire.SessionData,
  messages: ReadonlyArray<Wire.Message>,
): Effect.fn.Return<FilePlan, Backend.BackendError> {
  const { directory } = session.location
  const root = (yield* api.json({ method: "GET", path: ["location"], directory }, Location)).project.directory
  const steps = stepsOf(messages, directory)
  const files = new Map<string, Array<Step>>()
  for (const step of steps) {
    for (const file of step.message.snapshot?.files ?? []) {
      const path = join(root, file)
      files.set(path, [...(files.get(path) ?? []), step])
    }
  }
  const restored = new Set([...files.keys(), ...revertedFiles(root, session).keys()])
  return { session, steps, files, project: yield* openProject(api, { root, directory }, restored) }
})

/** The server refuses some diffs, such as one across a move. The checks then do without it. */
const cycleDiffs = Effect.fnUntraced(function* (api: Api, { session, project: { root }, files }: FilePlan) {
  const promptIds = new Set([...files.values()].flat().flatMap(({ promptId }) => promptId ?? []))
  const diffOf = (from: string) =>
    api.ask("GET", session.id, ["diff"], Diff, { query: { from, context: 0 } }).pipe(
      Effect.map(({ data }) => [from, byPath(root, data)] as const),
      Effect.catchIf(
        ({ reason }) => reason !== "unavailable",
        () => Effect.succeed([from, byPath(root)] as const),
      ),
    )
  return new Map<string | undefined, ReadonlyMap<string, Wire.FileChange>>(
    yield* Effect.forEach(promptIds, diffOf, { concurrency: 4 }),
  )
})

/**
 * Looks at a file that `change` has left. The server follows links, so on another machine a link counts as unchanged if
 * reading it gives the same as reading its target.
 */
const lookAt = Effect.fnUntraced(function* (
  project: ProjectFiles,
  path: string,
  change: Wire.FileChange | undefined,
): Effect.fn.Return<Present, Backend.BackendError> {
  const present = yield* project.look(path)
  const target = project.isLocal ? undefined : change && linkTargetOf(change)
  const hash = change && versionsOf(change).new
  if (target === undefined || hash === undefined) return present
  const throughTarget = yield* project.look(resolve(dirname(path), target))
  const isSame = JSON.stringify(present) === JSON.stringify(throughTarget)
  return isSame ? { kind: "link", hash, hashWithLf: hash, modified: Infinity } : present
})

/** Reads each of the plan's files, and its changes in the turns. */
export const inspectFiles = Effect.fnUntraced(function* (
  api: Api,
  plan: FilePlan,
): Effect.fn.Return<ReadonlyArray<PlannedFile>, Backend.BackendError> {
  const diffs = yield* cycleDiffs(api, plan)
  const inspect = ([path, changers]: [string, ReadonlyArray<Step>]): Call<PlannedFile> => {
    const changes = changers.map(({ promptId }) => diffs.get(promptId)?.get(path))
    return Effect.map(lookAt(plan.project, path, changes.at(-1)), (present) => ({ path, changers, changes, present }))
  }
  return yield* Effect.forEach(plan.files, inspect, { concurrency: 8 })
})

/** Those of an undo's files that have been edited since it restored them. */
export const editedSinceUndo = ({ session, project }: FilePlan, restored: Restored): Call<ReadonlyArray<string>> => {
  const reverted = revertedFiles(project.root, session)
  const isEdited = (path: string): Call<boolean> => {
    const change = reverted.get(path)
    return Effect.map(
      lookAt(project, path, change),
      (present) => !isAsLeft(present, change && versionsOf(change).new, restored.at),
    )
  }
  return Effect.filter(restored.files, isEdited, { concurrency: 8 })
}

/**
 * Whether a file holds an edit which is not the agent's, or that cannot be ruled out: one made during a step, between two
 * steps, or after the last. `restored` is an earlier undo, which this revert extends.
 */
export const isEditedByOthers = (
  { steps }: FilePlan,
  { path, changers, changes, present }: PlannedFile,
  restored: Restored | undefined,
): boolean => {
  const versions = changes.map((change) => change && versionsOf(change))

  /** Whether no file at all changed between two steps, apart from what the steps between them did. */
  const nothingBetween = (from: Step, to: Step): boolean =>
    steps
      .slice(steps.indexOf(from), steps.indexOf(to) + 1)
      .every(
        (step, index, run) => index === 0 || step.message.snapshot?.start === run[index - 1]?.message.snapshot?.end,
      )

  const followsPrevious = (step: Step, index: number): boolean => {
    const previous = changers[index - 1]
    if (previous === undefined || (step.promptId !== undefined && step.promptId === previous.promptId)) return true
    const left = versions[index - 1]?.new
    return (left !== undefined && left === versions[index]?.old) || nothingBetween(previous, step)
  }

  // A file that is already as it would be restored has nothing to lose.
  if (hasVersion(present, versions[0]?.old)) return false
  if (changers.some(({ opaque, edited }) => !opaque && !edited.includes(path))) return true
  if (!changers.every(followsPrevious)) return true
  if (restored?.files.has(path)) return false
  return !isAsLeft(present, versions.at(-1)?.new, changers.at(-1)?.message.time.completed ?? 0)
}
