/** Tells whether a project's file is still as a step or an undo left it, by reading it through the server. */
import { createHash } from "node:crypto"
import { relative, sep } from "node:path"
import * as Effect from "effect/Effect"
import type { Api } from "../transport/api.ts"
import { type Call, ignoreNotFound } from "../transport/http.ts"
import type * as Wire from "../transport/wire.ts"

/** The start of git's hash of a file's content, or `absent`. It is `undefined` if the server does not tell, as for a binary file. */
export type Version = string | undefined

/** Stands for a file that does not exist. */
export const absent = "absent"

/** A file as it is now. `modified` is by the server's clock. */
export type Present = { readonly hashes: ReadonlyArray<string>; readonly modified: number } | typeof absent

/** The file on each side of one of the server's diffs. */
export const versionsOf = ({ patch, status }: Wire.FileChange): { readonly old: Version; readonly new: Version } => {
  const [, before, after] = /^index ([\da-f]+)\.\.([\da-f]+)/m.exec(patch) ?? []
  return { old: status === "added" ? absent : before, new: status === "deleted" ? absent : after }
}

const blobHash = (bytes: Buffer): string =>
  createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex")

/** A project's attributes may have git store a CRLF file with LF, so either hash stands for it. */
const hashesOf = (bytes: Buffer): ReadonlyArray<string> => [
  blobHash(bytes),
  blobHash(Buffer.from(bytes.toString("latin1").replaceAll("\r\n", "\n"), "latin1")),
]

/** `path` is absolute, and lies under `directory`. */
export const readPresent = (api: Api, directory: string, path: string): Call<Present> =>
  api.open({ method: "GET", path: ["fs", "read", ...relative(directory, path).split(sep)], directory }).pipe(
    Effect.flatMap((response) =>
      response.arrayBuffer.pipe(
        Effect.map((bytes) => ({
          hashes: hashesOf(Buffer.from(bytes)),
          // The tag is the size and the time in milliseconds, in hexadecimal. `Last-Modified` has whole seconds only.
          modified: Number.parseInt(/-([\da-f]+)"/.exec(response.headers.etag ?? "")?.[1] ?? "", 16),
        })),
        Effect.orElseSucceed(() => ({ hashes: [], modified: Infinity })),
      ),
    ),
    ignoreNotFound,
    Effect.map((present) => present ?? absent),
  )

/** Whether the file has this version. An unknown version matches no file. */
export const hasVersion = (present: Present, version: Version): boolean =>
  version !== undefined &&
  (present === absent ? version === absent : present.hashes.some((hash) => hash.startsWith(version)))

/** Without a version to compare, a file is as it was left if it is gone, or has not been written since `time`. */
export const isAsLeft = (present: Present, version: Version, time: number): boolean =>
  version === undefined ? present === absent || present.modified <= time : hasVersion(present, version)
