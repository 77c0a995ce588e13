/** `_session/goal`, in the form that the Codex and Claude adapters have. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Services } from "./services.ts"
import type { OpenSession } from "../session/openSession.ts"
import { showsGoals } from "../translation/goal.ts"

/** The parameters of the request. */
export const GoalParams = Schema.Union([
  Schema.Struct({ sessionId: Schema.String, action: Schema.Literal("set"), objective: Schema.String }),
  Schema.Struct({ sessionId: Schema.String, action: Schema.Literals(["pause", "resume", "clear"]) }),
])

/**
 * Sends the goal of a session that is being opened. Call this before live updates go out, so that this goal cannot
 * overwrite a newer one.
 */
export const showCurrentGoal = (
  { goals }: Services,
  client: Acp.ClientCapabilities,
  session: OpenSession | undefined,
): Effect.Effect<void> => {
  if (!goals || !session || !showsGoals(client)) return Effect.void
  const sessionId = session.attachment.info.id
  return goals.get(sessionId).pipe(
    Effect.timeout("2 seconds"),
    Effect.flatMap((goal) => (goal ? session.presenter.show({ _tag: "GoalChanged", sessionId, goal }) : Effect.void)),
    Effect.catch((error) => Effect.logWarning("The goal could not be read", error)),
  )
}
