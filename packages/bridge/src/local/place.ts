/** Describes where this process runs, so that the host can start its agents as if they were this process's children. */
import type { Place } from "./controlProtocol.ts"

export function currentPlace(flags: Place["flags"] = {}): Place {
  const env = { ...process.env } as Record<string, string>
  // The commands that a model runs must not inherit the token.
  delete env.ACP_LIFETIME_TOKEN
  return { cwd: process.cwd(), env, flags }
}
