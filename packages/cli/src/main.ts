/** The command line. All that a run may not need is loaded on demand, because an editor waits for `initialize`. */
import * as NodeTerminal from "@effect/platform-node-shared/NodeTerminal"
import * as CliConfig from "effect/cli/CliConfig"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as GlobalFlag from "effect/cli/GlobalFlag"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { version } from "../../../package.json" with { type: "json" }
import { login } from "./binary.ts"
import { budgetFlag, parseBudget } from "./budget.ts"
import { abort, Exit } from "./exit.ts"
import { hostCommands } from "./host/commands.ts"
import { hostFlags, persistFlag, roleOf } from "./host/flags.ts"
import { runProgram } from "./program.ts"
import { openServer } from "./server.ts"
import { targetOf } from "./target.ts"
import { usageErrorsLayer } from "./usage-errors.ts"

const serverFlags = {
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

const opencode = Command.make(
  "opencode",
  {
    ...serverFlags,
    budget: budgetFlag,
    ...hostFlags,
    login: Flag.Boolean("login").pipe(
      Flag.withDescription('Run "opencode auth login" instead of the agent'),
      Flag.withDefault(false),
    ),
  },
  Effect.fnUntraced(function* (flags) {
    const target = yield* targetOf(flags)
    if (flags.login) {
      return yield* new Exit({ code: yield* Effect.catch(login(target.binary), ({ message }) => abort(message)) })
    }
    const budget = yield* Effect.catch(parseBudget(flags.budget), abort)
    const role = yield* Effect.catch(Effect.fromResult(roleOf(flags)), abort)
    if (role._tag === "Bridge") {
      return yield* Effect.promise(async () => (await import("./host/persist.ts")).runPersistBridge())
    }
    // Opened first, so that it is stopped only after the agent has let go of its commands.
    const server = yield* openServer(target)
    const { makeAgent, serveStdio } = yield* Effect.promise(() => import("./agent.ts"))
    const agent = makeAgent({ server, binary: target.binary, version, budget })
    if (role._tag === "Stdio") return yield* serveStdio(agent)
    const { runHost } = yield* Effect.promise(() => import("./host/run.ts"))
    return yield* Effect.catch(runHost(agent, role), ({ message }) => abort(message))
  }, Effect.scoped),
).pipe(Command.withDescription("Serve ACP on stdin and stdout for OpenCode 2, by default on a private server"))

const doctor = Command.make(
  "doctor",
  { ...serverFlags, persist: persistFlag },
  Effect.fnUntraced(function* (flags) {
    const target = yield* targetOf(flags)
    const { examine } = yield* Effect.promise(() => import("./doctor.ts"))
    return yield* new Exit({ code: (yield* examine(target, flags.persist)) ? 0 : 1 })
  }),
).pipe(Command.withDescription("Check OpenCode, the server and the plugins, and print the editor setting"))

const parser = Layer.mergeAll(
  NodeTerminal.layer,
  usageErrorsLayer,
  CliConfig.layer({ builtIns: [GlobalFlag.Help, GlobalFlag.Version, GlobalFlag.LogLevel] }),
)

Command.make("acp-lifetime").pipe(
  Command.withDescription("An ACP agent whose long-running commands stream every cycle and can be cancelled"),
  Command.withSubcommands([opencode, ...hostCommands, doctor]),
  Command.run({ version }),
  Effect.provide(parser),
  runProgram,
)
