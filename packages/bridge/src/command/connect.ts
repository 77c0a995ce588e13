/** `acp-lifetime connect URL`: a bridge to a host that listens on a WebSocket. */
import { connect } from "../WebSocketClient.ts"
import { parseUrl } from "./address.ts"
import { log, runBridge } from "./runBridge.ts"
import { readTokenFile, takeTokenVariable } from "../local/token.ts"

const thisMachine = ["127.0.0.1", "localhost", "[::1]"]

export function runConnectBridge(typed: string, insecure: boolean): Promise<never> {
  const given = takeTokenVariable()
  // The address and the token are checked inside this callback, so that the editor gets an error as the answer to its
  // request.
  return runBridge(async (receiver) => {
    const { href: url, hostname } = parseUrl(typed)
    const token = given ?? (thisMachine.includes(hostname) ? readTokenFile() : undefined)
    if (token === undefined) throw new Error(`Set ACP_LIFETIME_TOKEN to the token of the host at ${url}.`)
    return connect({ url, token, insecure, log })(receiver)
  })
}
