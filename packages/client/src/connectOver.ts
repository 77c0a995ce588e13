/** A client of a host that serves the other end of a stream, with `SessionServer`'s `serveSocket`. */
import type { Duplex } from "node:stream"
import { duplexSocket } from "@acp-lifetime/shared/duplexSocket"
import { rpcLines } from "@acp-lifetime/shared/rpcLines"
import * as Effect from "effect/Effect"
import { makeClient } from "./internal/client.ts"
import { transportOver } from "./internal/connect.ts"
import { makeLink } from "./internal/link.ts"
import type { Client } from "./internal/types.ts"

/** The client is lost once the stream has closed. */
export function connectOver(duplex: Duplex): Promise<Client> {
  const dial = Effect.flatMap(duplexSocket(duplex), (socket) => transportOver(socket, rpcLines))
  return makeClient(makeLink({ dial, address: "this process", reconnectFor: 0 }))
}
