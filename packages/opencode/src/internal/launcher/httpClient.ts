/** A client for the private server. It uses node:http, because `fetch` aborts a request that is silent for five minutes. */
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import { HttpClientError, TransportError } from "effect/http/HttpClientError"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as Layer from "effect/Layer"
import { Agent, type IncomingMessage, request as send } from "node:http"
import { Readable } from "node:stream"

/** OpenCode closes a socket that has been idle for 6 s, so ours close well before that. A socket in use is not affected. */
export const agentOptions = { keepAlive: true, timeout: 2000 }

const webResponseOf = (incoming: IncomingMessage): Response => {
  const status = incoming.statusCode ?? 500
  const headers = Object.entries(incoming.headers).map(([name, value]): [string, string] => [name, String(value)])
  if (status !== 204) return new Response(Readable.toWeb(incoming) as ReadableStream<Uint8Array>, { status, headers })
  incoming.resume()
  return new Response(null, { status, headers })
}

/** The backend sends only JSON, so a request's body is bytes or nothing. Requests make no spans, which would record URLs. */
const clientOn = (agent: Agent): HttpClient.HttpClient =>
  HttpClient.make((request, url, signal) =>
    Effect.callback<HttpClientResponse.HttpClientResponse, HttpClientError>((resume) => {
      send(url, { agent, signal, method: request.method, headers: request.headers })
        .on("response", (incoming) =>
          resume(Effect.sync(() => HttpClientResponse.fromWeb(request, webResponseOf(incoming)))),
        )
        .on("error", (cause) =>
          resume(Effect.fail(new HttpClientError({ reason: new TransportError({ request, cause }) }))),
        )
        .end(request.body._tag === "Uint8Array" ? request.body.body : undefined)
    }),
  ).pipe(HttpClient.transformResponse(Effect.provideService(HttpClient.TracerDisabledWhen, () => true)))

/** The sockets close with the Layer. */
export const httpLayer: Layer.Layer<HttpClient.HttpClient> = Layer.effect(
  HttpClient.HttpClient,
  Effect.acquireRelease(
    Effect.sync(() => new Agent(agentOptions)),
    (agent) => Effect.sync(() => agent.destroy()),
  ).pipe(Effect.map(clientOn)),
)
