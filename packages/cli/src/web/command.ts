/** The flags of `acp-lifetime web`. Its code is loaded on demand. */
import { messageOf } from "@acp-lifetime/shared/messageOf"
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import { insecureFlag, optionalText, toggle } from "../commandLine/hostFlags.ts"
import { abort } from "../process/exit.ts"

export const web = Command.make(
  "web",
  {
    listen: optionalText("listen", "HOST:PORT", "Where to serve the page (default 127.0.0.1:7701)"),
    publicUrl: optionalText("public-url", "URL", "The address under which a tunnel or a reverse proxy offers the page"),
    tlsCert: optionalText("tls-cert", "FILE", "The certificate chain, in PEM"),
    tlsKey: optionalText("tls-key", "FILE", "Its private key"),
    insecure: insecureFlag,
    list: toggle("list", "List the paired browsers"),
    revoke: optionalText("revoke", "ID", 'Unpair a browser that --list shows, or "all"'),
    off: toggle("off", "Stop serving the page"),
  },
  (flags) =>
    Effect.tryPromise({ try: async () => (await import("./runWeb.ts")).runWeb(flags), catch: messageOf }).pipe(
      Effect.catch(abort),
    ),
).pipe(Command.withDescription("Serve the page for your phone and browser, and print a link that pairs one"))
