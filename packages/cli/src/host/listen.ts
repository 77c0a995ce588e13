/** The WebSocket server is loaded from here, so that a background host does without its code. */
import { type Host, WebSocketServer } from "@acp-lifetime/host"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Problem, problem } from "../process/problem.ts"

const remedies = {
  token: " Correct ACP_LIFETIME_TOKEN.",
  origin: "",
  unencrypted: " Use an SSH tunnel, give --tls-cert and --tls-key, or accept the risk with --insecure.",
  tls: "",
  address: " Give --listen another address, or port 0 for a free port.",
}

/** Returns the URL. */
export const listen = (options: WebSocketServer.Options): Effect.Effect<string, Problem, Host.Host | Scope.Scope> =>
  Effect.mapBoth(WebSocketServer.listen(options), {
    onSuccess: ({ url }) => url,
    onFailure: ({ reason, message }) => problem(message + remedies[reason]),
  })
