/** `/pair TASK`: the session's own agent writes, another agent reviews, and the first acts on the review. */
import { type Agents, type CommandExecutor, Turns } from "acp-lifetime"
import { Effect } from "effect"

/** The command, with the agent that reviews. */
export const pair = (reviewer: Agents.Agent): CommandExecutor.Command<Turns.Turns> => ({
  name: "pair",
  execute: Effect.fnUntraced(function* (invocation) {
    const turns = yield* Turns.Turns
    if ((yield* turns.cycle(invocation, invocation.text))._tag !== "Completed") return
    const request = `Review the changes that were just made for this task: ${invocation.text}`
    const review = yield* turns.delegate(invocation, request, { agent: reviewer, title: "Reviewer", allow: "read" })
    if (review.outcome._tag !== "Completed") return yield* Effect.fail("The review did not finish.")
    yield* turns.cycle(invocation, `Act on this review of your work:\n\n${review.reply}`)
  }),
})
