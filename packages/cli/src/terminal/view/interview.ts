/** Asks one request line by line: a permission in one line, and a question in one line for each field. */
import type { Request } from "@acp-lifetime/client"
import { choicesOf } from "@acp-lifetime/shared/permissionChoices"
import { type Decision, decide, dismissal, dismisses, nameOf, replyWith, valueFor } from "../typedAnswer.ts"
import { revealLine } from "./requests.ts"

export interface Interview {
  readonly request: Request
  readonly prompt: () => string
  /** Gives the decision once it is complete. It throws a `UsageError` for a line that does not fit. */
  readonly take: (line: string) => Decision | undefined
}

export function interview(request: Request): Interview {
  const fields = request._tag === "QuestionAsked" ? request.fields : []
  const words = request._tag === "PermissionAsked" ? choicesOf(request).map(({ word }) => word) : ["reject"]
  const values: Array<unknown> = []
  return {
    request,
    prompt: () => {
      const field = fields[values.length]
      return field ? `${revealLine(nameOf(field))} (or reject)? ` : `${words.join("/")}? `
    },
    take: (line) => {
      const field = fields[values.length]
      if (!field) return decide(request, [line])
      if (dismisses(field, line)) return dismissal
      values.push(valueFor(field, line))
      return values.length === fields.length ? replyWith(fields, values) : undefined
    },
  }
}
