/** ACP v2. This folder is loaded only when a client asks for that version. */
import { Backend, Journal } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type { Protocol } from "../connection/protocol.ts"
import { optional } from "../connection/services.ts"
import { app } from "./methods.ts"
import * as Session from "./session.ts"

/** Makes the protocol for one connection. */
export const make: Effect.Effect<Protocol> = Effect.gen(function* () {
  const abilities: Session.Abilities = {
    background: yield* optional(Backend.BackendBackground),
    journal: yield* optional(Journal.Journal),
  }
  const open = new Map<string, Session.SessionV2>()
  return {
    version: 2,
    app: (parts) => app(parts, abilities, open),
    openSession: Effect.fnUntraced(function* (parts) {
      const session = yield* Session.make(parts, abilities)
      open.set(session.info.id, session)
      yield* Effect.addFinalizer(() => Effect.sync(() => open.delete(session.info.id)))
      return session
    }),
  }
})
