/** Trades the secret of a link for a credential, which this browser then keeps. */
import { load, save } from "./storage.ts"

const key = "acp-lifetime.1.credential"

export const credential = (): string | undefined => load(key)

/** Takes the secret out of the address bar and the tab's history. */
export function takeSecret(): string | undefined {
  if (!location.hash.startsWith("#pair=")) return undefined
  // A link that was copied out of a sentence may have punctuation after it.
  const secret = /^#pair=([\w-]*)/.exec(location.hash)?.[1]
  history.replaceState(null, "", location.pathname)
  return secret
}

/** Gives the reason if the host refuses the secret. It rejects if the host cannot be reached. */
export async function pair(secret: string): Promise<string | undefined> {
  const headers = { authorization: `Bearer ${secret}`, "acp-lifetime-credential": credential() ?? "" }
  const response = await fetch("/pair", { method: "POST", headers })
  const text = await response.text()
  if (response.status > 500) throw new Error("A proxy could not reach the host.")
  if (response.status === 401) return "This link has been used, or is more than five minutes old."
  if (!response.ok) return text
  save(key, text)
  return undefined
}
