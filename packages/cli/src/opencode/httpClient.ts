/** The client for OpenCode's server. It uses node:http, because `fetch` aborts a request that is silent for long. */
import { agentOptions } from "@acp-lifetime/opencode/Launcher"
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import * as Layer from "effect/Layer"

const withoutSpans = (client: HttpClient.HttpClient): HttpClient.HttpClient =>
  HttpClient.transformResponse(
    client,
    Effect.provideService(HttpClient.TracerDisabledWhen, () => true),
  )

/**
 * Requests make no spans, because those would record URLs. The sockets close with the layer. Effect's own Layer for this
 * client would copy the whole context for each request.
 */
export const httpLayer: Layer.Layer<HttpClient.HttpClient> = Layer.effect(
  HttpClient.HttpClient,
  Effect.map(NodeHttpClient.makeNodeHttp, withoutSpans),
).pipe(Layer.provide(NodeHttpClient.layerAgentOptions(agentOptions)))
