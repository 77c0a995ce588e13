/** Reads and creates the token of `--listen` and `connect`. */
import { randomBytes } from "node:crypto"
import { chmodSync, existsSync, readFileSync, writeFileSync } from "node:fs"
import { dirname } from "node:path"
import { makePrivate, tokenFile } from "./files.ts"

/** Reads the variable and removes it, so that the commands which a model runs do not inherit it. */
export function takeTokenVariable(): string | undefined {
  const token = process.env.ACP_LIFETIME_TOKEN?.trim()
  delete process.env.ACP_LIFETIME_TOKEN
  return token || undefined
}

export const readTokenFile = (): string | undefined =>
  (existsSync(tokenFile()) && readFileSync(tokenFile(), "utf8").trim()) || undefined

/** Returns the token in the token file. The first call creates the file, and the token never changes afterwards. */
export function ensureTokenFile(): string {
  makePrivate(dirname(tokenFile()))
  const known = readTokenFile()
  const token = known ?? randomBytes(32).toString("base64url")
  if (known === undefined) writeFileSync(tokenFile(), `${token}\n`, { mode: 0o600 })
  chmodSync(tokenFile(), 0o600)
  return token
}
