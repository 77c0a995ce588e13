/** Tells whether a project's file is still as a step or an undo left it. */
import { createHash } from "node:crypto"
import type * as Wire from "../transport/wire.ts"

/** The start of git's hash of a file's content, or `absent`. It is `undefined` if the server does not tell, as for a binary file. */
export type Version = string | undefined

/** Stands for a file that does not exist. */
export const absent = "absent"

/** A file or a symbolic link. Its times are by the server's clock, and the optional fields are known only on this machine. */
export interface Content {
  readonly kind: "file" | "link"
  /** Git's hash of the bytes, or of the path that a link holds. */
  readonly hash: string
  /** The hash with each CRLF as LF. */
  readonly hashWithLf: string
  readonly modified: number
  readonly created?: number | undefined
  /** The time of the last change of any kind. Unlike `modified`, no program can set it back. */
  readonly touched?: number | undefined
  readonly mode?: number | undefined
}

/**
 * What is at a path now. A `repository` is a submodule or a nested one. An `obstacle` is something that a restore would
 * remove to make room, and that the turns did not make, such as a folder with other files in it.
 */
export type Present = Content | { readonly kind: "absent" | "repository" | "obstacle" }

/** Whether there is a file or a link. */
export const isContent = (present: Present): present is Content => present.kind === "file" || present.kind === "link"

/** The file on each side of one of the server's diffs. */
export const versionsOf = ({ patch, status }: Wire.FileChange): { readonly old: Version; readonly new: Version } => {
  const [, before, after] = /^index ([\da-f]+)\.\.([\da-f]+)/m.exec(patch) ?? []
  return { old: status === "added" ? absent : before, new: status === "deleted" ? absent : after }
}

/** The lines that a patch adds or removes, without blank ones. */
export const linesOf = ({ patch }: Wire.FileChange, sign: "+" | "-"): ReadonlyArray<string> =>
  patch
    .slice(Math.max(0, patch.indexOf("\n@@")))
    .split("\n")
    .flatMap((line) => (line.startsWith(sign) && line.slice(1).trim()) || [])

/** Whether the patch is that of a submodule or a nested repository, of which git records only the commit. */
export const isOfRepository = ({ patch }: Wire.FileChange): boolean =>
  /^(index \S+|(new|deleted) file mode) 160000$/m.test(patch)

/** The path that a link holds after this change, if the change leaves a link. */
export const linkTargetOf = (change: Wire.FileChange): string | undefined =>
  /^(index \S+|new file mode) 120000$/m.test(change.patch) ? linesOf(change, "+").at(-1) : undefined

const blobHash = (bytes: Buffer): string =>
  createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex")

const withLf = (bytes: Buffer): Buffer => Buffer.from(bytes.toString("latin1").replaceAll("\r\n", "\n"), "latin1")

/** The hashes by which these bytes are compared with a version. */
export const hashesOf = (bytes: Buffer): Pick<Content, "hash" | "hashWithLf"> => ({
  hash: blobHash(bytes),
  hashWithLf: blobHash(withLf(bytes)),
})

/** Whether the file has this version. An unknown version matches no file. */
export const hasVersion = (present: Present, version: Version): boolean =>
  version !== undefined &&
  (isContent(present) ? present.hash.startsWith(version) : present.kind === "absent" && version === absent)

/**
 * Whether the file still has the version that it was given at `time`. Without a version to compare, it has if it is gone
 * or has not been written since. A project's attributes may have git store other bytes than the file holds, so a file that
 * nothing has touched since counts as unchanged, and so does one that differs only in line ends and has not been written.
 */
export const isAsLeft = (present: Present, version: Version, time: number): boolean => {
  if (hasVersion(present, version) || present.kind === "repository") return true
  if (!isContent(present)) return present.kind === "absent" && version === undefined
  if (version !== absent && (present.touched ?? Infinity) <= time) return true
  return present.modified <= time && (version === undefined || present.hashWithLf.startsWith(version))
}
