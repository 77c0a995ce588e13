/** The step that plays a test's replies, and notes what it was sent. */
import { Content } from "@acp-lifetime/core"
import { type InProcessBackend } from "@acp-lifetime/model"
import * as Effect from "effect/Effect"
import type { Action, ModelRequest, Reply } from "./types.ts"
import { type Journal, makeJournal } from "./journal.ts"

export interface Model {
  readonly step: InProcessBackend.Step
  readonly reply: (...replies: ReadonlyArray<Reply>) => Effect.Effect<void>
  readonly requests: Journal<ModelRequest>
}

const requestOf = ({ session, history }: InProcessBackend.StepContext): ModelRequest => {
  const { length } = history
  const unread = history.slice(history.findLastIndex((message) => message._tag === "Reply") + 1)
  return {
    sessionId: session.id,
    // Copying the history at every step would take quadratic time.
    get history() {
      return history.slice(0, length)
    },
    inputs: unread.flatMap((message) => (message._tag === "Input" ? [Content.textOf(message.content)] : [])),
  }
}

export const makeModel = (otherwise: (request: ModelRequest) => Reply): Model => {
  const queue: Array<Reply> = []
  const requests = makeJournal<ModelRequest>()
  return {
    requests,
    reply: (...replies) => Effect.sync(() => void queue.push(...replies)),
    step: Effect.fnUntraced(function* (context) {
      const request = requestOf(context)
      const reply = queue.shift() ?? otherwise(request)
      requests.add(request)
      const actions: ReadonlyArray<Action> = [reply].flat()
      let next: "continue" | undefined
      for (const action of actions) {
        if (typeof action === "string") yield* context.text(action)
        else if (Effect.isEffect(action)) yield* action
        else next = (yield* action(context)) ?? next
      }
      return next
    }),
  }
}
