/** The client for OpenCode's server. It uses node:http, because `fetch` aborts a request that is silent for long. */
import { agentOptions } from "@acp-lifetime/opencode/Launcher"
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import * as HttpClient from "effect/http/HttpClient"
import * as Layer from "effect/Layer"

/** Requests make no spans, because those would record URLs. The sockets close with the layer. */
export const httpLayer: Layer.Layer<HttpClient.HttpClient> = NodeHttpClient.layerNodeHttpOptions(agentOptions).pipe(
  Layer.provide(Layer.succeed(HttpClient.TracerDisabledWhen, () => true)),
)
