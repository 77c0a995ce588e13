/**
 * Decides which of an agent's actions a session's level of `allow` lets through without asking. It takes Node's modules only
 * when it judges a path, so that a browser can load it.
 */

/** What an agent wants to do. `paths` are absolute, or relative to the session's directory. */
export interface Action {
  readonly kind: "read" | "edit" | "other"
  readonly paths: ReadonlyArray<string>
}

/** Git and the agents run what these files and folders tell them to, so an edit there amounts to a command. */
const settings = /^(\.(git|opencode|claude|codex|gemini|qwen|mcp\.json)|opencode\.jsonc?)$/i

const fs = () => process.getBuiltinModule("node:fs")
const nodePath = () => process.getBuiltinModule("node:path")

const isThere = (path: string): boolean => {
  try {
    return fs().lstatSync(path, { throwIfNoEntry: false }) !== undefined
  } catch {
    return true
  }
}

/** Follows the symbolic links in the part of a path that exists. A link that leads nowhere gives `undefined`. */
const realPathOf = (path: string): string | undefined => {
  try {
    return fs().realpathSync.native(path)
  } catch {
    const folder = nodePath().dirname(path)
    if (folder === path || isThere(path)) return undefined
    const parent = realPathOf(folder)
    return parent && nodePath().join(parent, nodePath().basename(path))
  }
}

const isProjectFile = (directory: string, path: string): boolean => {
  // Without a file system, nothing shows where a path leads.
  if (typeof process === "undefined") return false
  const [root, file] = [realPathOf(directory), realPathOf(nodePath().resolve(directory, path))]
  if (root === undefined || file === undefined) return false
  const inside = nodePath().relative(root, file)
  return (
    !nodePath().isAbsolute(inside) &&
    inside.split(nodePath().sep).every((name) => name !== ".." && !settings.test(name))
  )
}

/** `edit` covers the files in the session's directory, apart from the settings of git and of the agents. */
export const isAllowed = (allow: unknown, directory: string, { kind, paths }: Action): boolean => {
  if (allow === "all") return true
  if (kind === "read") return allow === "read" || allow === "edit"
  return (
    kind === "edit" && allow === "edit" && paths.length > 0 && paths.every((path) => isProjectFile(directory, path))
  )
}
