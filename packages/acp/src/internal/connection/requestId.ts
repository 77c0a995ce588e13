/** Tells a handler's work which of the client's requests it serves. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"

/** The id that the client gave its request. A question that belongs to no session has to name it. */
export const RequestId: Context.Reference<Acp.RequestId | undefined> = Context.Reference("acp-lifetime/RequestId", {
  defaultValue: (): Acp.RequestId | undefined => undefined,
})

/** Runs the work of the request with this id. */
export const forRequest = <A, E>(requestId: Acp.RequestId, work: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.provideService(work, RequestId, requestId)
