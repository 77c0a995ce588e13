/** The inbox's entries in memory, and the file that remembers them. */
import { closeSync, constants, openSync, writeFileSync } from "node:fs"
import { mkdir, rename, writeFile } from "node:fs/promises"
import { dirname } from "node:path"
import { messageOf } from "@acp-lifetime/shared/messageOf"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as PubSub from "effect/PubSub"
import type * as Scope from "effect/Scope"
import type { Entry } from "../../InboxEntry.ts"
import { header, isFinished, type Line, listed, read, type Remembered } from "../../InboxFile.ts"

export interface Rows {
  readonly get: (sessionId: string) => Remembered | undefined
  /** Replaces a session's row. With `undefined`, it removes the row. */
  readonly set: (sessionId: string, row: Remembered | undefined) => void
  /** The entries in the inbox's order. */
  readonly list: () => ReadonlyArray<Entry>
  /** Removes the finished work that is no longer listed. */
  readonly prune: () => void
  /** Holds one signal for a subscriber that has not looked since the last change. */
  readonly changed: PubSub.PubSub<void>
  /** The sessions that had work, and were not paused, when the earlier host ended. */
  readonly interrupted: ReadonlyArray<string>
}

/** The file is written anew once it has this many lines more than twice its sessions, so a change costs a constant on average. */
const spareLines = 200

/**
 * Appends without creating, so that a file which has been removed is written anew, with its header. It is synchronous,
 * because three trips through the thread pool would cost several times as much as the write.
 */
function tryToAppend(path: string, text: string): boolean {
  try {
    const file = openSync(path, constants.O_WRONLY | constants.O_APPEND)
    try {
      writeFileSync(file, text)
    } finally {
      closeSync(file)
    }
    return true
  } catch {
    return false
  }
}

const textOf = (lines: ReadonlyArray<Line>): string => lines.map((line) => `${JSON.stringify(line)}\n`).join("")

/**
 * Keeps the file up to date until the scope closes, and gives the function that notes a change. No write is flushed, and
 * nobody waits for one.
 */
const keepFile = Effect.fnUntraced(function* (path: string, rows: ReadonlyMap<string, Remembered>) {
  const unwritten = new Set<string>()
  const isDue = yield* Latch.make(true)
  /** It is undefined while the file's end is not known to be whole: at the start, and after a failed write. */
  let lineCount: number | undefined
  let hasFailed = false
  let directoryIsMade: Promise<unknown> | undefined

  const write = async (): Promise<void> => {
    const changes = [...unwritten].map((sessionId): Line => rows.get(sessionId) ?? { removed: sessionId })
    const before = lineCount
    unwritten.clear()
    lineCount = undefined
    const mayAppend = before !== undefined && before < 2 * rows.size + spareLines
    if (mayAppend && tryToAppend(path, textOf(changes))) return void (lineCount = before + changes.length)
    const whole = [...rows.values()]
    // The directory is made only once, so that a host whose state has been deleted does not bring part of it back.
    await (directoryIsMade ??= mkdir(dirname(path), { recursive: true, mode: 0o700 }).catch(() => {}))
    await writeFile(`${path}.draft`, `${header}\n${textOf(whole)}`, { mode: 0o600 })
    await rename(`${path}.draft`, path)
    lineCount = whole.length
  }

  const writeOrLog = Effect.tryPromise({ try: write, catch: messageOf }).pipe(
    Effect.matchEffect({
      onSuccess: () => Effect.sync(() => void (hasFailed = false)),
      onFailure: (message) => {
        if (hasFailed) return Effect.void
        hasFailed = true
        return Effect.logWarning(`Could not write the inbox to ${path}. ${message}`)
      },
    }),
    Effect.uninterruptible,
  )
  yield* Effect.addFinalizer(() => (unwritten.size > 0 || hasFailed ? writeOrLog : Effect.void))
  yield* isDue.await.pipe(Effect.andThen(isDue.close), Effect.andThen(writeOrLog), Effect.forever, Effect.forkScoped)
  return (sessionId: string): void => {
    unwritten.add(sessionId)
    isDue.openUnsafe()
  }
})

/** Starts from what an earlier host has left in the file, if there is one. */
export const makeRows = Effect.fnUntraced(function* (
  file: string | undefined,
): Effect.fn.Return<Rows, never, Scope.Scope> {
  const clock = yield* Clock.clockWith(Effect.succeed)
  const rows = new Map<string, Remembered>()
  const changed = yield* PubSub.sliding<void>(1)
  const contents = file === undefined ? undefined : yield* Effect.promise(() => read(file))
  if (contents?.problem) yield* Effect.logWarning(`${contents.problem} Finished work may be missing from the inbox.`)
  for (const { entry, withoutHost = entry, turnId } of contents?.sessions ?? []) {
    rows.set(entry.sessionId, { entry: withoutHost, turnId })
  }
  const interrupted = (contents?.sessions ?? []).flatMap(({ entry: { sessionId, state } }) =>
    state === "idle" || state === "paused" ? [] : sessionId,
  )
  const noteChange = file === undefined ? undefined : yield* keepFile(file, rows)
  const signal = Effect.runForkWith(yield* Effect.context())

  const list: Rows["list"] = () =>
    listed(
      Array.from(rows.values(), ({ entry }) => entry),
      clock.currentTimeMillisUnsafe(),
    )

  const set: Rows["set"] = (sessionId, row) => {
    if (JSON.stringify(row) === JSON.stringify(rows.get(sessionId))) return
    if (row) rows.set(sessionId, row)
    else rows.delete(sessionId)
    noteChange?.(sessionId)
    signal(PubSub.publish(changed, undefined))
  }

  const prune: Rows["prune"] = () => {
    const finished = Array.from(rows.values(), ({ entry }) => entry).filter(isFinished)
    const kept = new Set(listed(finished, clock.currentTimeMillisUnsafe()))
    for (const entry of finished) if (!kept.has(entry)) set(entry.sessionId, undefined)
  }

  return { get: (sessionId) => rows.get(sessionId), set, list, prune, changed, interrupted }
})
