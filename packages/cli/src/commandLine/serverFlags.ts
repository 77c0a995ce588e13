/** The flags that choose an OpenCode server. */
import * as Flag from "effect/cli/Flag"

export const serverFlags = {
  server: Flag.String("server").pipe(
    Flag.withMetavar("URL"),
    Flag.withDescription("Join a running OpenCode server, with its password in OPENCODE_PASSWORD"),
    Flag.withDefault(undefined),
  ),
  service: Flag.Boolean("service").pipe(
    Flag.withDescription("Join OpenCode's background service, and start it if it is not running"),
    Flag.withDefault(false),
  ),
  binary: Flag.String("opencode-bin").pipe(
    Flag.withMetavar("PATH"),
    Flag.withDescription("The OpenCode binary, instead of the opencode on PATH"),
    Flag.withDefault(undefined),
  ),
}
