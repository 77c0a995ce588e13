/** The entry point `acp-lifetime/client` in a browser, where there is no `embed`. It imports nothing of Node. */
import { type ConnectOptions, connectWith } from "./internal/connect.ts"
import type { Client } from "./internal/types.ts"

export * as InboxText from "@acp-lifetime/host/InboxText"
export { ClientError } from "./internal/types.ts"

/** Reaches a host over the browser's WebSocket. */
export const connect = (url?: string | URL, options?: ConnectOptions): Promise<Client> =>
  connectWith((address, protocols) => new WebSocket(address, protocols), url, options)
