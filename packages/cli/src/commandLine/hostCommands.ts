/** The subcommands that talk to a host. Their code is loaded on demand. */
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import { abort, type Exit } from "../process/exit.ts"
import { insecureFlag } from "./hostFlags.ts"
import type * as Manage from "../host/manage.ts"

const print = (action: (manage: typeof Manage) => Promise<string>): Effect.Effect<void, Exit> =>
  Effect.tryPromise({
    try: () => import("../host/manage.ts").then(action),
    catch: (error) => (error as Error).message,
  }).pipe(Effect.matchEffect({ onSuccess: Console.log, onFailure: abort }))

const connect = Command.make(
  "connect",
  {
    url: Argument.String("URL").pipe(Argument.withDescription("What --listen has printed")),
    insecure: insecureFlag,
    // An editor adds this flag when the user chooses a login method that the host has offered.
    login: Flag.Boolean("login").pipe(Flag.withHidden, Flag.withDefault(false)),
  },
  ({ url, insecure, login }) =>
    login
      ? abort('The login belongs to the host. Run "opencode auth login", or its agent\'s login, on its machine.')
      : Effect.promise(async () =>
          (await import("@acp-lifetime/bridge/command/connect")).runConnectBridge(url, insecure),
        ),
).pipe(Command.withDescription("Serve a listening host on stdin and stdout, with its token in ACP_LIFETIME_TOKEN"))

const ps = Command.make(
  "ps",
  { json: Flag.Boolean("json").pipe(Flag.withDescription("Print JSON"), Flag.withDefault(false)) },
  ({ json }) => Effect.promise(async () => (await import("../ps/ps.ts")).runPs(json)),
).pipe(Command.withDescription("List what waits for you, what is at work or paused, and how recent work ended"))

const stop = Command.make(
  "stop",
  { session: Argument.String("SESSION").pipe(Argument.withDescription("An id that ps lists, or its start")) },
  ({ session }) => print((manage) => manage.stop(session)),
).pipe(Command.withDescription("Cancel a session's turn and queue, or else what it has left in the background"))

const shutdown = Command.make(
  "shutdown",
  { force: Flag.Boolean("force").pipe(Flag.withDescription("Cancel running work first"), Flag.withDefault(false)) },
  ({ force }) => print((manage) => manage.shutdown(force)),
).pipe(Command.withDescription("End the background host, unless work is running or scheduled"))

export const hostCommands = [connect, ps, stop, shutdown] as const
