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
import { type ConnectOptions, connectWith } from "./internal/connect.ts"
import type { Client } from "./internal/types.ts"

export type { ConnectOptions }
export { embed, type EmbedOptions } from "./internal/embed.ts"
export { ClientError } from "./internal/types.ts"
export type {
  Answer,
  Client,
  CreateOptions,
  CutOptions,
  LinkState,
  JobOptions,
  Message,
  Request,
  RunOptions,
  RunResult,
  Session,
  Status,
  Submitted,
  Transcript,
  TurnResult,
  WaitOptions,
  WatchOptions,
} from "./internal/types.ts"

/** Reaches a host over WebSocket. It rejects if the host cannot be reached now. After that it rides out a cut link. */
export const connect = (url?: string | URL, options?: ConnectOptions): Promise<Client> =>
  connectWith(
    (address, protocols) => new WebSocket(address, protocols, { maxPayload: 0 }) as Socket.WebSocketLike,
    url,
    options,
  )
