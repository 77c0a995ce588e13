/** Decides which OpenCode server to use, from the flags as people type them. */
import { expandHome } from "@acp-lifetime/shared/paths"
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Result from "effect/Result"
import { basename, resolve } from "node:path"
import { abort, type Exit } from "../process/exit.ts"

export interface Endpoint {
  /** Has no credentials, query or trailing slash, so it may be shown. */
  readonly url: string
  readonly password?: Redacted.Redacted<string> | undefined
}

export type Target =
  | { readonly _tag: "Private"; readonly binary: string }
  | { readonly _tag: "Service"; readonly binary: string }
  | { readonly _tag: "Joined"; readonly binary: string; readonly endpoint: Endpoint }

export interface Input {
  readonly binary?: string | undefined
  readonly server?: string | undefined
  readonly service?: boolean | undefined
  readonly password?: Redacted.Redacted<string> | undefined
}

/** A path is made absolute. A bare name stays as it is, to be looked up in `PATH`. */
const parseBinary = (typed: string): Result.Result<string, string> => {
  const path = expandHome(typed.trim())
  if (path === "") return Result.fail("--opencode-bin is empty. Give the path of the OpenCode binary, or leave it out.")
  return Result.succeed(basename(path) === path ? path : resolve(path))
}

const withScheme = (address: string): string => {
  if (/^:?\d+\/?$/.test(address)) return `http://127.0.0.1:${address.replace(":", "")}`
  return address.includes("://") ? address : `http://${address}`
}

// The message never repeats the address, which may hold a password.
const parseEndpoint = (typed: string, password: Input["password"]): Result.Result<Endpoint, string> =>
  Result.try(() => {
    const url = new URL(withScheme(typed.trim()))
    return { url, secret: decodeURIComponent(url.password) }
  }).pipe(
    // An `@` after the hostname is the end of a password that holds an unescaped `/`, `?` or `#`.
    Result.filterOrFail(
      ({ url }) => /^https?:$/.test(url.protocol) && !`${url.pathname}${url.search}${url.hash}`.includes("@"),
      () => undefined,
    ),
    Result.mapBoth({
      onFailure: () =>
        "--server is not an HTTP address. Give one like http://127.0.0.1:4096, with the password in OPENCODE_PASSWORD.",
      onSuccess: ({ url, secret }) => {
        const value = secret || (password && Redacted.value(password).replace(/[\r\n]+$/, ""))
        return {
          url: url.origin + url.pathname.replace(/\/+$/, ""),
          password: value ? Redacted.make(value) : undefined,
        }
      },
    }),
  )

/** Fails with a message for the user. */
export const parseTarget = (input: Input): Result.Result<Target, string> =>
  Result.flatMap(parseBinary(input.binary ?? "opencode"), (binary): Result.Result<Target, string> => {
    if (input.server === undefined) return Result.succeed({ _tag: input.service ? "Service" : "Private", binary })
    if (input.service) return Result.fail("--server and --service each choose a server. Give only one of them.")
    return Result.map(parseEndpoint(input.server, input.password), (endpoint) => ({ _tag: "Joined", binary, endpoint }))
  })

/** The target that the flags and the environment name. A mistake in them ends the command. */
export const targetOf = (flags: Input): Effect.Effect<Target, Exit> =>
  Config.Redacted("OPENCODE_PASSWORD").pipe(
    // OpenCode reads the same two variables, in this order.
    Config.orElse(() => Config.Redacted("OPENCODE_SERVER_PASSWORD")),
    Config.withDefault(undefined),
    Effect.orDie,
    Effect.flatMap((password) => Effect.fromResult(parseTarget({ ...flags, password }))),
    Effect.catch(abort),
  )
