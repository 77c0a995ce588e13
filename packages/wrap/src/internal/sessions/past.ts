/**
 * Converts a conversation between the history and the agent. It reads turns from the agent's replay, and retells the
 * history as text to an agent that has lost the conversation.
 */
import { Content } from "@acp-lifetime/core"
import { type CycleEngine } from "@acp-lifetime/model"
import { Size } from "@acp-lifetime/acp/Frames"
import type { Habits } from "../process/habits.ts"
import { contentOf } from "../turns/blocks.ts"
import { at, type Fields, fieldsOf, stringAt } from "@acp-lifetime/shared/json"
import { promptMemo } from "../turns/cursors.ts"
import { showsWork, stateKinds } from "./wrappedSession.ts"
import { Recorder } from "../turns/recorder.ts"

/** A turn as the agent replays it. `updates` are the parameters of the `session/update`s that follow the user's message. */
interface ReplayedTurn {
  readonly messageId: unknown
  readonly content: Array<Content.Content>
  readonly updates: Array<Fields>
}

const splitIntoTurns = (replay: ReadonlyArray<Fields>, habits: Habits): ReadonlyArray<ReplayedTurn> => {
  const turns: Array<ReplayedTurn> = []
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
  // The prompt with which this backend stops a goal is not the user's.
  const goalStop = stringAt(habits.stopsGoalBy, "prompt")
  return turns.filter(({ content }) => Content.textOf(content).trim() !== goalStop)
}

const asPastTurn = ({ content, updates }: ReplayedTurn, agentSessionId: string): CycleEngine.PastTurn => ({
  content,
  reply: (step) => {
    const recorder = new Recorder("", step)
    step.memo(promptMemo(agentSessionId))
    for (const params of updates) recorder.add(params)
    recorder.close({ isCutShort: true })
  },
})

/**
 * Reads the turns of a session that was used without this backend, from the `session/update`s that the agent replays.
 */
export const turnsOf = (
  replay: ReadonlyArray<Fields>,
  habits: Habits,
  agentSessionId: string,
): ReadonlyArray<CycleEngine.PastTurn> => splitIntoTurns(replay, habits).map((turn) => asPastTurn(turn, agentSessionId))

/** Stands for the turns of an agent that cannot replay them, so that no later turn is taken for the session's first. */
export const unseenPast = (agentSessionId: string): CycleEngine.PastTurn => ({
  content: [],
  reply: (step) => step.memo(promptMemo(agentSessionId)),
})

/** The id that the agent has given to the message or tool call of an update. */
const idOf = (params: unknown): string | undefined =>
  stringAt(params, "update", "toolCallId") ?? stringAt(params, "update", "messageId")

/** An input of the history: the first text of the user's, and the first text of the reply. */
interface Exchange {
  readonly said: string
  reply?: string
}

const exchangesOf = ({ entries }: CycleEngine.Session): ReadonlyArray<Exchange> => {
  const exchanges: Array<Exchange> = []
  for (const entry of entries) {
    const latest = exchanges.at(-1)
    if (entry._tag === "TextEnded" && entry.kind === "text" && latest) latest.reply ??= entry.text.trim()
    if (entry._tag !== "InputAdmitted") continue
    const texts = entry.content.map((each) => (each._tag === "Text" ? each.text.trim() : ""))
    exchanges.push({ said: texts.find((text) => text !== "") ?? "" })
  }
  return exchanges
}

/**
 * An agent may add context to a message, or replay a command in its expanded form. Such a turn is recognised by its
 * reply.
 */
const isReplayOf = ({ content, updates }: ReplayedTurn): ((exchange: Exchange) => boolean) => {
  const replayed = Content.textOf(content)
  const chunks = updates.filter((params) => stringAt(params, "update", "sessionUpdate") === "agent_message_chunk")
  const replayedReply = chunks.map((params) => stringAt(params, "update", "content", "text") ?? "").join("")
  return ({ said, reply }) => {
    if (said !== "" && replayed.includes(said)) return true
    return (said === "" || said.startsWith("/")) && !!reply && replayedReply.includes(reply)
  }
}

/**
 * The turns of a replay that come after the last one that the history has. A turn is recognised by an id in its reply, or
 * else by its text. If the history has replies and none is recognised, the replay cannot be placed, and nothing is given.
 */
export const missingTurnsOf = (
  session: CycleEngine.Session,
  replay: ReadonlyArray<Fields>,
  habits: Habits,
  agentSessionId: string,
): ReadonlyArray<CycleEngine.PastTurn> => {
  if (replay.length === 0) return []
  const ids = new Set(
    session.entries.flatMap((entry) => {
      if (entry._tag === "TextEnded") return idOf(entry.native) ?? []
      return entry._tag === "ToolStarted" ? entry.callId : []
    }),
  )
  const exchanges = exchangesOf(session)
  const turns = splitIntoTurns(replay, habits)
  let matched = 0
  let known = 0
  for (const [index, turn] of turns.entries()) {
    const isMatch = isReplayOf(turn)
    let match = matched
    while (match < exchanges.length && !isMatch(exchanges[match]!)) match++
    const isFound = match < exchanges.length
    if (isFound) matched = match + 1
    if (isFound || turn.updates.flatMap((params) => idOf(params) ?? []).some((id) => ids.has(id))) known = index + 1
  }
  if (known === 0 && at(session.note, "progress") === "answered") return []
  // Agents add notes of their own in the user's voice, such as for an interruption. No reply follows those.
  const end = turns.findLastIndex(({ updates }) => updates.some(({ update }) => showsWork(fieldsOf(update)))) + 1
  return turns.slice(known, end).map((turn) => asPastTurn(turn, agentSessionId))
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
