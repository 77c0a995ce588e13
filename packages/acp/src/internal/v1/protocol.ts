/** ACP v1. The translation's outputs have the forms of this version, so they are sent unchanged. */
import type { Turn } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type { Encoder, Protocol, SessionParts, SessionProtocol } from "../connection/protocol.ts"
import { app } from "./methods.ts"

const encoder: Encoder = { encode: (outputs) => outputs, encodeUpdate: (update) => [update] }

const openSession = ({ turns, session }: SessionParts): SessionProtocol => ({
  show: (update: Turn.Update) => {
    // The client has its own prompt already, having sent it.
    if (update._tag === "Prompted" && turns.isOwn(update)) return Effect.void
    const { presenter } = session()
    if (update._tag === "TurnStarted") return Effect.andThen(Effect.yieldNow, presenter.show(update))
    const shown = presenter.show(update)
    // The turn's usage is sent before the answer to its prompt.
    return update._tag === "TurnEnded" ? Effect.andThen(shown, presenter.usageSent) : shown
  },
  beforeClose: Effect.void,
  describeClient: () => ({ protocolVersion: 1 }),
  makeEncoder: () => encoder,
})

/** Makes the protocol for one connection. */
export const make: Effect.Effect<Protocol> = Effect.succeed({
  version: 1,
  app,
  openSession: (parts) => Effect.succeed(openSession(parts)),
})
