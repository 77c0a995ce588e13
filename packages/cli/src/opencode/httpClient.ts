/** The client for OpenCode's server. It uses node:http, because `fetch` aborts a request that is silent for long. */
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import * as HttpClient from "effect/http/HttpClient"
import * as Layer from "effect/Layer"

/** OpenCode closes a socket that has been idle for 6 s, so ours close well before that. A socket in use is not affected. */
const agentOptions = { keepAlive: true, timeout: 2000 }

/** Requests make no spans, because those would record URLs. The sockets close with the layer. */
export const httpLayer: Layer.Layer<HttpClient.HttpClient> = NodeHttpClient.layerNodeHttpOptions(agentOptions).pipe(
  Layer.provide(Layer.succeed(HttpClient.TracerDisabledWhen, () => true)),
)
