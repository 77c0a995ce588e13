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

/** A file as it is now. `hashWithLf` is its hash with each CRLF as LF, and `modified` is by the server's clock. */
export type Present = { readonly hash: string; readonly hashWithLf: string; readonly modified: number } | typeof absent

/** The file on each side of one of the server's diffs. */
export const versionsOf = ({ patch, status }: Wire.FileChange): { readonly old: Version; readonly new: Version } => {
  const [, before, after] = /^index ([\da-f]+)\.\.([\da-f]+)/m.exec(patch) ?? []
  return { old: status === "added" ? absent : before, new: status === "deleted" ? absent : after }
}

const blobHash = (bytes: Buffer): string =>
  createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex")

const withLf = (bytes: Buffer): Buffer => Buffer.from(bytes.toString("latin1").replaceAll("\r\n", "\n"), "latin1")

/** `path` is absolute, and lies under `directory`. */
export const readPresent = (api: Api, directory: string, path: string): Call<Present> =>
  api.open({ method: "GET", path: ["fs", "read", ...relative(directory, path).split(sep)], directory }).pipe(
    Effect.flatMap((response) =>
      response.arrayBuffer.pipe(
        Effect.map((bytes) => ({
          hash: blobHash(Buffer.from(bytes)),
          hashWithLf: blobHash(withLf(Buffer.from(bytes))),
          // The tag is the size and the time in milliseconds, in hexadecimal. `Last-Modified` has whole seconds only.
          modified: Number.parseInt(/-([\da-f]+)"/.exec(response.headers.etag ?? "")?.[1] ?? "", 16),
        })),
        Effect.orElseSucceed(() => ({ hash: "", hashWithLf: "", modified: Infinity })),
      ),
    ),
    ignoreNotFound,
    Effect.map((present) => present ?? absent),
  )

/** Whether the file has this version. An unknown version matches no file. */
export const hasVersion = (present: Present, version: Version): boolean =>
  version !== undefined && (present === absent ? version === absent : present.hash.startsWith(version))

/**
 * Whether the file still has the version that it was given at `time`. Without a version to compare, it has if it is gone
 * or has not been written since. A project's attributes may have git store a CRLF file with LF, but the user may also have
 * changed the line ends, so a file that differs in those alone is judged by its time too.
 */
export const isAsLeft = (present: Present, version: Version, time: number): boolean => {
  if (hasVersion(present, version)) return true
  if (present === absent) return version === undefined
  return present.modified <= time && (version === undefined || present.hashWithLf.startsWith(version))
}
