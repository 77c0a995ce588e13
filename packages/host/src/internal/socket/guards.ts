/** Decides who may open a WebSocket. Whoever gets in can run commands as the user. */
import { Buffer } from "node:buffer"
import { createHash, timingSafeEqual } from "node:crypto"
import type { IncomingMessage } from "node:http"
import * as Effect from "effect/Effect"

/** An HTTP answer in place of the upgrade. */
export interface Refusal {
  readonly status: number
  readonly message: string
}

export interface Rules {
  readonly token: string
  readonly origins: ReadonlyArray<string>
  /** How many wrong tokens one address may send in a minute. */
  readonly failedLogins: number
}

/** A browser cannot set a header, so it offers a subprotocol that is this prefix and the token in base64url. */
export const tokenProtocolPrefix = "bearer."

const minuteMillis = 60_000
const rememberedAddresses = 10_000
/** A token this long is taken to be random. Guessing it is hopeless, so other people's failures need not lock its holder out. */
const unguessableLength = 32

/** Digests have one length, so comparing them tells nothing of the token's. */
const digest = (text: string): Buffer => createHash("sha256").update(text).digest()

export const protocolsOf = ({ headers }: IncomingMessage): ReadonlyArray<string> =>
  (headers["sec-websocket-protocol"] ?? "").split(",").map((protocol) => protocol.trim())

/** An origin as a browser sends it, whatever letter case, default port or final slash it was written with. */
export const parseOrigin = (typed: string): Effect.Effect<string, string> => {
  const url = URL.canParse(typed) ? new URL(typed) : undefined
  if (url?.host && !url.host.includes("*")) return Effect.succeed(`${url.protocol}//${url.host}`)
  const message = `"${typed}" is not an origin. Give one like https://app.example.com or http://localhost:5173.`
  return Effect.fail(message)
}

export const tokenOf = (request: IncomingMessage): string => {
  const bearer = /^bearer +(.+)$/i.exec(request.headers.authorization ?? "")?.[1]
  const offered = protocolsOf(request).find((protocol) => protocol.startsWith(tokenProtocolPrefix)) ?? ""
  return bearer ?? Buffer.from(offered.slice(tokenProtocolPrefix.length), "base64url").toString()
}

export const foreignOrigin: Refusal = { status: 403, message: "This origin is not allowed." }

/** The failed logins of each address. `now` is in milliseconds, on a clock that never steps back. */
export interface FailedLogins {
  readonly isLockedOut: (request: IncomingMessage, now: number) => boolean
  /** Counts one more failure, and gives the answer to it. */
  readonly refuse: (request: IncomingMessage, now: number) => Refusal
}

/** An address is locked out for the rest of the minute in which it has failed `limit` times. */
export function makeFailedLogins(limit: number): FailedLogins {
  /** For each address, its failures in the minute that began with the first of them. The oldest minute comes first. */
  const failures = new Map<string | undefined, { readonly since: number; count: number }>()

  const recordOf = ({ socket }: IncomingMessage, now: number): { readonly since: number; count: number } => {
    for (const [address, { since }] of failures) {
      if (now - since < minuteMillis && failures.size < rememberedAddresses) break
      failures.delete(address)
    }
    return failures.get(socket.remoteAddress) ?? { since: now, count: 0 }
  }

  return {
    isLockedOut: (request, now) => recordOf(request, now).count >= limit,
    refuse: (request, now) => {
      const record = recordOf(request, now)
      if (record.count >= limit) {
        return { status: 429, message: "There were too many failed logins. Try again in a minute." }
      }
      record.count++
      failures.set(request.socket.remoteAddress, record)
      return { status: 401, message: "The token is wrong or missing." }
    },
  }
}

/** The result checks one request. `now` is in milliseconds, on a clock that never steps back. */
export const makeGuard = (rules: Rules): ((request: IncomingMessage, now: number) => Refusal | undefined) => {
  const expected = digest(rules.token)
  const failedLogins = makeFailedLogins(rules.failedLogins)
  return (request, now) => {
    // The origin comes first, so that a web page cannot use up the failures of the user's own address.
    const { origin } = request.headers
    if (origin !== undefined && !rules.origins.includes(origin)) return foreignOrigin
    const isRight = timingSafeEqual(digest(tokenOf(request)), expected)
    const mayEnter = rules.token.length >= unguessableLength || !failedLogins.isLockedOut(request, now)
    return isRight && mayEnter ? undefined : failedLogins.refuse(request, now)
  }
}
