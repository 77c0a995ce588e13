/** Reads from a session's stored messages what each model call may have done to files. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { editedBy } from "../tools/tools.ts"
import type { Api } from "../transport/api.ts"
import type { Call } from "../transport/http.ts"
import * as Wire from "../transport/wire.ts"

/** One model call with its tool calls. Paths are absolute, and times are by the server's clock. */
export interface Step {
  readonly message: Wire.Assistant
  /** The user message by which the server can be asked for the diff of the step's cycle, if the cycle has one. */
  readonly promptId: string | undefined
  /** The time of the message before it, after which the server copied the files. */
  readonly from: number
  /** The time of its end, which is `Infinity` while it runs. */
  readonly to: number
  /** The files that its tools edited. It may have changed others if it is `opaque`, as one that ran a shell is. */
  readonly edited: ReadonlyArray<string>
  readonly opaque: boolean
  readonly commands: ReadonlyArray<{ readonly text: string; readonly inBackground: boolean }>
  /** The sessions of the subagents that it gave work. */
  readonly subagents: ReadonlyArray<string>
}

const isPart = Schema.is(Wire.Part)

/** These change no file, or name each one that they change. */
const transparentTools = new Set([
  "read",
  "write",
  "edit",
  "patch",
  "glob",
  "grep",
  "webfetch",
  "websearch",
  "question",
  "skill",
])

/** The steps among `messages`, which are oldest first. */
export const stepsOf = (messages: ReadonlyArray<Wire.Message>, directory: string): ReadonlyArray<Step> => {
  let promptId: string | undefined
  return messages.flatMap((message, index) => {
    if (message.type === "idle") promptId = undefined
    else if (message.type === "user") promptId ??= message.id
    if (message.type !== "assistant") return []
    const calls = message.content.filter(isPart).filter((part) => part.type === "tool")
    const previous = messages[index - 1] ?? message
    return {
      message,
      promptId,
      from: (previous.type === "assistant" && previous !== message && previous.time.completed) || previous.time.created,
      // A step that a crash cut off has no end of its own.
      to: message.time.completed ?? messages[index + 1]?.time.created ?? Infinity,
      edited: calls.flatMap(({ name, state: { status, input } }) =>
        status === "completed" && typeof input !== "string" ? editedBy({ name, input, directory }) : [],
      ),
      // A call that was stopped may have got half way.
      opaque: calls.some(({ name, state }) => !transparentTools.has(name) || state.error?.type === "aborted"),
      commands: calls.flatMap(({ state: { input } }) =>
        typeof input !== "string" && Predicate.isString(input.command)
          ? { text: input.command, inBackground: input.background === true }
          : [],
      ),
      subagents: calls.map(({ state }) => state.metadata?.sessionID).filter(Predicate.isString),
    }
  })
}

/** A session's latest messages, oldest first, back to the end of the first page that has one for which `isEarlyEnough` holds. */
export const latestMessages = (
  api: Api,
  sessionId: string,
  isEarlyEnough: (message: Wire.Message) => boolean,
): Call<ReadonlyArray<Wire.Message>> =>
  Effect.gen(function* () {
    const messages: Array<Wire.Message> = []
    let cursor: string | undefined
    do {
      const page = yield* api.messages(sessionId, cursor === undefined ? 50 : 200, cursor)
      messages.push(...page.messages)
      cursor = page.messages.some(isEarlyEnough) ? undefined : page.next
    } while (cursor !== undefined)
    return messages.toReversed()
  })
