/**
 * Serves the page for browsers: its files, the pairing of a browser, and the sessions for those that are paired. A
 * paired browser can reach every session, and can run commands as the host's user.
 *
 * @example
 * ```ts
 * import { Pairings, WebServer } from "acp-lifetime/host"
 * import { Effect } from "effect"
 *
 * // This needs `Lifetime.layer` and a backend.
 * const main = Effect.gen(function* () {
 *   const page = yield* WebServer.listen({ host: "127.0.0.1", port: 7701, pairings: Pairings.make("browsers.json") })
 *   yield* Effect.log(yield* page.link)
 *   return yield* Effect.never
 * }).pipe(Effect.scoped)
 * ```
 */
import type { IncomingMessage, ServerResponse } from "node:http"
import { fileURLToPath } from "node:url"
import { messageOf } from "@acp-lifetime/shared/messageOf"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import { makeFailedLogins, type Refusal, tokenOf } from "./internal/socket/guards.ts"
import { type Address, ListenError, makeHttpServer } from "./internal/socket/httpServer.ts"
import { browserName } from "./internal/web/browserName.ts"
import { readPage, sendFile } from "./internal/web/files.ts"
import { isKnownHost, originsOf, parsePublicUrl } from "./internal/web/origins.ts"
import type { Pairings } from "./Pairings.ts"
import * as SessionServer from "./SessionServer.ts"

export { ListenError }

/** Where to listen, and whom to let in. */
export interface Options extends Address {
  readonly pairings: Pairings
  /** The origin under which a tunnel or a reverse proxy offers the page, such as `https://agents.example.com`. */
  readonly publicUrl?: string | undefined
  /** Wrong secrets and credentials from one address in a minute. The default is 10. */
  readonly failedLogins?: number | undefined
  /** The folder of the built page. The default is this package's `dist/web`, so a program that is bundled must give it. */
  readonly files?: string | undefined
}

/** A server that is listening. */
export interface WebServer {
  /** Where a paired browser finds the page. */
  readonly url: string
  readonly port: number
  /** Makes a link that pairs one browser within five minutes. The secret is in its fragment, which no proxy is sent. */
  readonly link: Effect.Effect<string>
}

const maxConnections = 1024

/** The page may load its own script, style and icon, and may talk to its host. It cannot turn a string into markup. */
const policy = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join("; ")

const commonHeaders = new Map([
  ["content-security-policy", policy],
  ["cross-origin-opener-policy", "same-origin"],
  ["cross-origin-resource-policy", "same-origin"],
  ["referrer-policy", "same-origin"],
  ["x-content-type-options", "nosniff"],
  ["x-dns-prefetch-control", "off"],
  ["cache-control", "no-store"],
])

/** A proxy that rewrites `Host` passes that check, and so fails only the check of `Origin`. */
const unknownName: Refusal = {
  status: 403,
  message: "The page is not served under this name. Behind a tunnel or a proxy, give the host its public URL.",
}

const sendText = (response: ServerResponse, { status, message }: Refusal): void =>
  void response.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(message)

/** Listens until the scope closes. */
export const listen = Effect.fnUntraced(function* (
  options: Options,
): Effect.fn.Return<WebServer, ListenError, SessionServer.Requirements | Scope.Scope> {
  const { pairings, publicUrl, insecure = false } = options
  const publicOrigins = publicUrl === undefined ? [] : [yield* parsePublicUrl(publicUrl, insecure)]
  const files = yield* Effect.tryPromise({
    try: () => readPage(options.files ?? fileURLToPath(new URL("../../../web", import.meta.url))),
    catch: (cause) =>
      new ListenError({ reason: "files", message: `The page's files cannot be read (${messageOf(cause)}).` }),
  })
  const clock = yield* Clock.clockWith(Effect.succeed)
  const failedLogins = makeFailedLogins(options.failedLogins ?? 10)
  const refuseLogin = (request: IncomingMessage): Refusal =>
    failedLogins.refuse(request, Number(clock.monotonicTimeNanosUnsafe() / 1_000_000n))
  const run = yield* FiberSet.makeRuntimePromise()
  const { server, start } = yield* makeHttpServer(options, maxConnections)
  const port = yield* start
  const origins = [...publicOrigins, ...originsOf(options, port)]

  const pair = Effect.fnUntraced(
    function* (request: IncomingMessage) {
      const { headers } = request
      const credential = yield* pairings.pair(tokenOf(request), {
        name: browserName(headers["user-agent"]),
        credential: headers["acp-lifetime-credential"]?.toString(),
      })
      return credential === undefined ? refuseLogin(request) : { status: 200, message: credential }
    },
    Effect.catch(({ message }) =>
      Effect.as(Effect.logError(message), {
        status: 500,
        message: "The host could not store the pairing. See its log.",
      }),
    ),
  )

  server.on("request", (request, response) => {
    response.setHeaders(commonHeaders)
    const { method, headers } = request
    const path = request.url?.split("?", 1)[0] ?? ""
    const file = files.get(path)
    if (!isKnownHost(origins, headers.host)) return sendText(response, unknownName)
    // The origin comes before the secret, so that a web page cannot use up the failures of the user's own address.
    if (headers.origin !== undefined && !origins.includes(headers.origin)) return sendText(response, unknownName)
    if (file && (method === "GET" || method === "HEAD")) return sendFile(request, response, file)
    if (path !== "/pair" || method !== "POST") return sendText(response, { status: 404, message: "Not found." })
    run(pair(request)).then(
      (answer) => sendText(response, answer),
      () => response.destroy(),
    )
  })

  yield* SessionServer.mount({
    server,
    origins,
    authorize: async ({ token = "", request }) => {
      if (!isKnownHost(origins, request.headers.host)) return false
      const isAdmitted = await run(pairings.admit(token, request.socket))
      if (!isAdmitted) refuseLogin(request)
      return isAdmitted
    },
  })

  const url = `${origins[0]}/`
  return { url, port, link: Effect.map(pairings.invite, (secret) => `${url}#pair=${secret}`) }
})
