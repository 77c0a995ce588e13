/** Permission requests and questions: asking, waiting, and what each answer does to the cycle. */
import * as Effect from "effect/Effect"
import type { Answer, PermissionRule } from "@acp-lifetime/core/Backend"
import { isAllowed } from "@acp-lifetime/shared/allowed"
import { StepFailed } from "../engine/failure.ts"
import type { Request, Session } from "../engine/session.ts"
import type { Cycle } from "../engine/types.ts"
import type { Asker } from "./types.ts"

/**
 * Matches a pattern in which `*` stands for any text. The first occurrence of each piece is enough, so no backtracking
 * is needed.
 */
const matches = (pattern: string, text: string): boolean => {
  const [first = "", ...pieces] = pattern.split("*")
  const last = pieces.pop()
  if (last === undefined) return text === first
  if (!text.startsWith(first)) return false
  let from = first.length
  for (const piece of pieces) {
    const at = text.indexOf(piece, from)
    if (at < 0) return false
    from = at + piece.length
  }
  return text.slice(from).endsWith(last)
}

const grantOf = (action: string, resource: string): string => JSON.stringify([action, resource])

/** The resource of the action `edit` is the path of a file. It is empty if the step has named none. */
const isWithinLevel = ({ info: { allow, directory } }: Session, action: string, resource: string): boolean =>
  isAllowed(allow, directory, {
    kind: action === "read" || action === "edit" ? action : "other",
    paths: resource === "" ? [] : [resource],
  })

const effectOfRules = (session: Session, action: string, resource: string): PermissionRule["effect"] => {
  const rule = session.header.permissions.findLast(
    (rule) => matches(rule.action, action) && matches(rule.resource, resource),
  )
  if (rule && rule.effect !== "ask") return rule.effect
  return isWithinLevel(session, action, resource) || session.granted.has(grantOf(action, resource)) ? "allow" : "ask"
}

/** What the askers of one step share. */
export interface Asking {
  isOver: boolean
  /** The tool call whose request the user declined, which ends the cycle. */
  declinedCall?: string | undefined
}

/** Lets a step, or one of its tool calls, ask the user. */
export const makeAsker = (
  session: Session,
  cycle: Cycle,
  source: { readonly messageId: string; readonly callId?: string },
  asking: Asking,
): Asker => {
  const base = () => ({ sessionId: session.id, requestId: session.newId(), ...source })

  const ask = (event: Request["event"]): Effect.Effect<Answer, StepFailed> =>
    asking.isOver
      ? Effect.fail(new StepFailed({ code: "step", message: "The step that asks has ended." }))
      : cycle.ask(event)

  const decline = Effect.suspend(() => {
    asking.declinedCall = source.callId
    cycle.stop({ _tag: "Interrupted", reason: "declined" })
    return Effect.never
  })

  return {
    permission: Effect.fnUntraced(function* ({ action, resources = [], metadata }) {
      const subjects = resources.length > 0 ? resources : [""]
      const effects = subjects.map((resource) => effectOfRules(session, action, resource))
      if (effects.includes("deny"))
        return yield* new StepFailed({ code: "denied", message: `The session's rules do not allow "${action}".` })
      if (!effects.includes("ask")) return
      const answer = yield* ask({
        _tag: "PermissionAsked",
        ...base(),
        action,
        resources,
        always: { patterns: resources.length > 0 ? resources : ["*"], reach: "session" },
        ...(metadata && { metadata }),
      })
      if (answer._tag === "Dismiss" && answer.message)
        return yield* new StepFailed({ code: "dismissed", message: answer.message })
      if (answer._tag !== "Permission" || answer.decision === "reject") return yield* decline
      if (answer.decision !== "once") for (const resource of subjects) session.granted.add(grantOf(action, resource))
    }),
    question: Effect.fnUntraced(function* ({ title, fields }) {
      const answer = yield* ask({ _tag: "QuestionAsked", ...base(), title, fields })
      if (answer._tag === "Reply") return answer.values
      if (answer._tag === "Dismiss" && answer.message)
        return yield* new StepFailed({ code: "dismissed", message: answer.message })
      return yield* decline
    }),
  }
}
