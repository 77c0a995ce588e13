/** Requests to the server, and the one place where their failures become `BackendError`s. */
import { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Base64 from "effect/encoding/Base64"
import * as HttpClient from "effect/http/HttpClient"
import type { HttpClientError } from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import type * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import type { Server } from "./serverAddress.ts"
import { Secrets } from "./secrets.ts"

/** A call of the server. */
export type Call<A = void> = Effect.Effect<A, Backend.BackendError>
type Reason = Backend.BackendError["reason"]

/** The error with this reason and message. */
export const refuse = (reason: Reason, message: string): Backend.BackendError =>
  new Backend.BackendError({ reason, message })

/** Answers `undefined` if what the call names does not exist. */
export const ignoreNotFound = <A>(call: Call<A>): Call<A | undefined> =>
  Effect.catchIf(
    call,
    ({ reason }) => reason === "not-found",
    () => Effect.undefined,
  )

/** A request to one of the server's routes. */
export interface Request {
  readonly method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE"
  /** The segments after `/api`, not yet encoded. */
  readonly path: ReadonlyArray<string>
  readonly directory?: string
  readonly query?: Readonly<Record<string, string | number | undefined>>
  readonly headers?: Readonly<Record<string, string>>
  readonly body?: unknown
  /** Set for a POST that changes nothing. */
  readonly readOnly?: boolean
  /**
   * Whether sending the request twice has the same effect as sending it once. By default this holds for every request
   * except a POST that writes.
   */
  readonly repeatable?: boolean
  /**
   * The `_tag`, `type` or `kind` of an error that this caller does not treat as a failure. The result is then
   * `undefined`.
   */
  readonly tolerate?: string
}

/** Sends requests. No error that it returns holds a known secret. */
export interface Http {
  readonly secrets: Secrets
  /** Returns a successful response with its body unread. */
  readonly open: (request: Request) => Call<HttpClientResponse.HttpClientResponse>
  readonly send: (request: Request) => Call
  readonly json: <A>(request: Request, schema: Schema.Decoder<A>) => Call<A>
}

const decodeRefusal = Schema.decodeUnknownOption(
  Schema.fromJsonString(
    Schema.Struct({
      _tag: Schema.String,
      message: Schema.optional(Schema.String),
      type: Schema.optional(Schema.String),
      kind: Schema.optional(Schema.String),
    }),
  ),
)
type Refusal = Option.Option.Value<ReturnType<typeof decodeRefusal>>

const neverConnected =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|ConnectionRefused|UND_ERR_CONNECT_TIMEOUT)$|CERT/

const codeOf = (error: unknown): string | undefined => {
  if (Predicate.hasProperty(error, "code") && Predicate.isString(error.code)) return error.code
  return Predicate.hasProperty(error, "cause") ? codeOf(error.cause) : undefined
}

const isWrite = (request: Request): boolean => request.method !== "GET" && request.readOnly !== true

const isRepeatable = (request: Request): boolean =>
  request.repeatable ?? (request.method !== "POST" || !isWrite(request))

/** This is how a request fails if it takes a pooled socket at the moment when the server closes it for being idle. */
const wasReset = (error: HttpClientError): boolean =>
  /^(ECONNRESET|EPIPE|UND_ERR_SOCKET)$/.test(codeOf(error.reason) ?? "")

const connectionError = (request: Request, error: unknown, origin = "its address"): Backend.BackendError => {
  const code = codeOf(error)
  if (code !== undefined && neverConnected.test(code)) {
    return refuse("unavailable", `Cannot reach OpenCode at ${origin} (${code}). Check that the server is running.`)
  }
  const message = `The connection to OpenCode was lost${code === undefined ? "" : ` (${code})`}.`
  return refuse(isWrite(request) ? "uncertain" : "unavailable", message)
}

const explainRefusal = (request: Request, status: number, refusal: Refusal | undefined): readonly [Reason, string] => {
  const message = refusal?.message || `OpenCode answered with status ${status}.`
  if (status === 401) return ["auth", "The OpenCode server's password is wrong or missing. Check OPENCODE_PASSWORD."]
  if (status === 503) return ["unavailable", "OpenCode is starting or stopping. Try again in a moment."]
  if (status >= 500 && refusal?._tag !== "CommandExecutionError") {
    return [isWrite(request) ? "uncertain" : status === 500 ? "failed" : "unavailable", message]
  }
  // An error without a tag does not come from one of OpenCode's routes, so it does not show that anything is missing.
  if (refusal === undefined) return ["failed", `${message} Check that the URL names an OpenCode 2 server.`]
  switch (refusal._tag) {
    case "CommandExecutionError":
      return ["failed", refusal.message || "The command failed."]
    case "LocationNotFoundError":
      return ["not-found", message.replace("Location", "Directory")]
    case "SessionBusyError":
      return ["busy", message]
  }
  if (status === 404 || refusal.kind === "Params") return ["not-found", message]
  return [status === 400 || status === 409 ? "invalid" : "failed", message]
}

/**
 * A dying server drops its connections before its end is observed. If calls failed at once, each queued prompt in turn
 * would be sent to it and fail. So the failure waits for the end, which is also the better explanation. If the server
 * is still running after three seconds, the call fails with its own message.
 */
const failOnceEnded = ({ ended }: Server, error: Backend.BackendError): Call<never> =>
  ended === undefined
    ? Effect.fail(error)
    : Effect.flatMap(
        Effect.timeoutOrElse(ended, { duration: "3 seconds", orElse: () => Effect.succeed(error.message) }),
        (message) => refuse(error.reason, message),
      )

// URL parsing would resolve a dot segment, and so address another route.
const isAddressable = (segment: string): boolean => !/^\.{0,2}$/.test(segment) && segment.isWellFormed()

/** What all requests to one server have in common. */
interface Address {
  readonly origin: string
  /** The URL under which the routes are. It ends with a slash. */
  readonly api: string
  readonly headers: Readonly<Record<string, string>>
}

/** Adds the password to `secrets`. Gives `undefined` if the URL is not one of HTTP. */
const addressOf = ({ url, password }: Server, secrets: Secrets): Address | undefined => {
  const base = URL.canParse(url) ? new URL(url) : undefined
  if (base === undefined || !/^https?:$/.test(base.protocol)) return undefined
  const secret = password && Redacted.value(password)
  secrets.add(secret)
  return {
    origin: base.origin,
    api: `${base.origin}${base.pathname.replace(/\/+$/, "")}/api/`,
    headers: secret === undefined ? {} : { authorization: `Basic ${Base64.encode(`opencode:${secret}`)}` },
  }
}

/** An Effect for `server` runs before each request. */
export const makeHttp = Effect.fnUntraced(function* (
  server: Server | Call<Server>,
): Effect.fn.Return<Http, never, HttpClient.HttpClient> {
  const client = yield* HttpClient.HttpClient
  const secrets = new Secrets()
  let latest: { readonly server: Server; readonly address: Address | undefined } | undefined

  const execute = Effect.fnUntraced(function* (present: Server, request: Request) {
    if (latest?.server !== present) latest = { server: present, address: addressOf(present, secrets) }
    const { address } = latest
    if (!address) return yield* refuse("invalid", "The OpenCode server's URL must start with http:// or https://.")
    const headers = { ...request.headers, ...address.headers }
    const url = address.api + request.path.map(encodeURIComponent).join("/")
    const urlParams = { ...request.query, "location[directory]": request.directory }
    const bare = HttpClientRequest.make(request.method)(url, { headers, urlParams })
    const send = client.execute(
      request.body === undefined ? bare : HttpClientRequest.bodyJsonUnsafe(bare, request.body),
    )
    return yield* send.pipe(
      // If the second attempt fails too, the first error is kept, because it says that a write may have happened.
      Effect.catchIf(
        (error) => wasReset(error) && isRepeatable(request),
        (first) => Effect.mapError(send, () => first),
      ),
      Effect.catch((error) => failOnceEnded(present, connectionError(request, error.reason, address.origin))),
    )
  })

  /** Gives a response that is successful or tolerated, with the server that sent it. */
  const exchange = Effect.fnUntraced(function* (request: Request) {
    if (!request.path.every(isAddressable)) return yield* refuse("not-found", "OpenCode has nothing with this id.")
    const present = Effect.isEffect(server) ? yield* server : server
    const response = yield* execute(present, request)
    if (response.status < 300) return { present, response }
    const refusal = Option.getOrUndefined(decodeRefusal(yield* Effect.orElseSucceed(response.text, () => "")))
    if (request.tolerate !== undefined && [refusal?._tag, refusal?.type, refusal?.kind].includes(request.tolerate))
      return { present, response }
    const [reason, message] = explainRefusal(request, response.status, refusal)
    const error = refuse(reason, secrets.redact(message))
    return yield* response.status === 503 ? failOnceEnded(present, error) : error
  })

  const body = (request: Request): Call<string | undefined> =>
    Effect.flatMap(exchange(request), ({ present, response }) =>
      response.status >= 300
        ? Effect.undefined
        : Effect.catch(response.text, (error) => failOnceEnded(present, connectionError(request, error.reason))),
    )

  return {
    secrets,
    open: (request) => Effect.map(exchange(request), ({ response }) => response),
    send: (request) => Effect.asVoid(body(request)),
    json: (request, schema) =>
      Effect.flatMap(body(request), (text) =>
        Effect.try((): unknown => (text === undefined ? undefined : JSON.parse(text))).pipe(
          Effect.flatMap(Schema.decodeUnknownEffect(schema)),
          // The decoding error is dropped, since it may quote an API key.
          Effect.mapError(() =>
            refuse(
              isWrite(request) ? "uncertain" : "failed",
              `The answer to /api/${request.path[0]} was not understood. Check that the URL names OpenCode 2.1.2 or later.`,
            ),
          ),
        ),
      ),
  }
})
