/**
 * Parses and runs the command line. Code that only some runs need is loaded on demand, because an editor is waiting for
 * the answer to `initialize`.
 */
import { loginFlag, splitArguments } from "@acp-lifetime/bridge/command/arguments"
import * as NodeTerminal from "@effect/platform-node-shared/NodeTerminal"
import * as CliConfig from "effect/cli/CliConfig"
import * as Command from "effect/cli/Command"
import * as GlobalFlag from "effect/cli/GlobalFlag"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { version } from "../../../package.json" with { type: "json" }
import { agentCommand, misplacedWords, opencode, wrap } from "./commandLine/agentCommands.ts"
import { hostCommands } from "./commandLine/hostCommands.ts"
import { web } from "./web/command.ts"
import { persistFlag } from "./commandLine/hostFlags.ts"
import { serverFlags } from "./commandLine/serverFlags.ts"
import { terminalCommands } from "./commandLine/terminalCommands.ts"
import { usageErrorsLayer } from "./commandLine/usageErrors.ts"
import { targetOf } from "./opencode/target.ts"
import { Exit } from "./process/exit.ts"
import { runProgram } from "./process/program.ts"
import { slashCommands } from "./terminal/syntax.ts"

const { own, agent: agentWords } = splitArguments()

const doctor = Command.make(
  "doctor",
  { ...serverFlags, persist: persistFlag, misplaced: misplacedWords },
  Effect.fnUntraced(function* (flags) {
    if (agentWords || flags.misplaced.length > 0) {
      // People put `doctor` before the whole of their editor's command line.
      const launch = yield* agentCommand(flags.misplaced.filter((word) => word !== "wrap"))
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
  CliConfig.layer({ builtIns: [GlobalFlag.Help, GlobalFlag.Version, GlobalFlag.Completions, GlobalFlag.LogLevel] }),
)

Command.make("acp-lifetime").pipe(
  Command.withDescription(
    `Runs coding agents for your editor and your terminal, in work that you can walk away from\n\n  ${slashCommands}`,
  ),
  Command.withExamples([
    { description: "Check your set-up, and get the setting for your editor", command: "acp-lifetime doctor" },
    {
      description: "Start a job, and walk away",
      command: `acp-lifetime run --detach --until 'npm test' "Fix the tests"`,
    },
    { description: "See what runs, and what waits for you", command: "acp-lifetime ps" },
  ]),
  Command.withSubcommands([opencode, wrap, ...terminalCommands, ...hostCommands, web, doctor]),
  // A remote host's login is refused in one way, whichever agent it serves.
  (command) =>
    Command.runWith(command, { version })(
      own.includes(loginFlag) ? [...own.slice(0, own.indexOf(loginFlag)), "--login"] : own,
    ),
  Effect.provide(parser),
  runProgram,
)
