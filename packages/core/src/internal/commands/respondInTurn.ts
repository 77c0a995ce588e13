/** Supplies the executor of a command that was registered with `respond` alone. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { BackendError } from "../../Backend.ts"
import type { Invocation, Respond } from "./invocation.ts"

/** Calls `respond`, and shows its answer to the consumers of the session in which the command runs as a turn. */
export type RespondInTurn = (respond: Respond, invocation: Invocation) => Effect.Effect<void, BackendError>

/** A runtime provides this to each executor that it runs. Elsewhere there is nobody to show an answer to. */
export const RespondInTurn = Context.Reference<RespondInTurn>("acp-lifetime/CommandExecutor/RespondInTurn", {
  defaultValue: () => () =>
    Effect.die(
      new Error("This command has only `respond`, which needs a session of `Sessions`. Give it an `execute`."),
    ),
})

/** The executor that answers as `respond` does. */
export const executorOf =
  (respond: Respond) =>
  (invocation: Invocation): Effect.Effect<void, BackendError> =>
    RespondInTurn.use((respondInTurn) => respondInTurn(respond, invocation))
