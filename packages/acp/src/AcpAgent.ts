/**
 * Serves ACP v1 to one client. It advertises and uses whichever optional backend services are provided with it.
 *
 * @example
 * ```ts
 * import { AcpAgent, AcpTranslation } from "acp-lifetime/acp"
 * import { Effect } from "effect"
 *
 * // Still needs a backend under `Lifetime.layer`, and a `Stdio`.
 * const main = AcpAgent.serveStdio({ info: { name: "my-agent", version: "1.0.0" } }).pipe(
 *   Effect.provide(AcpTranslation.layer),
 * )
 * ```
 */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type { Stdio } from "effect/Stdio"
import { toRequestError, unexpected } from "./internal/errors.ts"
import { app } from "./internal/methods.ts"
import type { Options, Requirements } from "./internal/options.ts"
import { gather, type Peer } from "./internal/services.ts"
import * as Sessions from "./internal/sessions.ts"
import * as StdioStream from "./internal/stdio.ts"

export type { Options, Requirements }

/**
 * Serves until the connection closes. That, like interrupting it, is a disconnect: it stops nothing in the backend,
 * but first lets the stops and answers that the client has already sent take effect.
 */
export const serve: (stream: Acp.Stream, options?: Options) => Effect.Effect<void, never, Requirements> =
  Effect.fnUntraced(function* (stream: Acp.Stream, options: Options = {}) {
    const services = yield* gather
    const workPastDisconnect = yield* FiberSet.make()
    let client: Pick<Acp.InitializeRequest, "clientCapabilities" | "clientInfo"> | undefined
    const peer: Peer = {
      connection: () => connection,
      capabilities: () => client?.clientCapabilities ?? {},
      clientInfo: () => client?.clientInfo ?? undefined,
      runPastDisconnect: yield* FiberSet.runtime(workPastDisconnect)(),
    }
    const sessions = yield* Sessions.make(services, peer, options)
    const run = yield* FiberSet.makeRuntimePromise()

    const connection: Acp.AgentConnection = app({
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

/** `serve` on standard input and output. Nothing else may write to the latter, so send logs to standard error. */
export const serveStdio = (options?: Options): Effect.Effect<void, never, Requirements | Stdio> =>
  Effect.scoped(Effect.flatMap(StdioStream.stream, (stream) => serve(stream, options)))
