/** Parses a host's address as people type it. */

/** A bare port means 127.0.0.1, and an address without a scheme means `ws://`. */
const toUrl = (typed: string): URL | undefined => {
  const address = typed.trim().replace(/^:?(\d+)$/, "127.0.0.1:$1")
  const text = address.includes("://") ? address.replace(/^http/i, "ws") : `ws://${address}`
  const url = URL.canParse(text) ? new URL(text) : undefined
  return url && /^wss?:$/.test(url.protocol) ? url : undefined
}

/** Parses the argument of `connect`. No error repeats the argument, because it may hold a token. */
export function parseUrl(typed: string): URL {
  const url = toUrl(typed)
  if (!url) throw new Error("The address is not a WebSocket URL. Give the one that --listen has printed.")
  if (url.username || url.password || url.search || url.hash) {
    throw new Error("The address must have no password and no query. Put the token in ACP_LIFETIME_TOKEN.")
  }
  if (url.pathname === "/") url.pathname = "/acp"
  return url
}

/** Parses the argument of `--listen`. */
export function parseListenAddress(typed: string): { readonly hostname: string; readonly port: number } {
  const port = /(?:^|:)(\d+)\/?$/.exec(typed.trim())?.[1]
  const url = toUrl(typed)
  if (port === undefined || url?.protocol !== "ws:" || url.username || url.pathname !== "/") {
    throw new Error("--listen takes HOST:PORT, such as 127.0.0.1:7700. Port 0 picks a free one.")
  }
  return { hostname: url.hostname.replace(/^\[|\]$/g, ""), port: Number(port) }
}
