/**
 * The browsers that may use a host's page, and the links with which a new one pairs. The file holds only digests, so
 * reading it lets nobody in. Listing and revoking need no server.
 *
 * @example
 * ```ts
 * import { Pairings } from "acp-lifetime/host"
 * import { Effect } from "effect"
 *
 * const revokeFirst = Effect.gen(function* () {
 *   const pairings = Pairings.make("/var/lib/my-host/browsers.json")
 *   const [first] = yield* pairings.list
 *   if (first) yield* pairings.revoke(first.id)
 * })
 * ```
 */
import { createHash, randomBytes } from "node:crypto"
import { existsSync, readFileSync } from "node:fs"
import type { Duplex } from "node:stream"
import { messageOf } from "@acp-lifetime/shared/messageOf"
import { writePrivateJson } from "@acp-lifetime/shared/privateFile"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"

/** A paired browser. `name` is such as "Safari on iPhone", and `pairedAt` is in milliseconds since the epoch. */
export const Browser = Schema.Struct({ id: Schema.String, name: Schema.String, pairedAt: Schema.Number })
export type Browser = typeof Browser.Type

/** The file could not be read or written. */
export class PairingsError extends Schema.TaggedError<PairingsError>()("PairingsError", { message: Schema.String }) {}

/** The paired browsers of one file. */
export interface Pairings {
  /** Oldest first. */
  readonly list: Effect.Effect<ReadonlyArray<Browser>, PairingsError>
  /** Forgets a browser, and cuts the sockets that `admit` has let in for it. */
  readonly revoke: (id: string) => Effect.Effect<void, PairingsError>
  /** Revokes every browser and every unused secret. It also replaces a file that cannot be read. */
  readonly revokeAll: Effect.Effect<void, PairingsError>
  /** Makes a secret that pairs one browser within five minutes. It is kept in memory only. */
  readonly invite: Effect.Effect<string>
  /**
   * Uses up a secret, and gives the browser's credential, or `undefined` if the secret is unknown, used or too old. A
   * browser that shows a valid `credential` keeps it, and is not listed twice.
   */
  readonly pair: (
    secret: string,
    browser: { readonly name: string; readonly credential?: string | undefined },
  ) => Effect.Effect<string | undefined, PairingsError>
  /** Whether the credential is a paired browser's. If it is, revoking that browser destroys the socket. */
  readonly admit: (credential: string, socket: Duplex) => Effect.Effect<boolean, PairingsError>
}

const secretLifetimeMillis = 5 * 60_000

const Stored = Schema.Struct({ ...Browser.fields, digest: Schema.String })
type Stored = typeof Stored.Type

const decodeFile = Schema.decodeUnknownSync(
  Schema.fromJsonString(Schema.Struct({ version: Schema.Literal(1), browsers: Schema.Array(Stored) })),
)

const newSecret = (): string => randomBytes(32).toString("base64url")

/** Only digests are compared, so the time that a comparison takes tells nothing of a secret. */
const digestOf = (secret: string): string => createHash("sha256").update(secret).digest("hex")

/** The pairings in a file, which need not exist yet. Each call reads it anew, so another process may revoke a browser. */
export function make(file: string): Pairings {
  /** The time at which each unused secret expires, by its digest. */
  const secrets = new Map<string, number>()
  /** The id of the browser behind each open socket. */
  const sockets = new Map<Duplex, string>()

  const read = (): ReadonlyArray<Stored> => (existsSync(file) ? decodeFile(readFileSync(file, "utf8")).browsers : [])

  function write(browsers: ReadonlyArray<Stored>): void {
    writePrivateJson(file, { version: 1, browsers })
    for (const [socket, id] of sockets) if (!browsers.some((browser) => browser.id === id)) socket.destroy()
  }

  /** The work is synchronous, so no other call comes between its read and its write. */
  const withFile = <A>(work: () => A): Effect.Effect<A, PairingsError> =>
    Effect.try({
      try: work,
      catch: (cause) =>
        new PairingsError({ message: `Cannot use the paired browsers in ${file}: ${messageOf(cause)}` }),
    })

  const holderOf = (credential: string): Stored | undefined => {
    const digest = digestOf(credential)
    return read().find((browser) => browser.digest === digest)
  }

  function add(name: string, pairedAt: number): string {
    const credential = newSecret()
    write([...read(), { id: randomBytes(4).toString("hex"), name, pairedAt, digest: digestOf(credential) }])
    return credential
  }

  return {
    list: withFile(() => read().map(({ digest: _, ...browser }) => browser)),
    revoke: (id) => withFile(() => write(read().filter((browser) => browser.id !== id))),
    revokeAll: withFile(() => {
      secrets.clear()
      write([])
    }),
    invite: Effect.map(Clock.currentTimeMillis, (now) => {
      for (const [digest, expiry] of secrets) if (expiry <= now) secrets.delete(digest)
      const secret = newSecret()
      secrets.set(digestOf(secret), now + secretLifetimeMillis)
      return secret
    }),
    pair: (secret, { name, credential }) =>
      Effect.flatMap(Clock.currentTimeMillis, (now) =>
        withFile(() => {
          if ((secrets.get(digestOf(secret)) ?? now) <= now) return undefined
          const paired = credential !== undefined && holderOf(credential) ? credential : add(name, now)
          secrets.delete(digestOf(secret))
          return paired
        }),
      ),
    admit: (credential, socket) =>
      withFile(() => {
        const browser = holderOf(credential)
        if (!browser || socket.destroyed) return false
        sockets.set(socket, browser.id)
        socket.once("close", () => sockets.delete(socket))
        return true
      }),
  }
}
