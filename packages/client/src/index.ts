/**
 * The entry point `acp-lifetime/client`: sessions on any coding agent, with Promises.
 *
 * @example
 * ```ts
 * import { embed } from "acp-lifetime/client"
 *
 * const client = await embed()
 * const session = await client.create({ agent: "opencode", directory: "." })
 * console.log((await session.prompt("What does this project do?")).reply)
 * await client.close()
 * ```
 */
import type * as Socket from "effect/socket/Socket"
import { WebSocket } from "ws"
import { connectLocal, type LocalOptions } from "./connectLocal.ts"
import { type ConnectOptions, connectWith, type OpenSocket } from "./internal/connect.ts"
import type { Client } from "./internal/types.ts"

export type { ConnectOptions, LocalOptions }
export { embed, type EmbedOptions } from "./internal/embed.ts"
export * as InboxText from "@acp-lifetime/host/InboxText"
export { ClientError } from "./internal/types.ts"
export type {
  Answer,
  Client,
  CreateOptions,
  CutOptions,
  LinkState,
  JobOptions,
  Entry,
  Message,
  Request,
  RunOptions,
  RunResult,
  Session,
  Submitted,
  Transcript,
  TurnResult,
  WaitOptions,
  WatchOptions,
} from "./internal/types.ts"

const openSocket: OpenSocket = (address, protocols) =>
  new WebSocket(address, protocols, { maxPayload: 0 }) as Socket.WebSocketLike

/**
 * With no address, reaches the user's own host, and starts it if none runs. With one, reaches a host over WebSocket. It
 * rejects if the host cannot be reached now. After that it rides out a cut link or a restart.
 */
export const connect = (url?: string | URL, options?: ConnectOptions & LocalOptions): Promise<Client> =>
  url === undefined ? connectLocal(options) : connectWith(openSocket, url, options)
