/** Chooses where a connection's sessions come from. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Client, Provider } from "../../SessionSource.ts"
import type { Options } from "./agentOptions.ts"
import { makeDefaultSource } from "./defaultSource.ts"
import { withoutChildren } from "./listSessions.ts"
import { optional, type Peer, type PortServices, type Services } from "./services.ts"

const clientOf = (peer: Peer, version: Client["version"]): Client => ({
  version,
  capabilities: peer.capabilities,
  notify: peer.outbox.notifyWithoutWaiting,
  request: (method, params, cancellationSignal) =>
    peer.connection().client.request(method, params, { cancellationSignal }),
})

/** Adds the source to a connection's services. The client stays connected to the source until the scope closes. */
export const chooseSource = Effect.fnUntraced(function* (
  port: PortServices,
  peer: Peer,
  options: Options,
  version: Client["version"],
): Effect.fn.Return<Services, never, Scope.Scope> {
  const defaultSource = makeDefaultSource(port, peer, options)
  const provider = yield* optional(Provider)
  const source = provider ? yield* provider.connect(clientOf(peer, version), defaultSource) : defaultSource
  return {
    ...port,
    source: {
      ...source,
      list: (request) => Effect.flatMap(source.list(request), (page) => withoutChildren(port, page)),
    },
    options: source.options,
    usage: source.usage,
    // A source knows its abilities only after `initialize`, so they are read at each use.
    get history() {
      return source.abilities().forks ? port.history : undefined
    },
  }
})
