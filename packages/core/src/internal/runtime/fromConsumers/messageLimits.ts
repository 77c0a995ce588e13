/** The limits on what may wait in one session. A message past them is refused before it has any effect. */
import * as Effect from "effect/Effect"
import * as Content from "../../../Content.ts"
import { Refused, type Request } from "../../../Turn.ts"
import { turnOf } from "../../machine/state.ts"
import { unreadPromptOf } from "../../machine/turn.ts"
import type { Runtime } from "../runtime.ts"

/** The characters in a message, with attachments counted as they are encoded. */
function charactersOf({ content, command }: Request): number {
  const size = (block: Content.Content): number => {
    if (block._tag === "Link") return block.uri.length
    return block._tag === "Media" ? block.data.length : block.text.length
  }
  return Content.from(content).reduce((sum, block) => sum + size(block), command?.text.length ?? 0)
}

/** The ids of the running turn's messages that no cycle has read. */
export function unreadInputsOf({ machine }: Runtime): ReadonlyArray<string> {
  const inputs = turnOf(machine.state)?.inputs
  return inputs ? [...inputs.unsent, ...inputs.unread] : []
}

/** The characters in the unanswered prompts and the unread steers, without the prompt that an edit replaces. */
function charactersWaiting(runtime: Runtime, replacedTurnId: string | undefined): number {
  const turn = turnOf(runtime.machine.state)
  let size = 0
  for (const { turnId, request } of runtime.pending.all) if (turnId !== replacedTurnId) size += charactersOf(request)
  for (const inputId of unreadInputsOf(runtime)) {
    if (turn && inputId === unreadPromptOf(turn)) continue
    size += charactersOf({ content: runtime.turn?.messages.get(inputId)?.content ?? [] })
  }
  return size
}

/** Refuses a message that is too large, or for which there is no room behind the `ahead` messages that wait already. */
export function checkRoom(
  runtime: Runtime,
  request: Request,
  { ahead, replaces }: { readonly ahead: number; readonly replaces?: string },
): Effect.Effect<void, Refused> {
  const { promptSize, queueLength, queueSize } = runtime.services.limits
  const refuse = (reason: Refused["reason"], message: string) => Effect.fail(new Refused({ reason, message }))
  const size = charactersOf(request)
  if (size > promptSize) {
    return refuse("too-large", `The message has ${size} characters, and the limit is ${promptSize}. Send less at once.`)
  }
  const others = charactersWaiting(runtime, replaces)
  if (others > 0 && others + size > queueSize) {
    const total = `This session's waiting messages would have ${others + size} characters`
    return refuse("queue-full", `${total}, and the limit is ${queueSize}. Wait, or cancel some.`)
  }
  if (ahead < queueLength) return Effect.void
  return refuse("queue-full", `${queueLength} messages are already waiting in this session. Wait, or cancel some.`)
}
