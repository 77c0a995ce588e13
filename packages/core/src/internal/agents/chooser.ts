/** Which agent serves a call. `Agents.layer` chooses by name alone, and a host chooses by launch. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { BackendError } from "../../Backend.ts"
import type { Agent, Choice } from "./agent.ts"
import type { Owner } from "./owners.ts"

/** Chooses agents. It runs in the fiber of the caller that needs one. */
export interface Chooser {
  readonly forNewSession: (agent: Agent | undefined, directory: string) => Effect.Effect<Choice, BackendError>
  /** This is not asked while the session is in use, because the session then keeps its agent. */
  readonly forSession: (sessionId: string, owner: Owner | undefined) => Effect.Effect<Choice, BackendError>
}

/** Says whether a new session may have the id that its agent has proposed, and if so reserves the id. */
export const ClaimSessionId = Context.Reference<((sessionId: string) => Effect.Effect<boolean>) | undefined>(
  "acp-lifetime/Agents/ClaimSessionId",
  { defaultValue: () => undefined },
)
