/** The small frames and fields of ACP v2 that several files need. */
import { Buffer } from "node:buffer"
import type { Backend, SessionEvent, Turn } from "@acp-lifetime/core"
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import { toRequestError, TurnFailed } from "../connection/errors.ts"
import { totalOf, usageOf } from "../v1/result.ts"
import * as Size from "../transport/frameSize.ts"
import type { Child, Output } from "../translation/types.ts"

/** An update for a session. `child` is set if it comes from a subagent. */
export const update = (sessionId: string, update: V2.SessionUpdate, child?: Child): Output => ({
  _tag: "UpdateV2",
  sessionId,
  update,
  child,
})

/** Opens a terminal. It also empties it, since a client that resumes may hold output that is about to be sent again. */
export const terminalOpened = (terminalId: string, command: string, cwd: string | undefined): V2.TerminalUpdate => ({
  terminalId,
  command: Size.label(command),
  ...(cwd !== undefined && { cwd }),
  output: { data: "" },
})

/** Opens the terminal of a shell in the background. It has the shell's id, which a resume can learn without the history. */
export const openShell = ({ id, sessionId, command, directory }: Backend.BackgroundShell, isRunning: boolean): Output =>
  update(sessionId, {
    sessionUpdate: "terminal_update",
    ...terminalOpened(id, command, directory),
    ...(isRunning && { capabilities: { cancel: {} } }),
  })

/** Further output of a terminal. */
export const terminalChunks = (terminalId: string, text: string): ReadonlyArray<V2.SessionUpdate> =>
  text === ""
    ? []
    : Size.split(text).map((piece) => ({
        sessionUpdate: "terminal_output_chunk",
        terminalId,
        data: Buffer.from(piece).toString("base64"),
      }))

/** Ends a terminal. */
export const terminalExited = (terminalId: string, exitCode: number | undefined): V2.SessionUpdate => ({
  sessionUpdate: "terminal_update",
  terminalId,
  exitStatus: exitCode === undefined ? {} : { exitCode },
  capabilities: null,
})

const reasonFor = (outcome: Turn.Outcome): V2.IdleStateUpdate => {
  if (outcome._tag === "Completed") return { stopReason: "end_turn" }
  if (outcome._tag !== "Failed") return { stopReason: "cancelled" }
  if (outcome.failure.code === "content-filter") return { stopReason: "refusal" }
  if (outcome.failure.code === "output-limit") return { stopReason: "max_tokens" }
  const { code, message, data } = toRequestError(new TurnFailed(outcome.failure))
  return { stopReason: "error", error: { code, message, data } }
}

/** What `idle` says of work that has ended so. */
export const idleAfter = (outcome: Turn.Outcome, usage?: SessionEvent.Usage): V2.IdleStateUpdate => ({
  ...reasonFor(outcome),
  ...(usage && totalOf(usage) > 0 && { usage: usageOf(usage) }),
})

/** Commands as v2 lists them. It allows no white space in a name. */
export const commandsOf = (commands: ReadonlyArray<V1.AvailableCommand>): Array<V2.AvailableCommand> =>
  commands
    .filter(({ name }) => !/\s/.test(name))
    .map(({ name, description, input }) => ({
      type: "command",
      name,
      description,
      ...(input && { input: { type: "text", hint: input.hint } }),
    }))

/** A config option as v2 lists it. */
export const optionOf = (option: V1.SessionConfigOption): V2.SessionConfigOption => {
  const { id: configId, name, description, category } = option
  const common = {
    configId,
    name,
    ...(description && { description }),
    ...(category && { category: category as V2.SessionConfigOptionCategory }),
  }
  if (option.type === "boolean") return { ...common, type: "boolean", currentValue: option.currentValue }
  const options = option.options.flatMap((each) => ("options" in each ? each.options : each))
  return { ...common, type: "select", currentValue: option.currentValue, options }
}

/** Gives an update that no rendering writes, and that has another form in v2, that form. */
export const adapt = (given: V1.SessionUpdate): V2.SessionUpdate | V1.SessionUpdate => {
  switch (given.sessionUpdate) {
    case "available_commands_update":
      return { sessionUpdate: given.sessionUpdate, availableCommands: commandsOf(given.availableCommands) }
    case "config_option_update":
      return { sessionUpdate: given.sessionUpdate, configOptions: given.configOptions.map(optionOf) }
    case "cursor_update":
      // v2 allows no key of an extension, such as `rewind`, among the standard ones.
      return given.capabilities ? { ...given, capabilities: { fork: {} } } : given
    default:
      return given
  }
}
