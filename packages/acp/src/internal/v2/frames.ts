/** The small frames and fields of ACP v2 that several files need. */
import { Buffer } from "node:buffer"
import type { Backend, SessionEvent, Turn } from "@acp-lifetime/core"
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import { toRequestError, TurnFailed } from "../connection/errors.ts"
import type { Frame } from "../session/sessionProtocol.ts"
import { stopReasonOf, usageField } from "../translation/outcomes.ts"
import * as Size from "../transport/frameSize.ts"

/** A `session/update` of v2. */
export interface FrameV2 extends Frame {
  readonly update: V2.SessionUpdate
}

/** Addresses an update to a session. */
export const frame = (sessionId: string, update: V2.SessionUpdate): FrameV2 => ({ _tag: "Update", sessionId, update })

/** Opens a terminal. It also empties the terminal, since a client that resumes may hold output that is about to be sent again. */
export const terminalOpened = (
  terminalId: string,
  command: string,
  cwd: string | undefined,
): V2.TerminalUpdate & { sessionUpdate: "terminal_update" } => ({
  sessionUpdate: "terminal_update",
  terminalId,
  command,
  ...(cwd !== undefined && { cwd }),
  output: { data: "" },
})

/** Opens the terminal of a shell in the background. The terminal has the shell's id, which a resume can learn without the history. */
export const shellOpened = (
  { id, command, directory }: Backend.BackgroundShell,
  isRunning: boolean,
): V2.SessionUpdate => ({
  ...terminalOpened(id, command, directory),
  ...(isRunning && { capabilities: { cancel: {} } }),
})

/** Tells a client that resumes without a replay of a shell that it may have forgotten. The shell's output is kept. */
export const shellReminder = ({ id: terminalId, command }: Backend.BackgroundShell): V2.SessionUpdate => ({
  sessionUpdate: "terminal_update",
  terminalId,
  command,
  capabilities: { cancel: {} },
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
  // v2 keeps `cancelled` for a stop that the user chose. A stop with a cause, such as a budget's, is reported as that failure.
  const failure = outcome._tag === "Failed" ? outcome.failure : outcome._tag === "Stopped" ? outcome.cause : undefined
  if (!failure) return { stopReason: "cancelled" }
  const stopReason = stopReasonOf(failure)
  if (stopReason) return { stopReason } as V2.IdleStateUpdate
  const { code, message, data } = toRequestError(new TurnFailed(failure))
  return { stopReason: "error", error: { code, message, data } }
}

/** The fields of the `idle` that follows work with this outcome. */
export const idleAfter = (outcome: Turn.Outcome, usage?: SessionEvent.Usage): V2.IdleStateUpdate => ({
  ...reasonFor(outcome),
  ...usageField(usage),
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
