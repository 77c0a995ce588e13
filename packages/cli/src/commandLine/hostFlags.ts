/** The flags that say whether, and how, an agent's command uses the user's host. */
import type { ListenFlags } from "@acp-lifetime/bridge/command/listen"
import { takeInterval } from "@acp-lifetime/shared/quantities"
import * as Flag from "effect/cli/Flag"
import * as Result from "effect/Result"

export const optionalText = (name: string, metavar: string, description: string): Flag.Flag<string | undefined> =>
  Flag.String(name).pipe(Flag.withMetavar(metavar), Flag.withDescription(description), Flag.withDefault(undefined))

export const toggle = (name: string, description: string): Flag.Flag<boolean> =>
  Flag.Boolean(name).pipe(Flag.withDescription(description), Flag.withDefault(false))

export const persistFlag = toggle("persist", "Keep a thread's work going even when the editor closes that thread")
export const insecureFlag = toggle("insecure", "Allow an unencrypted connection beyond loopback")

export const hostFlags = {
  ephemeral: toggle("ephemeral", "Use no background host, so that all work ends with the editor"),
  persist: persistFlag,
  idleTimeout: optionalText("idle-timeout", "TIME", "When the unused host exits (default 10m)"),
  listen: optionalText("listen", "HOST:PORT", "Serve your sessions over WebSocket, until this command is ended"),
  origins: Flag.String("allow-origin").pipe(
    Flag.withMetavar("ORIGIN"),
    Flag.withDescription("With --listen: let this web page connect (may be repeated)"),
    Flag.atLeast(0),
  ),
  tlsCert: optionalText("tls-cert", "FILE", "With --listen: the certificate chain, in PEM"),
  tlsKey: optionalText("tls-key", "FILE", "With --listen: its private key"),
  insecure: insecureFlag,
}

export interface HostFlags extends Omit<ListenFlags, "address"> {
  readonly ephemeral: boolean
  readonly persist: boolean
  readonly idleTimeout: string | undefined
  readonly listen: string | undefined
}

/** What this process is. `Ephemeral` serves one editor by itself, and ends with it. */
export type Role =
  | { readonly _tag: "Ephemeral" }
  | { readonly _tag: "Bridge"; readonly idleMillis: number | undefined; readonly onClose: "stop" | "detach" }
  | ({ readonly _tag: "Listening"; readonly idleMillis: number | undefined } & ListenFlags)

const parseIdleTimeout = (typed: string | undefined): Result.Result<number | undefined, string> => {
  if (typed === undefined) return Result.succeed(undefined)
  const interval = Result.getOrUndefined(takeInterval(typed.trim()))
  return interval?.rest === "" && interval.milliseconds >= 1000
    ? Result.succeed(interval.milliseconds)
    : Result.fail("--idle-timeout takes a time of a second or more, such as 90s, 10m or 2h.")
}

/** Fails with a message for the user. */
export const roleOf = (flags: HostFlags, platform: string = process.platform): Result.Result<Role, string> => {
  const { ephemeral, persist, idleTimeout, listen, origins, tlsCert, tlsKey, insecure } = flags
  const needsHost = persist || idleTimeout !== undefined || listen !== undefined
  if (persist && listen !== undefined) return Result.fail("--listen includes --persist. Give only one.")
  if (ephemeral && needsHost) {
    return Result.fail("--ephemeral uses no host, so it does not go with --persist, --idle-timeout or --listen.")
  }
  if (listen === undefined && (origins.length > 0 || tlsCert !== undefined || tlsKey !== undefined || insecure)) {
    return Result.fail("--allow-origin, --tls-cert, --tls-key and --insecure need --listen.")
  }
  if (ephemeral || (platform === "win32" && !needsHost)) return Result.succeed({ _tag: "Ephemeral" })
  return Result.map(parseIdleTimeout(idleTimeout), (idleMillis): Role =>
    listen === undefined
      ? { _tag: "Bridge", idleMillis, onClose: persist ? "detach" : "stop" }
      : { _tag: "Listening", idleMillis, address: listen, origins, tlsCert, tlsKey, insecure },
  )
}
