/**
 * ACP's stop reason `refusal` promises that the model will not see the refused prompt, or anything after it, again.
 * Backends keep a filtered prompt, so the agent either rolls the turn back or reports another stop reason.
 */
import type { Turn } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as BuiltIns from "../session/builtInCommands.ts"
import type { Services } from "../connection/services.ts"
import type { OpenSession } from "../session/openSession.ts"

const stillThere = "The provider's content filter stopped the reply. Your message is still part of the conversation."

/**
 * Rolls the turn back if it can, and returns whether it did. A turn that ran tools or a command stays in the history,
 * because the model must know what it did.
 */
const takeBack = (
  { history }: Services,
  session: OpenSession,
  request: Turn.Request,
  turnId: string,
): Effect.Effect<boolean> => {
  if (!history || request.command || session.presenter.hasRunTools()) return Effect.succeed(false)
  const { id } = session.attachment.info
  return Effect.gen(function* () {
    if ((yield* history.turns(id)).at(-1)?.turnId !== turnId) return false
    yield* history.rollback(id, { before: turnId }, { withKept: false })
    // The client is shown the session's `RolledBack` before it gets the answer.
    yield* session.attachment.caughtUp
    return true
  }).pipe(Effect.orElseSucceed(() => false))
}

/** The result to answer a prompt with. A filtered turn that cannot be taken back counts as completed, and the user is told. */
export const settleRefusal = Effect.fnUntraced(function* (
  services: Services,
  session: OpenSession,
  request: Turn.Request,
  result: Turn.Result,
): Effect.fn.Return<Turn.Result> {
  const { outcome, turnId } = result
  if (services.source.forgetsRefusedPrompts || outcome._tag !== "Failed" || outcome.failure.code !== "content-filter")
    return result
  if (yield* takeBack(services, session, request, turnId)) return result
  yield* BuiltIns.say(session, stillThere)
  return { ...result, outcome: { _tag: "Completed" } }
})
