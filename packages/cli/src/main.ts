/**
 * Parses and runs the command line. Code that only some runs need is loaded on demand, because an editor is waiting for
 * the answer to `initialize`.
 */
import type { AgentProcess } from "@acp-lifetime/wrap"
import * as NodeTerminal from "@effect/platform-node-shared/NodeTerminal"
import * as Argument from "effect/cli/Argument"
import * as CliConfig from "effect/cli/CliConfig"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as GlobalFlag from "effect/cli/GlobalFlag"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { version } from "../../../package.json" with { type: "json" }
import { login } from "./opencode/binary.ts"
import { budgetFlag, parseBudget } from "./commandLine/budgetFlag.ts"
import { abort, Exit } from "./process/exit.ts"
import { hostCommands } from "./commandLine/hostCommands.ts"
import { hostFlags, persistFlag, type Role, roleOf } from "./commandLine/hostFlags.ts"
import type { Agent } from "./host/runHost.ts"
import { runProgram } from "./process/program.ts"
import { openServer } from "./opencode/server.ts"
import { targetOf } from "./opencode/target.ts"
import { usageErrorsLayer } from "./commandLine/usageErrors.ts"
import { launchOf, loginFlag, splitArguments } from "@acp-lifetime/bridge/command/arguments"

const { own, agent: agentWords } = splitArguments()

const runBridge = Effect.promise(async () => (await import("@acp-lifetime/bridge/command/persist")).runPersistBridge())

const serve = Effect.fnUntraced(function* <R>(agent: Agent<R>, role: Exclude<Role, { _tag: "Bridge" }>) {
  if (role._tag === "Stdio")
    return yield* (yield* Effect.promise(() => import("./opencode/openCodeAgent.ts"))).serveStdio(agent)
  const { runHost } = yield* Effect.promise(() => import("./host/runHost.ts"))
  return yield* Effect.catch(runHost(agent, role), ({ message }) => abort(message))
})

/**
 * The words after `--` never reach the parser. This argument describes them in the help, and catches words that were
 * given without the `--`.
 */
const misplacedWords = Argument.String("COMMAND").pipe(
  Argument.withDescription("After --: an ACP agent's program and its arguments"),
  Argument.atLeast(0),
)

const wrappedLaunch = (misplaced: ReadonlyArray<string>): Effect.Effect<AgentProcess.Launch, Exit> => {
  const launch = misplaced.length === 0 && launchOf(agentWords)
  return launch
    ? Effect.succeed(launch)
    : abort(`Give the agent's command after --, as in "acp-lifetime wrap -- gemini --acp".`)
}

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
    if (role._tag === "Bridge") return yield* runBridge
    // The server is opened first, so that it is stopped only after the agent has disconnected from its running
    // commands.
    const server = yield* openServer(target)
    const { makeAgent } = yield* Effect.promise(() => import("./opencode/openCodeAgent.ts"))
    return yield* serve(makeAgent({ server, binary: target.binary, version, budget }), role)
  }, Effect.scoped),
).pipe(Command.withDescription("Serve ACP on stdin and stdout for OpenCode 2, by default on a private server"))

const wrap = Command.make(
  "wrap",
  { budget: budgetFlag, ...hostFlags, misplaced: misplacedWords },
  Effect.fnUntraced(function* (flags) {
    const launch = yield* wrappedLaunch(flags.misplaced)
    const budget = yield* Effect.catch(parseBudget(flags.budget), abort)
    const role = yield* Effect.catch(Effect.fromResult(roleOf(flags)), abort)
    if (role._tag === "Bridge") return yield* runBridge
    const { makeAgent } = yield* Effect.promise(() => import("./wrap/wrappedAgent.ts"))
    return yield* serve(makeAgent(launch, budget), role)
  }),
).pipe(Command.withDescription("Serve ACP on stdin and stdout for any ACP agent, whose command follows --"))

const doctor = Command.make(
  "doctor",
  { ...serverFlags, persist: persistFlag, misplaced: misplacedWords },
  Effect.fnUntraced(function* (flags) {
    if (agentWords || flags.misplaced.length > 0) {
      // People put `doctor` before the whole of their editor's command line.
      const launch = yield* wrappedLaunch(flags.misplaced.filter((word) => word !== "wrap"))
      const { examine } = yield* Effect.promise(() => import("./doctor/examineWrappedAgent.ts"))
      return yield* new Exit({ code: (yield* examine(launch, flags.persist)) ? 0 : 1 })
    }
    const target = yield* targetOf(flags)
    const { examine } = yield* Effect.promise(() => import("./doctor/examineOpenCode.ts"))
    return yield* new Exit({ code: (yield* examine(target, flags.persist)) ? 0 : 1 })
  }),
).pipe(Command.withDescription("Check OpenCode and its plugins, or the agent after --, and print the editor setting"))

const parser = Layer.mergeAll(
  NodeTerminal.layer,
  usageErrorsLayer,
  CliConfig.layer({ builtIns: [GlobalFlag.Help, GlobalFlag.Version, GlobalFlag.LogLevel] }),
)

Command.make("acp-lifetime").pipe(
  Command.withDescription("An ACP agent whose long-running commands stream every cycle and can be cancelled"),
  Command.withSubcommands([opencode, wrap, ...hostCommands, doctor]),
  // A remote host's login is refused in one way, whichever agent it serves.
  (command) =>
    Command.runWith(command, { version })(
      own.includes(loginFlag) ? [...own.slice(0, own.indexOf(loginFlag)), "--login"] : own,
    ),
  Effect.provide(parser),
  runProgram,
)
