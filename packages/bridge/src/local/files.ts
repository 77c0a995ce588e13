/** Where a host keeps its socket, journal, log and token. */
import { chmodSync, copyFileSync, existsSync, mkdirSync, readdirSync, statSync, truncateSync } from "node:fs"
import { join } from "node:path"
import { stateDirectory } from "@acp-lifetime/shared/paths"
import { splitArguments } from "../command/arguments.ts"

/** The host of `--persist`, or that of `--listen`. A user has at most one of each for OpenCode, and for each wrapped command. */
export type Kind = "background" | "listening"

/** A directory in which a host may be running. */
export interface HostDirectory {
  readonly kind: Kind
  readonly directory: string
}

const logBytes = 1024 * 1024

/** The directory of the host that serves this process's agent. A wrapped agent's is named after its command line. */
export function directoryOf(kind: Kind): string {
  const { agent } = splitArguments()
  const hash = agent && process.getBuiltinModule("node:crypto").hash("sha256", JSON.stringify(agent))
  return join(stateDirectory(), hash ? `${kind}-${hash.slice(0, 12)}` : kind)
}

/** The directories of all the user's hosts, running or not. */
export const allHostDirectories = (): ReadonlyArray<HostDirectory> =>
  (existsSync(stateDirectory()) ? readdirSync(stateDirectory()) : []).flatMap((name) => {
    const kind = /^(background|listening)(-[\da-f]+)?$/.exec(name)?.[1] as Kind | undefined
    return kind ? [{ kind, directory: join(stateDirectory(), name) }] : []
  })

export const logFile = (directory: string = directoryOf("background")): string => join(directory, "host.log")
/** All listening hosts have the same token, so that `connect` does not need to know the agent. */
export const tokenFile = (): string => join(stateDirectory(), "listening", "token")

/** Creates a host's directory, closes it to other users, and returns its path. */
export function prepareDirectory(kind: Kind): string {
  if (process.platform === "win32") throw new Error("A host needs Unix sockets, and so does not run on Windows.")
  return makePrivate(directoryOf(kind))
}

/** Creates the directory for the sessions of wrapped agents, closes it to other users, and returns its path. */
export const prepareHistoryDirectory = (): string => makePrivate(join(stateDirectory(), "sessions"))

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

/** Moves a full log's lines to `host.log.1`. The file itself stays, because it is the host's standard error. */
export function rotateLog(): void {
  const file = logFile()
  if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) < logBytes) return
  try {
    copyFileSync(file, `${file}.1`)
  } catch {
    // On a full disk the old lines are lost, but the log still stays within its size limit.
  }
  truncateSync(file)
}
