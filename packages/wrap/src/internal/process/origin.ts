/**
 * Records why a request was sent to the agent. If the agent then asks something without naming a session, the origin
 * decides who is asked.
 */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { type Client, RequestId } from "@acp-lifetime/acp/SessionSource"

/** A client that waits for an answer. `requestId` is the id that this client gave its request. */
export interface Caller {
  readonly client: Client
  readonly requestId: Acp.RequestId | undefined
}

/** For whom a fiber calls the agent. */
export interface Origin {
  /** Gives nothing once the client's request is over, which a fiber may outlive. */
  readonly caller: () => Caller | undefined
  /** The session that is being opened in the agent, by the id that clients know. */
  readonly opening?: string
}

/** The origin of the requests that the current fiber sends to the agent. */
export const Origin: Context.Reference<Origin> = Context.Reference("acp-lifetime/wrap/Origin", {
  defaultValue: (): Origin => ({ caller: () => undefined }),
})

/** A request that the agent has yet to answer. */
export interface OpenRequest {
  readonly origin: Origin
  /** The session that the request names, by the agent's id. */
  readonly agentSessionId: string | undefined
}

/** The open requests by the ids under which the agent has got them, with the latest last. */
export type OpenRequests = ReadonlyMap<unknown, OpenRequest>

/** Runs work that this client has asked for. */
export const onBehalfOf = Effect.fnUntraced(function* <A, E, R>(
  client: Client,
  work: Effect.Effect<A, E, R>,
): Effect.fn.Return<A, E, R> {
  let caller: Caller | undefined = { client, requestId: yield* RequestId }
  return yield* work.pipe(
    Effect.provideService(Origin, { caller: () => caller }),
    Effect.ensuring(Effect.sync(() => (caller = undefined))),
  )
})
