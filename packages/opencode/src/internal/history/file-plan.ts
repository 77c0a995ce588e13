/**
 * Which files a revert would rewrite, and which of them hold an edit that it would destroy. OpenCode restores every file
 * that changed while a removed step ran, whoever changed it and whatever has happened to it since.
 */
import { join } from "node:path"
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { editedBy } from "../tools/tools.ts"
import { type Api, data } from "../transport/api.ts"
import type { Call } from "../transport/http.ts"
import * as Wire from "../transport/wire.ts"
import { hasVersion, isAsLeft, readPresent, versionsOf } from "./file-versions.ts"

/** One model call among the removed messages. Paths are absolute. */
interface Step {
  readonly message: Wire.Assistant
  /** The user message by which the server can be asked for the diff of the step's cycle, if the cycle has one. */
  readonly promptId: string | undefined
  /** The files that changed while it ran. */
  readonly changed: ReadonlyArray<string>
  /** The files that its tools edited. It may have changed others if it is `opaque`, as one that ran a shell is. */
  readonly edited: ReadonlyArray<string>
  readonly opaque: boolean
}

/** What reverting some messages would do to files. */
export interface FilePlan {
  readonly session: Wire.Session
  /** The root of the repository, to which the server's paths are relative. */
  readonly root: string
  readonly steps: ReadonlyArray<Step>
  /** The files that a revert would rewrite. */
  readonly files: ReadonlyArray<string>
  /** Files that tools edited, and that the server has no copy of. */
  readonly withoutCopy: ReadonlyArray<string>
  /** False if there are steps, and the server copied the files for none. */
  readonly hasCopies: boolean
}

/** An undo that has restored files and is still staged: those files, and when it was done. */
export interface Restored {
  readonly files: ReadonlyArray<string>
  readonly at: number
}

const Location = Schema.Struct({ project: Schema.Struct({ directory: Schema.String }) })
const Diff = data(Schema.Array(Wire.FileChange))
const isPart = Schema.is(Wire.Part)

/** These change no file, or name each one that they change. */
const transparentTools = new Set([
  "read",
  "write",
  "edit",
  "patch",
  "glob",
  "grep",
  "webfetch",
  "websearch",
  "question",
  "skill",
])

const stepsOf = (messages: ReadonlyArray<Wire.Message>, root: string, directory: string): ReadonlyArray<Step> => {
  let promptId: string | undefined
  return messages.flatMap((message) => {
    if (message.type === "idle") promptId = undefined
    else if (message.type === "user") promptId ??= message.id
    if (message.type !== "assistant") return []
    const calls = message.content.filter(isPart).filter((part) => part.type === "tool")
    return {
      message,
      promptId,
      changed: (message.snapshot?.files ?? []).map((file) => join(root, file)),
      edited: calls.flatMap(({ name, state: { status, input } }) =>
        status === "completed" && typeof input !== "string" ? editedBy({ name, input, directory }) : [],
      ),
      // A call that was stopped may have got half way.
      opaque: calls.some(({ name, state }) => !transparentTools.has(name) || state.error?.type === "aborted"),
    }
  })
}

/** Plans a revert of `messages`, which are oldest first. */
export const planFiles = Effect.fnUntraced(function* (
  api: Api,
  session: Wire.Session,
  messages: ReadonlyArray<Wire.Message>,
): Effect.fn.Return<FilePlan, Backend.BackendError> {
  const { directory } = session.location
  const root = (yield* api.json({ method: "GET", path: ["location"], directory }, Location)).project.directory
  const steps = stepsOf(messages, root, directory)
  const files = new Set(steps.flatMap(({ changed }) => changed))
  return {
    session,
    root,
    steps,
    files: [...files],
    withoutCopy: [...new Set(steps.flatMap(({ edited }) => edited))].filter((path) => !files.has(path)),
    hasCopies: steps.length === 0 || steps.some(({ message }) => message.snapshot?.start !== undefined),
  }
})

const byPath = (root: string, changes: ReadonlyArray<Wire.FileChange> = []): ReadonlyMap<string, Wire.FileChange> =>
  new Map(changes.map((change) => [join(root, change.file), change]))

/** The files that the staged revert has changed, by their absolute paths. */
export const revertedFiles = (root: string, session: Wire.Session): ReadonlyMap<string, Wire.FileChange> =>
  byPath(root, session.revert?.files)

/** Those of an undo's files that have been edited since it restored them. */
export const editedSinceUndo = (
  api: Api,
  { session, root }: FilePlan,
  restored: Restored,
): Call<ReadonlyArray<string>> => {
  const reverted = revertedFiles(root, session)
  const isEdited = (path: string): Call<boolean> => {
    const change = reverted.get(path)
    return Effect.map(
      readPresent(api, session.location.directory, path),
      (present) => !isAsLeft(present, change && versionsOf(change).new, restored.at),
    )
  }
  return Effect.filter(restored.files, isEdited, { concurrency: 8 })
}

/** The server refuses some diffs, such as one across a move. The check then does without it. */
const cycleDiffs = Effect.fnUntraced(function* (api: Api, { session, root, steps }: FilePlan) {
  const promptIds = new Set(steps.flatMap(({ promptId, changed }) => (changed.length > 0 && promptId) || []))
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
 * The plan's files that hold an edit which is not the agent's, or of which that cannot be ruled out: one made during a
 * step, between two steps, or after the last. `restored` is an earlier undo, which this revert extends.
 */
export const editedByOthers = Effect.fnUntraced(function* (
  api: Api,
  plan: FilePlan,
  restored: Restored | undefined,
): Effect.fn.Return<ReadonlyArray<string>, Backend.BackendError> {
  const { session, steps } = plan
  const diffs = yield* cycleDiffs(api, plan)
  const sinceUndo = restored ? yield* editedSinceUndo(api, plan, restored) : []

  /** Whether no file at all changed between two steps, apart from what the steps between them did. */
  const nothingBetween = (from: Step, to: Step): boolean =>
    steps
      .slice(steps.indexOf(from), steps.indexOf(to) + 1)
      .every(
        (step, index, run) => index === 0 || step.message.snapshot?.start === run[index - 1]?.message.snapshot?.end,
      )

  const isEdited = Effect.fnUntraced(function* (path: string) {
    if (sinceUndo.includes(path)) return true
    const versionsIn = (step: Step | undefined) => {
      const change = diffs.get(step?.promptId)?.get(path)
      return change && versionsOf(change)
    }
    const follows = (previous: Step, step: Step): boolean => {
      if (step.promptId !== undefined && step.promptId === previous.promptId) return true
      const left = versionsIn(previous)?.new
      return (left !== undefined && left === versionsIn(step)?.old) || nothingBetween(previous, step)
    }
    const changers = steps.filter(({ changed }) => changed.includes(path))
    const present = yield* readPresent(api, session.location.directory, path)
    // A file that is already as it would be restored has nothing to lose.
    if (hasVersion(present, versionsIn(changers[0])?.old)) return false
    if (changers.some(({ opaque, edited }) => !opaque && !edited.includes(path))) return true
    if (changers.some((step, index) => index > 0 && !follows(changers[index - 1] ?? step, step))) return true
    if (restored?.files.includes(path)) return false
    const last = changers.at(-1)
    return !isAsLeft(present, versionsIn(last)?.new, last?.message.time.completed ?? 0)
  })
  return yield* Effect.filter(plan.files, isEdited, { concurrency: 8 })
})
