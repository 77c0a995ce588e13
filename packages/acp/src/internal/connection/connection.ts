/** One connection, from its first message to its end, in either protocol version. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import { toRequestError, unexpected } from "./errors.ts"
import * as Outbox from "./outbox.ts"
import type { Options, Requirements } from "./agentOptions.ts"
import { chooseSource } from "./chooseSource.ts"
import { type Connection, gather, type Peer } from "./services.ts"
import type { Protocol } from "./protocol.ts"
import * as Sessions from "./openSessions.ts"

/** How long an interrupted connection stays open for the answers of work that has already ended. */
const dueAnswersDeadline = "1 second"

/** Serves until the stream ends, and then lets the stops and answers that the client has sent take effect. */
export const serveIn: (
  protocol: Protocol,
  stream: Acp.Stream,
  options: Options,
) => Effect.Effect<void, never, Requirements> = Effect.fnUntraced(function* (
  protocol: Protocol,
  stream: Acp.Stream,
  options: Options,
) {
  const workPastDisconnect = yield* FiberSet.make()
  let client: Pick<Acp.InitializeRequest, "clientCapabilities" | "clientInfo"> | undefined
  const peer: Peer = {
    connection: () => connection,
    capabilities: () => client?.clientCapabilities ?? {},
    clientInfo: () => client?.clientInfo ?? undefined,
    outbox: yield* Outbox.make(stream.writable, () => connection),
    runPastDisconnect: yield* FiberSet.runtime(workPastDisconnect)(),
  }
  const services = yield* chooseSource(yield* gather, peer, options, protocol.version)
  const sessions = yield* Sessions.make(services, peer, options, protocol.openSession)
  const run = yield* FiberSet.makeRuntimePromise()

  const connection: Connection = protocol
    .app({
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
    })
    .connect({ readable: stream.readable, writable: peer.outbox.writable })

  // A delete first stops the session and then calls the backend, so the wait allows time for both.
  const grace = Duration.times(Duration.fromInputUnsafe(services.limits.stopDeadline), 2)
  yield* Effect.addFinalizer(() => {
    connection.close()
    return Effect.timeoutOption(FiberSet.awaitEmpty(workPastDisconnect), grace)
  })
  const closed = Effect.promise(() => connection.closed)
  // A host may cancel its work and exit at once, and its clients must still get the answers to their prompts.
  yield* Effect.onInterrupt(closed, () =>
    Effect.timeoutOption(Effect.raceFirst(closed, sessions.awaitDueAnswers), dueAnswersDeadline),
  )
}, Effect.scoped)
