/** Finds the built command of this package, and tells one build of it from another. */
import { existsSync, readFileSync } from "node:fs"
import { fileURLToPath } from "node:url"

/** This module runs from its source, from the library's build, or from inside the command's bundle. */
const pathFrom = (url: string): string => {
  if (url.endsWith("/local/build.ts")) return "../../../../dist/cli/bin.mjs"
  return url.endsWith("/local/build.mjs") ? "../../../../cli/bin.mjs" : "../cli/bin.mjs"
}

export const builtCommand: string = fileURLToPath(new URL(pathFrom(import.meta.url), import.meta.url))

/** The entry file identifies the whole build, because it imports the other files by names that hold their hashes. */
export function buildOf(command: string): string {
  if (existsSync(command)) return readFileSync(command, "utf8")
  throw new Error(`The command is not at ${command}. Reinstall acp-lifetime, and keep it out of your bundle.`)
}
