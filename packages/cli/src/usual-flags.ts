/** Recognises the arguments with which an editor usually starts `opencode`, so that the parser need not be loaded. */
import type { Input } from "./target.ts"

const valueFlags = new Map<string | undefined, "binary" | "server">([
  ["--opencode-bin", "binary"],
  ["--server", "server"],
])

/** Gives `undefined` for any other flag, and for all that may be a mistake, which the parser then explains. */
export function usualFlags([flag, ...rest]: ReadonlyArray<string>, found: Input = {}): Input | undefined {
  if (flag === undefined) return found
  if (flag === "--service") return found.service ? undefined : usualFlags(rest, { ...found, service: true })
  const [name, value = "-"] = [valueFlags.get(flag), rest[0]]
  if (name === undefined || name in found || value.startsWith("-")) return undefined
  return usualFlags(rest.slice(1), { ...found, [name]: value })
}
