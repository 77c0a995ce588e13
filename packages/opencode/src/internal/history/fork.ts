/** Copies an OpenCode session. */
import type { Backend } from "@acp-lifetime/core"
import { allowKey } from "@acp-lifetime/rpc"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { type Api, OneSession } from "../transport/api.ts"
import { sessionInfo } from "../events/convert.ts"
import { checkDirectory, withoutSlash } from "../sessions/sessions.ts"
import { firstUndone } from "../sessions/stored.ts"
import type * as Wire from "../transport/wire.ts"
import { checkMessage } from "./reverts.ts"

const Forked = Schema.UndefinedOr(OneSession)

/** The server refuses to fork a session without messages, so such a session is copied by creating a new one with the same settings. */
const copy = Effect.fnUntraced(function* (
  api: Api,
  sessionId: string,
  before: string | undefined,
): Effect.fn.Return<Wire.SessionData, Backend.BackendError> {
  const forked = yield* api.ask("POST", sessionId, ["fork"], Forked, { body: { before }, tolerate: "empty_session" })
  if (forked !== undefined) return forked.data
  const body = Struct.pick(yield* api.session(sessionId), ["location", "agent", "model", "metadata", "permissions"])
  return (yield* api.json({ method: "POST", path: ["session"], body }, OneSession)).data
})

/** Makes the port's `fork`. A fork leaves out the turns that have been undone, although the server still lists them. */
export const makeFork = (api: Api): Backend.BackendHistory["Service"]["fork"] =>
  Effect.fnUntraced(function* (sessionId, { before, permissions, ...options }) {
    const directory = options.directory && withoutSlash(options.directory)
    yield* checkMessage(before)
    if (directory) yield* checkDirectory(api, directory)
    const fork = yield* copy(api, sessionId, before ?? firstUndone(yield* api.session(sessionId)))
    return yield* Effect.gen(function* () {
      const level = fork.permissions?.filter(({ action }) => action === allowKey) ?? []
      if (permissions) yield* api.act("PATCH", fork.id, [], { body: { permissions: [...level, ...permissions] } })
      if (!directory || directory === fork.location.directory) return sessionInfo(fork)
      yield* api.act("POST", fork.id, ["move"], { body: { directory } })
      yield* api.wait(fork.id)
      return sessionInfo(yield* api.session(fork.id))
    }).pipe(Effect.onError(() => api.act("DELETE", fork.id, []).pipe(Effect.timeout("2 seconds"), Effect.ignore)))
  })
