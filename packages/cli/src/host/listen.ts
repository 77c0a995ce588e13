/** Starts the WebSocket server. This is a file of its own, so that a background host never loads that code. */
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

/** Listens until the scope closes, and returns the URL. Each error names the flag or variable that corrects it. */
export const listen = (options: WebSocketServer.Options): Effect.Effect<string, Problem, Host.Host | Scope.Scope> =>
  Effect.mapBoth(WebSocketServer.listen(options), {
    onSuccess: ({ url }) => url,
    onFailure: ({ reason, message }) => problem(message + remedies[reason]),
  })
