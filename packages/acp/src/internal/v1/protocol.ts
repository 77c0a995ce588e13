/** ACP v1. The translation's outputs have the forms of this version, so they are sent unchanged. */
import type { Sessions, Turn } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type { Protocol } from "../connection/protocol.ts"
import type { SessionParts } from "../session/openSession.ts"
import type { Encoder, SessionProtocol } from "../session/sessionProtocol.ts"
import { AnswerOrder } from "./answerOrder.ts"
import { app } from "./methods.ts"

const encoder: Encoder = { encode: (outputs) => outputs, encodeUpdate: (update) => [update] }

const openSession = ({ attachment, session }: SessionParts, order: AnswerOrder): SessionProtocol => ({
  show: (update: Turn.Update) => {
    const { presenter } = session()
    switch (update._tag) {
      case "Prompted":
        // The client is not sent a prompt that it has sent itself.
        return attachment.isOwn(update) ? Effect.void : presenter.show(update)
      case "TurnStarted":
        return Effect.andThen(order.answersWritten, presenter.show(update))
      case "TurnEnded":
        order.turnEnded(update)
        // The turn's usage is sent before the answer to its prompt.
        return Effect.andThen(presenter.show(update), presenter.usageSent)
      default:
        return presenter.show(update)
    }
  },
  beforeClose: Effect.void,
  describeClient: () => ({ protocolVersion: 1 }),
  makeEncoder: () => encoder,
})

/** Makes the protocol for one connection. */
export const make: Effect.Effect<Protocol> = Effect.sync(() => {
  const orders = new WeakMap<Sessions.Attachment, AnswerOrder>()
  const orderOf = (attachment: Sessions.Attachment): AnswerOrder => {
    const order = orders.get(attachment) ?? new AnswerOrder()
    orders.set(attachment, order)
    return order
  }
  return {
    version: 1,
    app: (parts) => app(parts, orderOf),
    openSession: (parts) => Effect.sync(() => openSession(parts, orderOf(parts.attachment))),
  }
})
