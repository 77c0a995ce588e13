/** The flags that make an agent's command a bridge or a host. */
import { takeInterval } from "@acp-lifetime/shared/quantities"
import * as Flag from "effect/cli/Flag"
import * as Result from "effect/Result"

const optionalText = (name: string, metavar: string, description: string): Flag.Flag<string | undefined> =>
  Flag.String(name).pipe(Flag.withMetavar(metavar), Flag.withDescription(description), Flag.withDefault(undefined))

const toggle = (name: string, description: string): Flag.Flag<boolean> =>
  Flag.Boolean(name).pipe(Flag.withDescription(description), Flag.withDefault(false))

export const persistFlag = toggle("persist", "Keep work going after the editor has quit, in a background host")
export const insecureFlag = toggle("insecure", "Allow an unencrypted connection beyond loopback")

export const hostFlags = {
  persist: persistFlag,
  idleTimeout: optionalText("idle-timeout", "TIME", "With --persist: when an unused host exits (default 10m)"),
  isBackgroundHost: Flag.withHidden(toggle("background-host", "Be the host that a bridge has started")),
  listen: optionalText("listen", "HOST:PORT", "Be a host in the foreground, and serve WebSocket"),
  origins: Flag.String("allow-origin").pipe(
    Flag.withMetavar("ORIGIN"),
    Flag.withDescription("With --listen: let this web page connect (may be repeated)"),
    Flag.atLeast(0),
  ),
  tlsCert: optionalText("tls-cert", "FILE", "With --listen: the certificate chain, in PEM"),
  tlsKey: optionalText("tls-key", "FILE", "With --listen: its private key"),
  insecure: insecureFlag,
}

export interface Listen {
  readonly address: string
  readonly origins: ReadonlyArray<string>
  readonly tlsCert: string | undefined
  readonly tlsKey: string | undefined
  readonly insecure: boolean
}

export interface HostFlags extends Omit<Listen, "address"> {
  readonly persist: boolean
  readonly idleTimeout: string | undefined
  readonly isBackgroundHost: boolean
  readonly listen: string | undefined
}

/** What this process is. `Stdio` serves one editor, and ends with it. */
export type Role =
  | { readonly _tag: "Stdio" }
  | { readonly _tag: "Bridge" }
  | { readonly _tag: "Background"; readonly idleMillis: number }
  | ({ readonly _tag: "Listening" } & Listen)

const parseIdleTimeout = (typed: string): Result.Result<number, string> => {
  const interval = Result.getOrUndefined(takeInterval(typed.trim()))
  return interval?.rest === "" && interval.milliseconds >= 1000
    ? Result.succeed(interval.milliseconds)
    : Result.fail("--idle-timeout takes a time of a second or more, such as 90s, 10m or 2h.")
}

/** Fails with a message for the user. */
export const roleOf = (flags: HostFlags): Result.Result<Role, string> => {
  const { persist, idleTimeout, listen, origins, tlsCert, tlsKey, insecure } = flags
  if (persist && listen !== undefined) return Result.fail("--persist and --listen each choose a host. Give only one.")
  if (!persist && idleTimeout !== undefined) return Result.fail("--idle-timeout needs --persist.")
  if (listen !== undefined)
    return Result.succeed({ _tag: "Listening", address: listen, origins, tlsCert, tlsKey, insecure })
  if (origins.length > 0 || tlsCert !== undefined || tlsKey !== undefined || insecure) {
    return Result.fail("--allow-origin, --tls-cert, --tls-key and --insecure need --listen.")
  }
  if (!persist) return Result.succeed({ _tag: "Stdio" })
  return Result.map(parseIdleTimeout(idleTimeout ?? "10m"), (idleMillis): Role =>
    flags.isBackgroundHost ? { _tag: "Background", idleMillis } : { _tag: "Bridge" },
  )
}
