/** Small files that only the user may read. */
import { mkdirSync, renameSync, writeFileSync } from "node:fs"
import { dirname } from "node:path"

/** Replaces a file with a value as JSON, in one step, so that a crash leaves either the old value or the new one. */
export function writePrivateJson(file: string, value: unknown): void {
  const draft = `${file}.${process.pid}`
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 })
  writeFileSync(draft, `${JSON.stringify(value, null, 2)}\n`, { mode: 0o600, flush: true })
  renameSync(draft, file)
}
