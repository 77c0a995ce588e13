/** Where the host keeps its socket, its store, its log and its token. */
import { chmodSync, existsSync, mkdirSync, readdirSync, statSync } from "node:fs"
import { join } from "node:path"
import { stateDirectory } from "@acp-lifetime/shared/paths"

/** A directory in which a host may be running. The first release had several hosts, of the two other kinds. */
export interface HostDirectory {
  readonly kind: "current" | "background" | "listening"
  readonly directory: string
}

export const hostDirectory = (): string => join(stateDirectory(), "host")
export const storeDirectory = (): string => join(stateDirectory(), "store")
export const logFile = (directory: string = hostDirectory()): string => join(directory, "host.log")
export const tokenFile = (): string => join(stateDirectory(), "listening", "token")

/** The directories of the first release's hosts, running or not. */
export const earlierHostDirectories = (): ReadonlyArray<HostDirectory> =>
  (existsSync(stateDirectory()) ? readdirSync(stateDirectory()) : []).flatMap((name) => {
    const kind = /^(background|listening)(-[\da-f]+)?$/.exec(name)?.[1] as HostDirectory["kind"] | undefined
    return kind ? [{ kind, directory: join(stateDirectory(), name) }] : []
  })

/** Creates the host's directory, closes it to other users, and returns its path. */
export function prepareHostDirectory(): string {
  if (process.platform === "win32") throw new Error("A host needs Unix sockets, and so does not run on Windows.")
  return makePrivate(hostDirectory())
}

/** Makes a directory if necessary, closes it to other users, and returns its path. */
export function makePrivate(directory: string): string {
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 })
    const { uid, mode } = statSync(directory)
    if (uid !== (process.getuid?.() ?? uid)) throw new Error("it belongs to another user")
    if ((mode & 0o777) !== 0o700) chmodSync(directory, 0o700)
    return directory
  } catch (error) {
    const cause = (error as NodeJS.ErrnoException).code ?? (error as Error).message
    throw new Error(`Cannot use ${directory} (${cause}). Mend it, or name another place in ACP_LIFETIME_STATE_DIR.`)
  }
}
