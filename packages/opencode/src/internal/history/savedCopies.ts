/**
 * The copies that are saved before files are restored. Each restore has a folder `<session id>/<time>-<random>` on this
 * machine, which only the user can enter. It holds `saved.json`, and under `files/` the copies by their paths in the repository.
 */
import * as fs from "node:fs/promises"
import { dirname, join, relative } from "node:path"
import type { Backend } from "@acp-lifetime/core"
import { stateDirectory } from "@acp-lifetime/shared/paths"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Api } from "../transport/api.ts"
import { type Call, ignoreNotFound } from "../transport/http.ts"
import { isContent, type Present } from "./fileVersions.ts"
import { foldersAbove, onDisk, type ProjectFiles, statusOf } from "./projectFiles.ts"

/** How long copies are kept after their restore can no longer be taken back. */
export const daysKept = 14

/** A session that this server does not know may be another server's, with an undo that is not final yet. */
const daysKeptIfUnknown = 365

/** The directory that holds the copies of all sessions. */
const baseDirectory = (): string => join(stateDirectory(), "undo")

const Manifest = Schema.Struct({
  version: Schema.Literal(1),
  root: Schema.String,
  /** The message at which the restore staged the session's revert. It is unset if the restore cleared the revert. */
  before: Schema.optional(Schema.String),
  /** What was saved, by its absolute path, with the permissions that a file had. */
  saved: Schema.Array(Schema.Struct({ path: Schema.String, mode: Schema.optional(Schema.Int) })),
  /** The paths that stay as they are in this restore, and in later ones of the same revert. */
  kept: Schema.Array(Schema.String),
  /** False until the restore is over and the kept files are back in place. */
  finished: Schema.Boolean,
  /** The time at which the session was first seen without a staged revert. */
  finalAt: Schema.optional(Schema.Finite),
})
type Manifest = typeof Manifest.Type

const decodeManifest = Schema.decodeUnknownEffect(Schema.fromJsonString(Manifest))

/** The copies of one restore. */
export interface Copies extends Manifest {
  readonly folder: string
}

/** The folder that holds the copied files themselves. */
export const filesIn = (folder: string): string => join(folder, "files")

const copyOf = ({ folder, root }: Pick<Copies, "folder" | "root">, path: string): string =>
  join(filesIn(folder), relative(root, path))

const exactly = { recursive: true, verbatimSymlinks: true, preserveTimestamps: true }

/** Writes `saved.json` in one step. */
export const writeManifest = ({ folder, ...manifest }: Copies): Call =>
  onDisk(`write to ${folder}`, async () => {
    await fs.writeFile(join(folder, "saved.tmp"), JSON.stringify(manifest), { mode: 0o600, flush: true })
    await fs.rename(join(folder, "saved.tmp"), join(folder, "saved.json"))
  })

const namesIn = (directory: string): Effect.Effect<ReadonlyArray<string>> =>
  Effect.orElseSucceed(
    onDisk(`list ${directory}`, () => fs.readdir(directory)),
    () => [],
  )

/** A session's copies, oldest first. A folder whose manifest cannot be read is left out, and so is never deleted. */
export const copiesOf = Effect.fnUntraced(function* (sessionId: string): Effect.fn.Return<ReadonlyArray<Copies>> {
  const base = baseDirectory()
  const read = (name: string): Effect.Effect<ReadonlyArray<Copies>> => {
    const folder = join(base, sessionId, name)
    return onDisk(`read ${folder}`, () => fs.readFile(join(folder, "saved.json"), "utf8")).pipe(
      Effect.flatMap(decodeManifest),
      Effect.match({ onSuccess: (manifest) => [{ ...manifest, folder }], onFailure: () => [] }),
    )
  }
  return (yield* Effect.forEach((yield* namesIn(join(base, sessionId))).toSorted(), read)).flat()
})

/** Saves what is at each of these paths. If anything cannot be saved, it fails and leaves no folder. */
export const saveCopies = Effect.fnUntraced(function* (
  { sessionId, before, kept }: { readonly sessionId: string } & Pick<Manifest, "before" | "kept">,
  project: ProjectFiles,
  files: ReadonlyMap<string, Present>,
): Effect.fn.Return<Copies, Backend.BackendError> {
  const base = baseDirectory()
  const time = new Date(yield* Clock.currentTimeMillis).toISOString().replaceAll(":", "-")
  const folder = yield* onDisk(`save copies of the files in ${base}`, async () => {
    await fs.mkdir(join(base, sessionId), { recursive: true, mode: 0o700 })
    return fs.mkdtemp(join(base, sessionId, `${time}-`))
  })
  const place = { folder, root: project.root }

  const save = Effect.fnUntraced(function* ([path, present]: [string, Present]) {
    const bytes = project.isLocal || !isContent(present) ? undefined : yield* project.download(path)
    if (project.isLocal ? present.kind === "absent" : bytes === undefined) return []
    const copy = copyOf(place, path)
    const mode = present.kind === "file" ? present.mode : undefined
    yield* onDisk(`save a copy of ${path}`, async () => {
      await fs.mkdir(dirname(copy), { recursive: true, mode: 0o700 })
      await (bytes ? fs.writeFile(copy, bytes, { mode: 0o600 }) : fs.cp(path, copy, exactly))
      if (mode !== undefined) await fs.chmod(copy, (mode & 0o100) | 0o600)
    })
    return [{ path, mode }]
  })

  return yield* Effect.forEach(files, save, { concurrency: 8 }).pipe(
    Effect.map((saved): Copies => ({ version: 1, ...place, before, saved: saved.flat(), kept, finished: false })),
    Effect.tap(writeManifest),
    Effect.onError(() => Effect.ignore(removeFolder(folder))),
  )
})

const removeFolder = (folder: string): Call =>
  onDisk(`remove ${folder}`, () => fs.rm(folder, { recursive: true, force: true }))

/** Makes these paths on this machine's disk as they were when the copies were saved. One that was absent is removed. */
export const putBack = (copies: Copies, paths: ReadonlyArray<string>): Call => {
  const saved = new Map(copies.saved.map((entry) => [entry.path, entry]))
  const putBackOne = (path: string): Call =>
    onDisk(`put back ${path} from its copy in ${filesIn(copies.folder)}`, async () => {
      const entry = saved.get(path)
      // If a link has taken the place of a folder above the path, the path now leads to a file of which there is no copy.
      for (const folder of foldersAbove(copies.root, path)) {
        if (!(await statusOf(folder))?.isSymbolicLink()) continue
        if (entry) throw new Error(`${folder} is now a link`)
        return
      }
      if (await statusOf(path)) await fs.rm(path, { recursive: true })
      if (entry) await fs.cp(copyOf(copies, path), path, exactly)
      if (entry?.mode !== undefined) await fs.chmod(path, entry.mode)
    })
  // In this order a folder comes before what is in it. One failure does not keep the other files from being put back.
  return Effect.forEach(paths.toSorted(), (path) => Effect.exit(putBackOne(path))).pipe(
    Effect.flatMap((exits) => Effect.all(exits, { discard: true })),
  )
}

/** Notes which restores have become final, and deletes the copies whose time is up. */
export const deleteExpired = Effect.fnUntraced(function* (api: Api): Effect.fn.Return<void, Backend.BackendError> {
  const base = baseDirectory()
  const now = yield* Clock.currentTimeMillis
  for (const sessionId of yield* namesIn(base)) {
    const all = yield* copiesOf(sessionId)
    if (all.length === 0) continue
    const session = yield* ignoreNotFound(api.session(sessionId))
    if (session?.revert !== undefined) continue
    const keptFor = Duration.toMillis(Duration.days(session ? daysKept : daysKeptIfUnknown))
    for (const copies of all) {
      if (copies.finalAt === undefined) yield* writeManifest({ ...copies, finalAt: now })
      else if (now - copies.finalAt > keptFor) yield* removeFolder(copies.folder)
    }
    // This fails, and removes nothing, unless the session's folder is empty.
    yield* Effect.ignore(onDisk("remove a folder", () => fs.rmdir(join(base, sessionId))))
  }
})
