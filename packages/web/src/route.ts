/** The place in the page. It is in the address, so a reload and the back button keep it. */
import { useLayoutEffect, useState } from "preact/hooks"

export type Route = { readonly _tag: "Inbox" | "New" } | { readonly _tag: "Thread"; readonly sessionId: string }

export const inboxHref = "#/"
export const newHref = "#/new"
export const threadHref = (sessionId: string): string => `#${new URLSearchParams({ session: sessionId }).toString()}`

function parse(hash: string): Route {
  const sessionId = new URLSearchParams(hash.slice(1)).get("session")
  return sessionId ? { _tag: "Thread", sessionId } : { _tag: hash === newHref ? "New" : "Inbox" }
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash)
  // A plain effect runs a frame later, and would miss a change in between.
  useLayoutEffect(() => {
    const onChange = (): void => setHash(location.hash)
    addEventListener("hashchange", onChange)
    return () => removeEventListener("hashchange", onChange)
  }, [])
  return parse(hash)
}
