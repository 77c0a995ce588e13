/**
 * The client for OpenCode's server. Unlike `fetch`, node:http holds a silent request for any time. Effect's own client
 * for it starts three fibers and an abort signal for each request, and opening a session takes ten requests.
 *
 * It sends only bodies that are in memory, makes no spans, since those would record URLs, and counts on its callers to
 * read each response.
 */
import { NodeHttpIncomingMessage } from "@effect/platform-node/NodeHttpIncomingMessage"
import * as Effect from "effect/Effect"
import * as Cookies from "effect/http/Cookies"
import * as HttpClient from "effect/http/HttpClient"
import { DecodeError, HttpClientError, InvalidUrlError, TransportError } from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { pipeArguments } from "effect/Pipeable"
import type { Agent, IncomingMessage } from "node:http"

type Request = HttpClientRequest.HttpClientRequest
type Call<A> = Effect.Effect<A, HttpClientError>

/** OpenCode closes a socket that has been idle for 6 s, so ours go well before that. A socket in use is not affected. */
const agentOptions = { keepAlive: true, timeout: 2000 }

class Response extends NodeHttpIncomingMessage<HttpClientError> implements HttpClientResponse.HttpClientResponse {
  readonly [HttpClientResponse.TypeId] = HttpClientResponse.TypeId
  readonly request: Request
  readonly url: string
  readonly status: number
  #text: string | undefined

  constructor(request: Request, url: URL, source: IncomingMessage) {
    super(source, (cause) => new HttpClientError({ reason: new DecodeError({ request, response: this, cause }) }))
    this.request = request
    this.url = url.href
    this.status = source.statusCode ?? 0
  }

  override get text(): Call<string> {
    const { source } = this
    return Effect.callback((resume) => {
      const chunks: Array<Buffer> = []
      const finish = (): void =>
        resume(
          source.readableEnded
            ? Effect.succeed((this.#text ??= Buffer.concat(chunks).toString()))
            : Effect.fail(this.onError(source.errored)),
        )
      if (source.closed) return finish()
      // Unlike `end`, `close` comes when the socket is free for the next request.
      source.on("data", (chunk: Buffer) => chunks.push(chunk)).on("close", finish)
      return Effect.sync(() => source.destroy())
    })
  }

  get cookies(): Cookies.Cookies {
    return Cookies.fromSetCookie(this.source.headers["set-cookie"] ?? [])
  }

  get formData(): Call<never> {
    return Effect.fail(this.onError("This client reads no form data."))
  }

  get upgrade(): Call<never> {
    return Effect.fail(this.onError("This client upgrades no connection."))
  }

  toJSON(): unknown {
    return { status: this.status }
  }

  pipe(): unknown {
    return pipeArguments(this, arguments)
  }
}

function execute(agents: Map<string, Agent>, request: Request): Call<HttpClientResponse.HttpClientResponse> {
  const { method, headers, body } = request
  const url = Option.getOrUndefined(HttpClientRequest.toUrl(request))
  if (!url) return Effect.fail(new HttpClientError({ reason: new InvalidUrlError({ request }) }))
  if (body._tag !== "Empty" && body._tag !== "Uint8Array") return Effect.die(`A ${body._tag} body cannot be sent.`)
  return Effect.callback((resume) => {
    // These modules are loaded at the first request, which comes after the answer to `initialize`.
    const transport = process.getBuiltinModule(url.protocol === "https:" ? "node:https" : "node:http")
    const agent = agents.get(url.protocol) ?? new transport.Agent(agentOptions)
    agents.set(url.protocol, agent)
    const outgoing = transport
      .request(url, { agent, method, headers })
      .on("response", (incoming) => resume(Effect.succeed(new Response(request, url, incoming))))
      .on("error", (cause) =>
        resume(Effect.fail(new HttpClientError({ reason: new TransportError({ request, cause }) }))),
      )
      .end(body._tag === "Empty" ? undefined : body.body)
    return Effect.sync(() => outgoing.destroy())
  })
}

/** Its sockets close with the layer. */
export const httpLayer: Layer.Layer<HttpClient.HttpClient> = Layer.effect(
  HttpClient.HttpClient,
  Effect.gen(function* () {
    const agents = new Map<string, Agent>()
    yield* Effect.addFinalizer(() => Effect.sync(() => agents.forEach((agent) => agent.destroy())))
    return HttpClient.makeWith<HttpClientError, never, HttpClientError, never>(
      Effect.flatMap((request) => execute(agents, request)),
      Effect.succeed,
    )
  }),
)
