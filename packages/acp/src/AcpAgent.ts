/**
 * Serves one client, in ACP v1 or in the preview of v2, as its `initialize` asks. It advertises and uses whichever
 * optional backend services are provided with it.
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
import * as Effect from "effect/Effect"
import type { Stdio } from "effect/Stdio"
import { serveIn } from "./internal/connection/connection.ts"
import * as V1 from "./internal/v1/protocol.ts"
import { makeNegotiation, type Version } from "./internal/connection/negotiation.ts"
import type { Options, Requirements } from "./internal/connection/agentOptions.ts"
import * as StdioStream from "./StdioStream.ts"
import type * as V2 from "./internal/v2/protocol.ts"

export type { Options, Requirements }

let v2: typeof V2 | undefined

/** The code for v2, including the SDK's v2 schemas, is loaded when the first client asks for that version. */
const loadV2: Effect.Effect<typeof V2> = Effect.suspend(() =>
  v2 ? Effect.succeed(v2) : Effect.promise(async () => (v2 = await import("./internal/v2/protocol.ts"))),
)

/**
 * Serves until the connection closes. Closing the connection or interrupting this Effect is a disconnect, which stops
 * nothing in the backend. Stops and answers that the client has already sent still take effect.
 */
export const serve: (stream: Acp.Stream, options?: Options) => Effect.Effect<void, never, Requirements> =
  Effect.fnUntraced(function* (stream: Acp.Stream, options: Options = {}) {
    const negotiation = makeNegotiation(stream)
    for (let version: Version | undefined = 1; version; version = negotiation.next()) {
      const { make } = version === 1 ? V1 : yield* loadV2
      yield* serveIn(yield* make, negotiation.streamFor(version), options)
    }
  })

/**
 * `serve` on standard input and output. Anything else on standard output would corrupt the messages, so once this has
 * started, all that the process prints through `console` goes to standard error. That includes Effect's logs.
 */
export const serveStdio = (options?: Options): Effect.Effect<void, never, Requirements | Stdio> =>
  StdioStream.printToStderr.pipe(
    Effect.andThen(StdioStream.stream),
    Effect.flatMap((stream) => serve(stream, options)),
    Effect.scoped,
  )
