/** The user's messages, and the messages that subagents are sent. */
import type { Content, SessionEvent, Turn } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { commandLine, toBlock } from "./content.ts"
import * as Size from "../transport/frameSize.ts"
import { notice } from "./notices.ts"
import { send, type SessionState, type ShownSubagent, type Transition } from "./state.ts"
import type { Output, Phase, Setup } from "./types.ts"

const blocksOf = (setup: Setup, content: Content.Content): ReadonlyArray<Acp.ContentBlock> => {
  if (content._tag === "Text") {
    return content.audience === "assistant" ? [] : Size.split(content.text).map((text) => ({ type: "text", text }))
  }
  const block = setup.nativeFrames?.block(content) ?? toBlock(content)
  return [Size.fits(block) ? block : Size.leftOut("an attachment")]
}

type Message = Pick<SessionEvent.Of<"InputAdmitted">, "content" | "command" | "turnId"> & {
  readonly round?: Turn.Round | undefined
}

/** What the user is shown of a message. A command is shown as it was typed, with its images, and without its executor's text. */
export const blocksOfMessage = (setup: Setup, { content, command }: Message): ReadonlyArray<Acp.ContentBlock> => {
  const typed: ReadonlyArray<Content.Content> = command
    ? [{ _tag: "Text", text: commandLine(command) }, ...content.filter(({ _tag }) => _tag === "Media")]
    : content
  return typed.flatMap((each) => blocksOf(setup, each))
}

/** The user did not type a round's prompt, so it is a paragraph of the agent's that names the round. */
const roundMessage = (state: SessionState, id: string, message: Message, round: Turn.Round): ReadonlyArray<Output> => {
  const texts = blocksOfMessage(state.setup, message).flatMap((block) => (block.type === "text" ? block.text : []))
  const messageId = `round_${message.turnId ?? id}`
  return Size.split(`**Round ${round.number} of the ${round.of}:** ${texts.join(" ")}\n\n`).map((text) =>
    send(state, { sessionUpdate: "agent_message_chunk", messageId, content: { type: "text", text } }),
  )
}

/** Shows a message of the user's. `id` is the id of its input or, for a command that has sent none, of its turn. */
export const userMessage = (state: SessionState, id: string, message: Message): ReadonlyArray<Output> => {
  if (message.round) return roundMessage(state, id, message, message.round)
  const isEcho = state.setup.traits?.needsEchoes
  // An echo has the id with which its prompt was answered. A command is answered before it has sent any input.
  const messageId = isEcho && message.command ? (message.turnId ?? id) : id
  const blocks = blocksOfMessage(state.setup, message)
  const shown = isEcho && blocks.length === 0 ? [{ type: "text", text: "" } as const] : blocks
  return shown.map((content) => send(state, { sessionUpdate: "user_message_chunk", messageId, content }))
}

/** Shows what a subagent is told in the subagent's own transcript, as a message from another session. */
export const toSubagent = (
  { state, status }: ShownSubagent,
  { inputId, origin, content }: SessionEvent.Of<"InputAdmitted">,
): ReadonlyArray<Output> => {
  if (!state.setup.traits?.needsEchoes || origin !== "user") return []
  const blocks = content.map(toBlock)
  return [
    send(state, {
      sessionUpdate: "session_message",
      messageId: inputId,
      ...(status._tag === "Created" && { senderSessionId: state.child.parentId }),
      recipientSessionId: state.child.id,
      content: Size.fits(blocks) ? blocks : [Size.leftOut("the message")],
    }),
  ]
}

const unreadableNotice = (
  state: SessionState,
  { inputId, unreadable }: SessionEvent.Of<"InputAdmitted">,
): ReadonlyArray<Output> =>
  unreadable?.length
    ? notice(state, {
        id: inputId,
        severity: "warning",
        title: `The model cannot read ${unreadable.join(", ")}`,
        detail: "Put it in the project and name its path, so that the model can open it with a tool.",
        essential: true,
      })
    : []

/** Keeps an input of the user's, or of a command, until it is delivered or withdrawn. */
export const admitted = (state: SessionState, event: SessionEvent.Of<"InputAdmitted">, phase: Phase): Transition => {
  const isUsers = event.origin === "user" || event.command !== undefined
  const next = phase === "load" && isUsers && !state.child ? { ...state, inputs: [...state.inputs, event] } : state
  return [next, phase === "live" ? unreadableNotice(state, event) : []]
}

/**
 * Shows an input at the point where the model read it. If a command sends several inputs, only the first is shown as
 * the user's message.
 */
export const taken = (state: SessionState, event: SessionEvent.Of<"InputDelivered" | "InputWithdrawn">): Transition => {
  const input = state.inputs.find((each) => each.inputId === event.inputId)
  if (!input) return [state, []]
  const next = { ...state, inputs: state.inputs.filter((each) => each !== input) }
  if (event._tag === "InputWithdrawn") return [next, []]
  const message = { ...input, round: input.command ? state.unshownCommand?.round : state.round }
  if (!input.command) return [next, userMessage(state, input.inputId, message)]
  const shownCommand = input.turnId ?? input.inputId
  if (shownCommand === state.shownCommand) return [next, []]
  return [{ ...next, shownCommand, unshownCommand: undefined }, userMessage(state, input.inputId, message)]
}
