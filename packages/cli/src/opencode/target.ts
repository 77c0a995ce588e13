/** Decides which OpenCode server to use, from the flags as people type them. */
import { binaryOf, openCodeLaunch } from "@acp-lifetime/bridge/command/plainEditor"
import type { Editor, Place } from "@acp-lifetime/bridge/local/controlProtocol"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Result from "effect/Result"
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

/** The directory and the whole environment in which a server is started. */
export interface Surroundings {
  readonly cwd: string
  readonly env: Readonly<Record<string, string>>
}

export interface Input {
  readonly binary?: string | undefined
  readonly server?: string | undefined
  readonly service?: boolean | undefined
  readonly password?: Redacted.Redacted<string> | undefined
}

const parseBinary = (typed: string): Result.Result<string, string> =>
  typed.trim() === ""
    ? Result.fail("--opencode-bin is empty. Give the path of the OpenCode binary, or leave it out.")
    : Result.succeed(binaryOf(typed))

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

/** OpenCode reads the same two variables, in this order. */
const passwordIn = (env: Readonly<Record<string, string | undefined>>): Input["password"] => {
  const password = env.OPENCODE_PASSWORD || env.OPENCODE_SERVER_PASSWORD
  return password ? Redacted.make(password) : undefined
}

/** The target that the flags and the environment name. A mistake in them ends the command. */
export const targetOf = (flags: Input): Effect.Effect<Target, Exit> =>
  Effect.catch(Effect.fromResult(parseTarget({ ...flags, password: passwordIn(process.env) })), abort)

/** The launch that has the host start or join this target. A password travels in the variables, which are never stored. */
export function launchFor(target: Target): Editor["launch"] {
  const endpoint = target._tag === "Joined" ? target.endpoint : undefined
  const launch = openCodeLaunch({
    ...(target.binary !== "opencode" && { "opencode-bin": target.binary }),
    ...(target._tag === "Service" && { service: "true" }),
    ...(endpoint && { server: endpoint.url }),
  })
  if (!endpoint?.password) return launch
  return { ...launch, env: { ...launch.env, OPENCODE_PASSWORD: Redacted.value(endpoint.password) } }
}

/** The reverse of `launchFor`. */
export const targetOfLaunch = ({ flags, env }: Place): Result.Result<Target, string> =>
  parseTarget({
    binary: flags["opencode-bin"],
    server: flags.server,
    service: flags.service !== undefined,
    password: passwordIn(env),
  })
