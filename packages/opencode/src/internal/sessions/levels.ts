/** Makes sure that a session with a level of `allow` works only where the companion plugin holds it to that level. */
import type { Backend } from "@acp-lifetime/core"
import { allowRpc } from "@acp-lifetime/rpc"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { sessionInfo } from "../events/convert.ts"
import type { Api } from "../transport/api.ts"
import { type Call, refuse } from "../transport/http.ts"

const Hello = Schema.UndefinedOr(Schema.Struct({}))

/** Fails with the reason unless the server can hold this directory's sessions to a level. */
export const checkCompanion = (api: Api, directory: string, allow: Backend.Allow): Call =>
  api
    .json(
      {
        method: "POST",
        path: ["rpc", allowRpc.id, "hello"],
        directory,
        body: { input: {} },
        readOnly: true,
        tolerate: "rpc.unavailable",
      },
      Hello,
    )
    .pipe(
      Effect.flatMap((hello) =>
        hello === undefined
          ? refuse(
              "invalid",
              `This OpenCode server cannot be held to allow "${allow}", because it lacks this release's companion plugin. Add that plugin to the server, or use a private server.`,
            )
          : Effect.void,
      ),
    )

/** Guards the sessions that may have been created on another server with the same database. */
export interface Levels {
  /** Takes note of a session that has been read. A runtime reads its session before it sends any input. */
  readonly note: (session: Backend.SessionInfo) => void
  readonly checkBeforeInput: (sessionId: string) => Call
  /** Whether a level overrides what OpenCode saves for an `always` in this session, which may be a subagent's. */
  readonly overridesSaved: (sessionId: string) => Call<boolean>
}

/** A session that has no level, or the level `all`, costs no call. */
export const makeLevels = (api: Api): Levels => {
  const restricted = new Set<string>()
  return {
    note: ({ id, allow }) => {
      if (allow === "read" || allow === "edit") restricted.add(id)
    },
    overridesSaved: (sessionId) =>
      restricted.size === 0
        ? Effect.succeed(false)
        : Effect.map(api.session(sessionId), (session) => sessionInfo(session).allow !== undefined),
    checkBeforeInput: Effect.fnUntraced(function* (sessionId) {
      if (!restricted.has(sessionId)) return
      const { directory, allow } = sessionInfo(yield* api.session(sessionId))
      if (allow !== undefined) yield* checkCompanion(api, directory, allow)
    }),
  }
}
