/** One connection, from its first message to its end, in either protocol version. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import { toRequestError, unexpected } from "./errors.ts"
import type { AppOptions } from "./operations.ts"
import type { Options, Requirements } from "./agentOptions.ts"
import * as Relay from "../relay/connect.ts"
import { type Connection, gather, type Peer } from "./services.ts"
import type { Extend } from "../session/openSession.ts"
import * as Sessions from "./openSessions.ts"

/** What is particular to one protocol version. */
export interface Protocol extends Pick<Peer, "adapt"> {
  readonly app: (parts: AppOptions) => { readonly connect: (stream: Acp.Stream) => Connection }
  readonly extend?: (services: AppOptions["services"], peer: Peer) => Extend
}

/** Serves until the stream ends, and then lets the stops and answers that the client has sent take effect. */
export const serveIn: (
  protocol: Protocol,
  stream: Acp.Stream,
  options: Options,
) => Effect.Effect<void, never, Requirements> = Effect.fnUntraced(function* (
  { app, adapt, extend }: Protocol,
  stream: Acp.Stream,
  hostOptions: Options,
) {
  const workPastDisconnect = yield* FiberSet.make()
  let client: Pick<Acp.InitializeRequest, "clientCapabilities" | "clientInfo"> | undefined
  const peer: Peer = {
    connection: () => connection,
    capabilities: () => client?.clientCapabilities ?? {},
    clientInfo: () => client?.clientInfo ?? undefined,
    adapt,
    runPastDisconnect: yield* FiberSet.runtime(workPastDisconnect)(),
  }
  const { services, options } = yield* Relay.connect({ services: yield* gather, options: hostOptions }, peer, !extend)
  const sessions = yield* Sessions.make(services, peer, options, extend?.(services, peer))
  const run = yield* FiberSet.makeRuntimePromise()

  const connection: Connection = app({
    services,
    peer,
    sessions,
    options,
    onInitialize: (request) => (client = request),
    handle: (effect) =>
      effect.pipe(
        Effect.mapError(toRequestError),
        Effect.catchDefect((defect) =>
          Effect.andThen(Effect.logError("A request failed", defect), Effect.fail(unexpected())),
        ),
        run,
      ),
  }).connect(stream)

  // A delete has a stop and then a call to make.
  const grace = Duration.times(Duration.fromInputUnsafe(services.limits.stopDeadline), 2)
  yield* Effect.addFinalizer(() => {
    connection.close()
    return Effect.timeoutOption(FiberSet.awaitEmpty(workPastDisconnect), grace)
  })
  yield* Effect.promise(() => connection.closed)
}, Effect.scoped)
