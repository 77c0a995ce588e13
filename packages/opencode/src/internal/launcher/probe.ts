/** Asks a server what it is, and turns each way of failing into a cause and a remedy. */
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import type { HttpClientError } from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { type Problem, problem } from "./problem.ts"
import type { Server } from "../transport/serverAddress.ts"

const Info = Schema.Struct({ version: Schema.String })
const isSystemError = Schema.is(Schema.Struct({ code: Schema.String }))

/** Node's name for a failure of the connection, such as `ECONNREFUSED`. */
export const errorCode = ({ reason }: HttpClientError): string =>
  isSystemError(reason.cause) ? reason.cause.code : reason._tag

export const authorize =
  ({ password }: Server) =>
  (request: HttpClientRequest.HttpClientRequest): HttpClientRequest.HttpClientRequest =>
    password ? HttpClientRequest.basicAuth(request, "opencode", password) : request

/** Returns the server's version once it is ready. */
export const probe = Effect.fnUntraced(function* (
  endpoint: Server,
): Effect.fn.Return<string, Problem, HttpClient.HttpClient> {
  const { url, password } = endpoint
  const unreachable = (cause: string): Problem =>
    problem(`Cannot reach OpenCode at ${url} (${cause}). Start it with "opencode serve", or correct the address.`)
  const foreign = problem(
    `${url} is not an OpenCode 2 server. Correct the address, or upgrade it if it is OpenCode 1.x.`,
  )

  const { version } = yield* HttpClient.execute(authorize(endpoint)(HttpClientRequest.get(`${url}/api/info`))).pipe(
    // Reading the body frees the connection.
    Effect.tap((response) => response.text),
    Effect.mapError((error) => unreachable(errorCode(error))),
    // OpenCode answers 503 while it starts.
    Effect.repeat({
      while: ({ status }) => status === 503,
      schedule: Schedule.passthrough(Schedule.spaced("50 millis")),
    }),
    Effect.flatMap((response) => {
      if (response.status === 401) {
        const cause = password ? "refused the password" : "needs a password"
        return Effect.fail(problem(`OpenCode at ${url} ${cause}. Set OPENCODE_PASSWORD to the server's password.`))
      }
      if (response.status >= 500) return Effect.fail(unreachable(`HTTP ${response.status}`))
      return Effect.mapError(HttpClientResponse.schemaBodyJson(Info)(response), () => foreign)
    }),
    Effect.timeoutOrElse({ duration: "8 seconds", orElse: () => Effect.fail(unreachable("no answer in 8 seconds")) }),
  )
  return version.startsWith("1.") ? yield* foreign : version
})
