/** Where a host keeps its socket, journal, log and token. A bridge loads this, so it uses no part of Effect. */
import { chmodSync, copyFileSync, mkdirSync, statSync, truncateSync } from "node:fs"
import { homedir } from "node:os"
import { isAbsolute, join, resolve } from "node:path"

/** The host of `--persist`, and the host of `--listen`. A user has at most one of each. */
export const kinds = ["background", "listening"] as const
export type Kind = (typeof kinds)[number]

const logBytes = 1024 * 1024

/** Editors start the command without a shell, so `~` arrives unexpanded. */
export const resolvePath = (typed: string, from: string = process.cwd()): string =>
  resolve(from, typed.trim().replace(/^~(?=$|[/\\])/, homedir))

const stateDirectory = (): string => {
  const { ACP_LIFETIME_STATE_DIR: chosen, XDG_STATE_HOME: xdg } = process.env
  if (chosen?.trim()) return resolvePath(chosen, homedir())
  if (xdg && isAbsolute(xdg)) return join(xdg, "acp-lifetime")
  const usual = process.platform === "darwin" ? "Library/Application Support" : ".local/state"
  return join(homedir(), usual, "acp-lifetime")
}

export const directoryOf = (kind: Kind): string => join(stateDirectory(), kind)
export const logFile = (): string => join(directoryOf("background"), "host.log")
export const tokenFile = (): string => join(directoryOf("listening"), "token")

/** Makes a host's directory if need be, and sees to it that nobody else can enter it. */
export function prepareDirectory(kind: Kind): string {
  if (process.platform === "win32") throw new Error("A host needs Unix sockets, and so does not run on Windows.")
  const directory = directoryOf(kind)
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 })
    const { uid, mode } = statSync(directory)
    if (uid !== process.getuid?.()) throw new Error("it belongs to another user")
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
    // On a full disk the old lines are lost, and the log is bounded all the same.
  }
  truncateSync(file)
}
