/** A conversation on its way between the history and an agent: read from a replay, or retold to an agent that has lost it. */
import { Content, type CycleEngine } from "@acp-lifetime/core"
import * as Size from "../size.ts"
import type { Habits } from "./agents.ts"
import { contentOf } from "../relay/blocks.ts"
import { type Fields, fieldsOf, stringAt } from "../relay/json.ts"
import { stateKinds } from "./link.ts"
import { type Memo, Recorder } from "./recorder.ts"

/** The turns of a session that was held without this backend, from the `session/update`s that the agent replays. */
export const turnsOf = (replay: ReadonlyArray<Fields>, habits: Habits): ReadonlyArray<CycleEngine.PastTurn> => {
  const turns: Array<{ messageId: unknown; content: Array<Content.Content>; updates: Array<Fields> }> = []
  for (const { sessionId: _, ...params } of replay) {
    const update = fieldsOf(params.update)
    if (stateKinds.has(update.sessionUpdate) || update.sessionUpdate === "available_commands_update") continue
    const isUsers = update.sessionUpdate === "user_message_chunk"
    if (isUsers && habits.injectedText?.test(stringAt(update, "content", "text") ?? "")) continue
    let turn = turns.at(-1)
    if (!turn || (isUsers && (turn.updates.length > 0 || turn.messageId !== update.messageId))) {
      turns.push((turn = { messageId: update.messageId, content: [], updates: [] }))
    }
    if (isUsers) turn.content.push(contentOf(fieldsOf(update.content)))
    else turn.updates.push(params)
  }
  return turns.map(({ content, updates }) => ({
    content,
    reply: (step) => {
      const recorder = new Recorder("", step)
      step.memo({ isPrompted: true } satisfies Memo)
      for (const params of updates) recorder.add(params)
      recorder.close({ isCutShort: true })
    },
  }))
}

const longestRetelling = 100_000

/** The end of the conversation as text for the model, without the inputs that it is about to be sent anyway. */
export const retell = (session: CycleEngine.Session, withoutInputs: ReadonlyArray<string>): string => {
  const lines = session.entries.flatMap((entry) => {
    if (entry._tag === "TextEnded" && entry.kind === "text") return [`Assistant: ${entry.text}`]
    if (entry._tag === "ToolStarted") return [`(The assistant called a tool: ${entry.name})`]
    const isEarlierInput = entry._tag === "InputAdmitted" && !withoutInputs.includes(entry.inputId)
    return isEarlierInput ? [`User: ${Content.textOf(entry.content)}`] : []
  })
  const conversation = Size.tail(lines.join("\n\n"), longestRetelling)
  return `This session was restarted. The conversation so far:\n\n${conversation}\n\nThe user's next message follows.`
}
