/** Starts the WebSocket server. This is a file of its own, so that a host loads that code only for `--listen`. */
import type { Listener } from "@acp-lifetime/bridge/local/controlProtocol"
import { type Host, WebSocketServer } from "@acp-lifetime/host"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { withRemedy } from "./listenErrors.ts"

/** Listens until the scope closes, and returns the URL. Each error names the flag or variable that corrects it. */
export const listen = (
  { hostname, token, tls, ...rest }: Listener,
  client: Host.Client,
): Effect.Effect<string, string, Host.Host | Scope.Scope> =>
  WebSocketServer.listen({
    ...rest,
    host: hostname,
    token: Redacted.make(token),
    tls: tls && { cert: tls.cert, key: Redacted.make(tls.key) },
    client,
  }).pipe(Effect.mapBoth({ onSuccess: ({ url }) => url, onFailure: withRemedy }))
