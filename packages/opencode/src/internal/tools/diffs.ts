/**
 * Whole-file diffs. OpenCode reports hunks, so the rest of the text is read from the file. A file that is too large,
 * cannot be read or has changed since is shown by its hunks alone.
 */
import { readFile, stat } from "node:fs/promises"
import { isAbsolute, relative, resolve, sep } from "node:path"
import { type Backend, type SessionEvent } from "@acp-lifetime/core"
import { metadataKey } from "@acp-lifetime/rpc"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Api } from "../transport/api.ts"
import * as Patch from "./patch.ts"
import * as Wire from "../transport/wire.ts"

const largestFile = 1024 * 1024
/** For one event or snapshot. */
const mostFiles = 32
const mostText = 8 * largestFile

const isChange = Schema.is(Wire.FileChange)
const isDiffs = Schema.is(
  Schema.Array(Schema.Struct({ path: Schema.String, oldText: Schema.NullOr(Schema.String), newText: Schema.String })),
)

/** The changes to files that a tool call or a permission request lists in its metadata. */
export const changesOf = (metadata: Wire.Fields | undefined): ReadonlyArray<Wire.FileChange> =>
  Array.isArray(metadata?.files) ? metadata.files.filter(isChange) : []

/** The hunks of an added or deleted file hold all of it. */
const isPartial = ({ status }: Wire.FileChange): boolean => status !== "added" && status !== "deleted"

/** The two sides differ for a file that moves. */
const pathOf = (directory: string, { file, patch }: Wire.FileChange, side: Patch.Side): string =>
  resolve(directory, (side === "old" ? Patch.source(patch) : undefined) ?? file)

const diffOf = (directory: string, change: Wire.FileChange, side: Patch.Side, file?: string): Backend.FileDiff => {
  const path = pathOf(directory, change, "new")
  const hunks = Patch.parse(change.patch)
  const other = file === undefined || !isPartial(change) ? undefined : Patch.apply(hunks, file, side)
  if (file !== undefined && other !== undefined) {
    return side === "old" ? { path, oldText: file, newText: other } : { path, oldText: other, newText: file }
  }
  const oldText = change.status === "added" ? null : Patch.excerpt(hunks, "old")
  return { path, oldText, newText: Patch.excerpt(hunks, "new") }
}

const readLocal = (path: string): Effect.Effect<Uint8Array | undefined, Error> =>
  Effect.tryPromise(async (signal) => {
    const info = await stat(path)
    return info.isFile() && info.size <= largestFile ? readFile(path, { signal }) : undefined
  })

const readBytes = (api: Api, directory: string, file: string): Effect.Effect<Uint8Array | undefined, Error> => {
  const inside = relative(directory, file)
  const segments = inside.split(sep)
  // The server serves only what is under the directory. A local file that is not the server's will not fit the hunks.
  if (isAbsolute(inside) || segments[0] === "..") return readLocal(file)
  const headers = { range: `bytes=0-${largestFile}` }
  return api.open({ method: "GET", path: ["fs", "read", ...segments], directory, headers }).pipe(
    Effect.flatMap((response) => response.arrayBuffer),
    Effect.map((bytes) => (bytes.byteLength > largestFile ? undefined : new Uint8Array(bytes))),
  )
}

/** The texts of these files, by absolute path. */
const readAll = (
  api: Api,
  directory: string,
  files: ReadonlyArray<string>,
): Effect.Effect<Map<string, string | undefined>> =>
  Effect.forEach(
    [...new Set(files)].slice(0, mostFiles),
    (file) =>
      readBytes(api, directory, file).pipe(
        // Live events wait for this.
        Effect.timeout("2 seconds"),
        Effect.orElseSucceed(() => undefined),
        Effect.map((bytes) => [file, bytes && new TextDecoder().decode(bytes)] as const),
      ),
    { concurrency: 8 },
  ).pipe(Effect.map((entries) => new Map(entries)))

/** The diffs of changes that have not been made yet. */
export const proposed = (
  api: Api,
  directory: string,
  metadata: Wire.Fields | undefined,
): Effect.Effect<ReadonlyArray<Backend.FileDiff>> => {
  const changes = changesOf(metadata)
  const sources = changes.filter(isPartial).map((change) => pathOf(directory, change, "old"))
  return Effect.map(readAll(api, directory, sources), (files) =>
    changes.map((change) => diffOf(directory, change, "old", files.get(pathOf(directory, change, "old")))),
  )
}

/**
 * Puts whole-file diffs into the metadata of finished calls. `directory` is where the session is now, so the calls before
 * its last move keep their hunks alone.
 */
export const withDiffs = (
  api: Api,
  directory: string,
  events: ReadonlyArray<SessionEvent.SessionEvent>,
): Effect.Effect<ReadonlyArray<SessionEvent.SessionEvent>> => {
  const hasEdits = events.some((event) => event._tag === "ToolEnded" && changesOf(event.metadata).length > 0)
  if (!hasEdits) return Effect.succeed(events)
  const moved = events.findLastIndex(({ _tag }) => _tag === "SessionMoved") + 1
  return Effect.map(completeDiffs(api, directory, events.slice(moved)), (rest) => [...events.slice(0, moved), ...rest])
}

/** Starts from the files as they are now, and undoes the changes one by one from the latest. */
const completeDiffs = Effect.fnUntraced(function* (
  api: Api,
  directory: string,
  events: ReadonlyArray<SessionEvent.SessionEvent>,
): Effect.fn.Return<ReadonlyArray<SessionEvent.SessionEvent>> {
  const latestFirst = events.toReversed()
  const changes = latestFirst.flatMap((event) => (event._tag === "ToolEnded" ? changesOf(event.metadata) : []))
  const targets = changes.filter(isPartial).map((change) => pathOf(directory, change, "new"))
  if (targets.length === 0) return events
  const files = yield* readAll(api, directory, targets)
  let budget = mostText
  return latestFirst
    .map((event) => {
      if (event._tag !== "ToolEnded" || !changesOf(event.metadata).some(isPartial)) return event
      const diffs = changesOf(event.metadata).map((change) => {
        const file = budget > 0 ? files.get(pathOf(directory, change, "new")) : undefined
        const diff = diffOf(directory, change, "new", file)
        files.set(pathOf(directory, change, "old"), diff.newText === file ? (diff.oldText ?? undefined) : undefined)
        budget -= 2 * (file?.length ?? 0)
        return diff
      })
      return { ...event, metadata: { ...event.metadata, [metadataKey]: diffs } }
    })
    .toReversed()
})

/** The diffs of a finished call. */
export const made = (directory: string, metadata: Wire.Fields | undefined): ReadonlyArray<Backend.FileDiff> => {
  const whole = metadata?.[metadataKey]
  return whole !== undefined && isDiffs(whole)
    ? whole
    : changesOf(metadata).map((change) => diffOf(directory, change, "new"))
}
