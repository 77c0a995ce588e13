/** Paths as users type them, and the folder for the user's state. A bridge loads this file, so it must not import Effect. */
import { homedir } from "node:os"
import { isAbsolute, join, resolve } from "node:path"

/** Replaces a leading `~` with the home folder. Editors start the command without a shell, so nothing else expands it. */
export const expandHome = (path: string): string => (/^~($|[/\\])/.test(path) ? join(homedir(), path.slice(2)) : path)

/** The absolute form of a path that a user has typed. A relative path starts at `from`. */
export const resolvePath = (typed: string, from: string = process.cwd()): string =>
  resolve(from, expandHome(typed.trim()))

/** The folder that holds the hosts' files, the sessions of wrapped agents, and the copies that an undo saves. */
export function stateDirectory(): string {
  const { ACP_LIFETIME_STATE_DIR: chosen, XDG_STATE_HOME: xdg } = process.env
  if (chosen?.trim()) return resolvePath(chosen, homedir())
  if (xdg && isAbsolute(xdg)) return join(xdg, "acp-lifetime")
  const usual = process.platform === "darwin" ? "Library/Application Support" : ".local/state"
  return join(homedir(), usual, "acp-lifetime")
}
