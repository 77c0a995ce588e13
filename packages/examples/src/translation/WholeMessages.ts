/**
 * A replacement for `AcpTranslation`, for a client such as a chat bridge that cannot edit what it has posted. It sends
 * one message for each turn, with a count of the tool calls, and shows no thoughts and no subagents.
 */
import type { Backend } from "acp-lifetime"
import { AcpTranslation } from "acp-lifetime/acp"
import { Layer } from "effect"

interface Draft {
  readonly text: string
  readonly tools: number
}

const empty: Draft = { text: "", tools: 0 }

const cannotAsk: Backend.Answer = { _tag: "Dismiss", message: "This chat cannot ask the user. Carry on without it." }

const start = ({ session }: AcpTranslation.Setup): AcpTranslation.Fold => {
  const post = ({ text, tools }: Draft): ReadonlyArray<AcpTranslation.Output> => {
    const content = { type: "text", text: tools > 0 ? `${text}(tool calls: ${tools})` : text.trimEnd() } as const
    const update = { sessionUpdate: "agent_message_chunk", content } as const
    return content.text === "" ? [] : [{ _tag: "Update", sessionId: session.id, update }]
  }

  return AcpTranslation.fold(empty, (draft, input, phase) => {
    // Every request needs an answer, a subagent's too, or its turn never ends.
    if (input._tag === "PermissionAsked" || input._tag === "QuestionAsked")
      return [draft, [{ _tag: "Answer", sessionId: input.sessionId, requestId: input.requestId, answer: cannotAsk }]]
    // The chat still holds the history, so a load posts none of it again.
    if (phase !== "live") return [draft, []]
    if (input._tag === "TurnEnded") return [empty, post(draft)]
    if (input._tag === "TextEnded" && input.kind === "text" && input.sessionId === session.id)
      return [{ ...draft, text: `${draft.text}${input.text}\n\n` }, []]
    if (input._tag === "ToolEnded") return [{ ...draft, tools: draft.tools + 1 }, []]
    return [draft, []]
  })
}

export const layer: Layer.Layer<AcpTranslation.AcpTranslation> = Layer.succeed(AcpTranslation.AcpTranslation, { start })
