/** Asks the server's plugins about a command whose request this process does not hold. */
import type { Backend } from "@acp-lifetime/core"
import type { Output } from "@acp-lifetime/rpc"
import * as Effect from "effect/Effect"
import { commandOf, type Range, recordOf } from "../sessions/stored.ts"
import type { Api } from "../transport/api.ts"
import type { Call } from "../transport/http.ts"
import type * as Wire from "../transport/wire.ts"

type Place = Pick<Backend.SessionInfo, "id" | "directory">

const unknown: Output<"running"> = { running: false, finished: false }

/** Nothing is known where the directory is gone, or has no plugin that can answer. */
const ask = (api: Api, { id, directory }: Place, turn: string, wait: boolean): Call<Output<"running">> =>
  api.rpc("running", directory, { sessionID: id, turn, wait }).pipe(
    Effect.map((answer) => answer ?? unknown),
    Effect.catchIf(
      ({ reason }) => reason === "invalid" || reason === "not-found",
      () => Effect.succeed(unknown),
    ),
  )

/** The range of the session's latest command, if no host has seen that command end. */
export const openRange = (session: Wire.SessionData): Range | undefined => {
  // A subagent's session inherits its parent's metadata.
  const range = session.parentID === undefined ? recordOf(session).commands?.at(-1) : undefined
  return range?.to === undefined ? range : undefined
}

/** The command whose executor is running in the session. It makes no call unless a range is open. */
export const runningCommand = (api: Api, session: Wire.SessionData): Call<Backend.Snapshot["runningCommand"]> => {
  const range = openRange(session)
  if (range === undefined) return Effect.undefined
  return ask(api, { id: session.id, directory: session.location.directory }, range.turn, false).pipe(
    // The call waits for the directory's plugins to load, and a plugin that hangs must not hide the session.
    Effect.timeoutOrElse({ duration: "5 seconds", orElse: () => Effect.succeed(unknown) }),
    Effect.map(({ running }) =>
      running ? { turnId: range.turn, name: "", text: "", ...commandOf(range) } : undefined,
    ),
  )
}

/** Waits until the turn's executor is no longer known to be running. Returns whether it came to its own end. */
export const awaitExecutor = Effect.fnUntraced(function* (
  api: Api,
  session: Place,
  turn: string,
): Effect.fn.Return<boolean, Backend.BackendError> {
  while (true) {
    const { running, finished } = yield* ask(api, session, turn, false)
    if (!running) return finished
    // OpenCode also ends this call when it reloads the directory, so its answer proves nothing.
    yield* ask(api, session, turn, true)
  }
})
