/** Reads a project's files: from the disk if the server shares it with this process, and otherwise through the server. */
import type { Stats } from "node:fs"
import * as fs from "node:fs/promises"
import { hostname } from "node:os"
import { dirname, isAbsolute, join, relative, sep } from "node:path"
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type Api, data } from "../transport/api.ts"
import { type Call, ignoreNotFound, refuse } from "../transport/http.ts"
import { hashesOf, type Present } from "./fileVersions.ts"

/** The files of one session's project. Paths are absolute. */
export interface ProjectFiles {
  /** The root of the repository, to which the server's paths are relative. */
  readonly root: string
  /** True if this process can write the files, and sees links and modes. */
  readonly isLocal: boolean
  readonly look: (path: string) => Call<Present>
  /** The bytes of a file, read through the server. */
  readonly download: (path: string) => Call<Buffer | undefined>
  /** Whether the path lies in a submodule or a nested repository. */
  readonly isInRepository: (path: string) => Call<boolean>
}

const Info = Schema.Struct({ hostname: Schema.optional(Schema.String) })
const Listing = data(Schema.Array(Schema.Unknown))

/** How many files are compared to tell whether the server sees the same ones as this process. */
const filesCompared = 8

/** Runs calls of the file system. `action` completes the sentence "Could not …". */
export const onDisk = <A>(action: string, run: () => Promise<A>): Call<A> =>
  Effect.tryPromise({
    try: run,
    catch: (error) => refuse("failed", `Could not ${action}: ${error instanceof Error ? error.message : "no cause"}.`),
  })

/** Whether `path` is `directory` or lies under it. */
export const isWithin = (directory: string, path: string): boolean => {
  const inside = relative(directory, path)
  return !isAbsolute(inside) && inside.split(sep)[0] !== ".."
}

/** The status of what is at a path, without following a link there, or `undefined` if nothing is. */
export const statusOf = (path: string): Promise<Stats | undefined> =>
  fs.lstat(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT" || error.code === "ENOTDIR") return undefined
    throw error
  })

/** The folders between the root and a path, outermost first. */
export const foldersAbove = (root: string, path: string): ReadonlyArray<string> => {
  const folder = dirname(path)
  return folder !== root && isWithin(root, folder) ? [...foldersAbove(root, folder), folder] : []
}

const lookOnDisk = async (root: string, restored: ReadonlySet<string>, path: string): Promise<Present> => {
  for (const folder of foldersAbove(root, path)) {
    const status = await statusOf(folder)
    if (!status?.isDirectory()) return { kind: status === undefined || restored.has(folder) ? "absent" : "obstacle" }
  }
  const status = await statusOf(path)
  if (status === undefined) return { kind: "absent" }
  if (status.isDirectory()) {
    if (await statusOf(join(path, ".git"))) return { kind: "repository" }
    const entries = await fs.readdir(path, { recursive: true, withFileTypes: true })
    const holdsOthers = entries.some((each) => !each.isDirectory() && !restored.has(join(each.parentPath, each.name)))
    return { kind: holdsOthers ? "obstacle" : "absent" }
  }
  if (!status.isFile() && !status.isSymbolicLink()) return { kind: "obstacle" }
  return {
    kind: status.isFile() ? "file" : "link",
    ...hashesOf(await (status.isFile() ? fs.readFile(path) : fs.readlink(path, "buffer"))),
    modified: Math.floor(status.mtimeMs),
    // A file system that does not record the time gives 0.
    created: Math.floor(status.birthtimeMs) || undefined,
    touched: Math.floor(status.ctimeMs),
    mode: status.mode & 0o7777,
  }
}

/** `restored` holds the paths that a restore may write, which are no obstacle to one another. */
export const openProject = Effect.fnUntraced(function* (
  api: Api,
  { root, directory }: { readonly root: string; readonly directory: string },
  restored: ReadonlySet<string>,
): Effect.fn.Return<ProjectFiles, Backend.BackendError> {
  const read = Effect.fnUntraced(function* (path: string) {
    const segments = relative(root, path).split(sep)
    const request = isWithin(directory, path)
      ? { path: ["fs", "read", ...relative(directory, path).split(sep)], directory }
      : { path: ["fs", "read", ...segments], directory: root }
    const response = yield* ignoreNotFound(api.open({ method: "GET", ...request }))
    if (response === undefined) return undefined
    const body = yield* Effect.mapError(response.arrayBuffer, () => refuse("unavailable", `Could not read ${path}.`))
    // The tag is the size and the time in milliseconds, in hexadecimal. `Last-Modified` has whole seconds only.
    const modified = Number.parseInt(/-([\da-f]+)"/.exec(response.headers.etag ?? "")?.[1] ?? "", 16)
    return { bytes: Buffer.from(body), modified }
  })

  const lookThroughServer = Effect.fnUntraced(function* (
    path: string,
  ): Effect.fn.Return<Present, Backend.BackendError> {
    const file = yield* read(path)
    if (file) return { kind: "file", ...hashesOf(file.bytes), modified: file.modified }
    // The server reads a folder as a missing file, and fails to list anything but a folder.
    const entries = yield* api
      .json({ method: "GET", path: ["fs", "list"], query: { path: relative(directory, path) }, directory }, Listing)
      .pipe(
        Effect.map((listing) => listing.data.length),
        Effect.catchIf(
          ({ reason }) => reason !== "unavailable",
          () => Effect.succeed(0),
        ),
      )
    if (entries === 0) return { kind: "absent" }
    return { kind: (yield* isRepository(path, false)) ? "repository" : "obstacle" }
  })

  const isRepository = (folder: string, isLocal: boolean): Call<boolean> =>
    isLocal
      ? onDisk(`read ${folder}`, async () => (await statusOf(join(folder, ".git"))) !== undefined)
      : // In a submodule `.git` is a file.
        Effect.flatMap(read(join(folder, ".git")), (file) =>
          file ? Effect.succeed(true) : Effect.map(read(join(folder, ".git", "HEAD")), (head) => head !== undefined),
        )

  /** A container can have this machine's name and the project's path, and still have other files. */
  const differsOnServer = Effect.fnUntraced(function* (path: string) {
    const status = yield* onDisk(`read ${path}`, () => statusOf(path))
    if (status !== undefined && !status.isFile()) return false
    const file = yield* Effect.orElseSucceed(read(path), () => undefined)
    if (file === undefined || status === undefined) return file !== status
    return file.bytes.length !== status.size || Math.abs(file.modified - status.mtimeMs) > 1
  })

  const info = yield* api.json({ method: "GET", path: ["info"] }, Info)
  const isLocal =
    (info.hostname ?? hostname()) === hostname() &&
    (yield* Effect.isSuccess(onDisk(`read ${root}`, () => fs.access(root)))) &&
    (yield* Effect.filter([...restored].slice(0, filesCompared), differsOnServer, { concurrency: 8 })).length === 0

  return {
    root,
    isLocal,
    look: isLocal ? (path) => onDisk(`read ${path}`, () => lookOnDisk(root, restored, path)) : lookThroughServer,
    download: (path) => Effect.map(read(path), (file) => file?.bytes),
    isInRepository: (path) =>
      Effect.map(
        Effect.filter(foldersAbove(root, path), (folder) => isRepository(folder, isLocal)),
        ({ length }) => length > 0,
      ),
  }
})
