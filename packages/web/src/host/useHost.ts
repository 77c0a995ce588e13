/** Pairs if the address has a secret, connects, and stays connected for as long as the page is open. */
import { type Client, ClientError, connect } from "acp-lifetime/client"
import { useLayoutEffect, useState } from "preact/hooks"
import { credential, pair, takeSecret } from "./pairing.ts"

export type Host =
  | { readonly _tag: "Connecting" | "Unreachable" }
  | { readonly _tag: "Unpaired"; readonly reason: string }
  | { readonly _tag: "Connected"; readonly client: Client; readonly isOnline: boolean }

const retryMillis = 2000

const revoked = "The host no longer knows this browser."

/** Returns when the host has turned this browser away, or the signal aborts. It rejects if the host cannot be reached. */
async function stayConnected(show: (host: Host) => void, signal: AbortSignal): Promise<void> {
  let onEnd = (): void => {}
  const ended = new Promise<void>((resolve) => (onEnd = resolve))
  signal.addEventListener("abort", onEnd)
  const client: Client = await connect(new URL("/sessions", location.href), {
    token: () => credential() ?? "",
    reconnectMillis: Infinity,
    // A page may stay open for days, so it must not hold back the notices that call its user.
    isFollowing: false,
    onLinkState: ({ _tag }) =>
      _tag === "Lost" ? onEnd() : show({ _tag: "Connected", client, isOnline: _tag === "Online" }),
  })
  const wake = (): void => {
    if (!document.hidden) client.reconnect()
  }
  const events = ["visibilitychange", "online", "offline"]
  for (const event of events) addEventListener(event, wake)
  show({ _tag: "Connected", client, isOnline: true })
  await ended
  for (const event of events) removeEventListener(event, wake)
  void client.close()
}

async function reachHost(
  linkSecret: string | undefined,
  show: (host: Host) => void,
  signal: AbortSignal,
): Promise<void> {
  let secret = linkSecret
  let refusal: string | undefined
  while (!signal.aborted) {
    try {
      if (secret !== undefined) refusal = await pair(secret)
      secret = undefined
      if (!credential()) return show({ _tag: "Unpaired", reason: refusal ?? "This browser is not paired yet." })
      await stayConnected(show, signal)
      return show({ _tag: "Unpaired", reason: revoked })
    } catch (error) {
      if (error instanceof ClientError && error.reason === "unauthorized") {
        return show({ _tag: "Unpaired", reason: refusal ?? revoked })
      }
      show({ _tag: "Unreachable" })
      await new Promise((resolve) => setTimeout(resolve, retryMillis))
    }
  }
}

export function useHost(): Host {
  const [host, setHost] = useState<Host>({ _tag: "Connecting" })
  const [secret, setSecret] = useState(takeSecret)
  // A link that is pasted into an open tab changes only the fragment, and so does not load the page again.
  useLayoutEffect(() => {
    const onChange = (): void => {
      const pasted = takeSecret()
      if (pasted !== undefined) setSecret(pasted)
    }
    addEventListener("hashchange", onChange)
    return () => removeEventListener("hashchange", onChange)
  }, [])
  useLayoutEffect(() => {
    const ending = new AbortController()
    setHost({ _tag: "Connecting" })
    void reachHost(secret, (next) => ending.signal.aborted || setHost(next), ending.signal)
    return () => ending.abort()
  }, [secret])
  return host
}
