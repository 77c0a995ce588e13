/**
 * The Cancels that no host has read yet, as one empty file for each session. A host carries them out before it serves
 * anyone, so a Cancel holds even if the host was dead and the editor has since quit.
 */
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import type { StopKeeper } from "../Bridge.ts"
import { hostDirectory } from "./files.ts"

const directory = (): string => join(hostDirectory(), "stops")
// Hex keeps an id apart from one in another letter case, on any file system.
const fileOf = (sessionId: string): string => join(directory(), Buffer.from(sessionId).toString("hex"))

/** A failure must not hold up the Cancel itself, which the bridge also repeats for as long as it lives. */
function ignoringFailure(work: () => void): void {
  try {
    work()
  } catch {}
}

export const stopKeeper: StopKeeper = {
  keep: (sessionId) =>
    ignoringFailure(() => {
      mkdirSync(directory(), { recursive: true, mode: 0o700 })
      writeFileSync(fileOf(sessionId), "", { mode: 0o600 })
    }),
  drop: (sessionId) => ignoringFailure(() => rmSync(fileOf(sessionId), { force: true })),
}

/** The sessions that have a kept Cancel. */
export const keptStops = (): ReadonlyArray<string> =>
  (existsSync(directory()) ? readdirSync(directory()) : [])
    .filter((name) => /^([\da-f]{2})+$/.test(name))
    .map((name) => Buffer.from(name, "hex").toString())
