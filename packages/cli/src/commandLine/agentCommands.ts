/** The subcommands that an editor starts as its agent, `opencode` and `wrap`. */
import { type AgentCommand, launchOf, splitArguments } from "@acp-lifetime/bridge/command/arguments"
import { wrappedLaunch } from "@acp-lifetime/bridge/command/plainEditor"
import type { Editor } from "@acp-lifetime/bridge/local/controlProtocol"
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import { launchFor, targetOf } from "../opencode/target.ts"
import { abort, Exit } from "../process/exit.ts"
import { budgetFlag, parseBudget } from "./budgetFlag.ts"
import { hostFlags, type Role, roleOf } from "./hostFlags.ts"
import { serverFlags } from "./serverFlags.ts"

/**
 * The words after `--` never reach the parser. This argument describes them in the help, and catches words that were
 * given without the `--`.
 */
export const misplacedWords = Argument.String("COMMAND").pipe(
  Argument.withDescription("After --: an ACP agent's program and its arguments"),
  Argument.atLeast(0),
)

export const agentCommand = (misplaced: ReadonlyArray<string>): Effect.Effect<AgentCommand, Exit> => {
  const command = misplaced.length === 0 && launchOf(splitArguments().agent)
  return command
    ? Effect.succeed(command)
    : abort(`Give the agent's command after --, as in "acp-lifetime wrap -- gemini --acp".`)
}

const useHost = Effect.fnUntraced(function* (
  role: Exclude<Role, { _tag: "Ephemeral" }>,
  launch: Editor["launch"],
  caps: Editor["caps"],
): Effect.fn.Return<never, Exit> {
  const level = yield* References.MinimumLogLevel
  const options = { idleMillis: role.idleMillis, logLevel: level === "Info" ? undefined : level }
  if (role._tag === "Bridge") {
    const { runLocalBridge } = yield* Effect.promise(() => import("@acp-lifetime/bridge/command/localBridge"))
    return yield* Effect.promise(() => runLocalBridge({ launch, caps, onClose: role.onClose }, options))
  }
  const { keepListening } = yield* Effect.promise(() => import("@acp-lifetime/bridge/command/listen"))
  return yield* Effect.tryPromise({
    try: () => keepListening({ launch, caps, onClose: "detach" }, role, options),
    catch: (error) => (error as Error).message,
  }).pipe(Effect.catch(abort))
})

export const opencode = Command.make(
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
      const { login } = yield* Effect.promise(() => import("../opencode/binary.ts"))
      return yield* new Exit({ code: yield* Effect.catch(login(target.binary), ({ message }) => abort(message)) })
    }
    const budget = yield* Effect.catch(parseBudget(flags.budget), abort)
    const role = yield* Effect.catch(Effect.fromResult(roleOf(flags)), abort)
    if (role._tag !== "Ephemeral") return yield* useHost(role, launchFor(target), budget)
    const { serveOpenCode } = yield* Effect.promise(() => import("../ephemeral/serveOpenCode.ts"))
    return yield* serveOpenCode(target, budget)
  }),
).pipe(Command.withDescription("Serve ACP on stdin and stdout for OpenCode 2, by default on a private server"))

export const wrap = Command.make(
  "wrap",
  { budget: budgetFlag, ...hostFlags, misplaced: misplacedWords },
  Effect.fnUntraced(function* (flags) {
    const command = yield* agentCommand(flags.misplaced)
    const budget = yield* Effect.catch(parseBudget(flags.budget), abort)
    const role = yield* Effect.catch(Effect.fromResult(roleOf(flags)), abort)
    if (role._tag !== "Ephemeral") return yield* useHost(role, wrappedLaunch(command), budget)
    const { serveWrapped } = yield* Effect.promise(() => import("../ephemeral/serveWrapped.ts"))
    return yield* serveWrapped(command, budget)
  }),
).pipe(Command.withDescription("Serve ACP on stdin and stdout for any ACP agent, whose command follows --"))
