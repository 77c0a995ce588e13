/** Converts the backend's history into an `effect/ai` prompt. */
import * as Prompt from "effect/ai/Prompt"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { type Content, textOf } from "@acp-lifetime/core/Content"
import type { Message, Part } from "./types.ts"

const Memo = Schema.toCodecJson(Prompt.AssistantMessage)

const isPlain = (part: Prompt.AssistantMessagePart): boolean =>
  (part.type === "text" || (part.type === "tool-call" && !part.providerExecuted)) &&
  Object.keys(part.options).length === 0

/** The reply as the provider wants it back, if the history's own parts would lose some of it, such as a signature. */
export const memoOf = (reply: Prompt.Prompt): Option.Option<unknown> => {
  const message = reply.content.find((message) => message.role === "assistant")
  return message && !message.content.every(isPlain) ? Schema.encodeOption(Memo)(message) : Option.none()
}

const text = (text: string): Prompt.TextPart => Prompt.makePart("text", { text })

const userParts = (block: Content): ReadonlyArray<Prompt.UserMessagePart> => {
  switch (block._tag) {
    case "Text":
      return block.audience === "user" || block.text === "" ? [] : [text(block.text)]
    case "Media":
      return [Prompt.makePart("file", { mediaType: block.mime, data: block.data, fileName: block.name })]
    case "Document":
      return [text(`Contents of ${block.uri}:\n${block.text}`)]
    case "Link":
      return [text(block.name ? `${block.name} (${block.uri})` : block.uri)]
  }
}

/** Providers refuse reasoning without its signature, so a thought goes back only as part of a memo. */
const assistantParts = (part: Part): ReadonlyArray<Prompt.AssistantMessagePart> => {
  if (part._tag !== "Tool") return part._tag === "Text" ? [text(part.text)] : []
  return [
    Prompt.makePart("tool-call", { id: part.callId, name: part.name, params: part.input, providerExecuted: false }),
  ]
}

const toolParts = (part: Part): ReadonlyArray<Prompt.ToolMessagePart> => {
  if (part._tag !== "Tool") return []
  const { content, error } = part.result
  return [
    Prompt.makePart("tool-result", {
      id: part.callId,
      name: part.name,
      isFailure: error !== undefined,
      result: error ?? textOf(content),
      providerExecuted: false,
    }),
  ]
}

const convert = (message: Message): ReadonlyArray<Prompt.Message> => {
  if (message._tag === "Input") return [Prompt.makeMessage("user", { content: message.content.flatMap(userParts) })]
  return [
    Option.getOrElse(Schema.decodeUnknownOption(Memo)(message.memo), () =>
      Prompt.makeMessage("assistant", { content: message.parts.flatMap(assistantParts) }),
    ),
    Prompt.makeMessage("tool", { content: message.parts.flatMap(toolParts) }),
  ]
}

/** The prompt for the model's next step. Messages with nothing in them are left out. */
export const promptOf = (system: string | undefined, history: ReadonlyArray<Message>): Prompt.Prompt =>
  Prompt.fromMessages([
    ...(system ? [Prompt.makeMessage("system", { content: system })] : []),
    ...history.flatMap(convert).filter((message) => message.content.length > 0),
  ])
