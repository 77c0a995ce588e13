/** The answer to `/status`. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { BackendUsage } from "@acp-lifetime/core/Backend"
import { Budgets } from "../Budgets.ts"
import { Goals } from "../Goals.ts"
import { Loops } from "../Loops.ts"
import type { Observed, Sessions, Status } from "@acp-lifetime/core/Sessions"
import type { Update } from "@acp-lifetime/core/Turn"
import type { State } from "@acp-lifetime/core/Turns"
import { backendService } from "./backendService.ts"
import { totalTokens } from "./budget.ts"
import { describeSpending } from "./caps.ts"
import { quote } from "./commands.ts"
import type { Follower } from "./follow.ts"
import { describeGoal } from "./goal.ts"
import { describeLoop } from "./loops.ts"
import { counted, formatAmount } from "@acp-lifetime/shared/quantities"
import { describePause } from "@acp-lifetime/shared/describePause"
import { excerpt } from "@acp-lifetime/shared/excerpt"
import { sibling } from "./siblings.ts"

/** What `/status` knows from following a session. */
export interface Watched extends Follower {
  /** The runtime's scope, for work that outlasts a command's answer. */
  readonly scope: Scope.Scope
  /** The latest turn that the user began, with the start of what they typed. */
  prompted?: { readonly turnId: string; readonly quoted: string }
  /** The tokens that the session and its subagents have spent since the runtime began. */
  tokens: number
}

/** The kinds of update that `watch` reads. */
export const watchedUpdates = ["Prompted", "StepEnded", "CompactionEnded"] as const

/** Starts to follow a session. */
export const watch = (session: Observed): Effect.Effect<Watched, never, Scope.Scope> =>
  Effect.map(Effect.scope, (scope) => {
    const onUpdate = (update: Update): Effect.Effect<void> => {
      if (update._tag === "StepEnded" || update._tag === "CompactionEnded") watched.tokens += totalTokens(update.usage)
      else if (update._tag === "Prompted" && update.turnId !== watched.prompted?.turnId) {
        watched.prompted = { turnId: update.turnId, quoted: quote(update) }
      }
      return Effect.void
    }
    const watched: Watched = { session, scope, tokens: 0, onUpdate }
    return watched
  })

const describeState = (state: State, { prompted }: Watched): string => {
  if (state._tag === "Idle") return "No turn is running."
  if (state._tag === "Paused") return describePause(state)
  const unnamed = state.kind === "wake" ? "a turn that began in the background" : `a ${state.kind}`
  const what = prompted?.turnId === state.turnId ? prompted.quoted : unnamed
  return `${state._tag === "Stopping" ? "Stopping" : "Running"}: ${what}.`
}

const describeRequest = (request: Status["requests"][number]): string =>
  excerpt(request._tag === "QuestionAsked" ? request.title : [request.action, ...request.resources].join(" "))

/** The answer must come at once, so it waits no longer than this for the backend. */
const readDeadline = "500 millis"

/** Returns the function that describes a session. It tells of loops, budgets and goals if the host has those Layers. */
export const makeStatus: Effect.Effect<(watched: Watched) => Effect.Effect<string>, never, Sessions> = Effect.gen(
  function* () {
    const usage = yield* backendService(BackendUsage)
    const loops = yield* sibling(Loops)
    const budgets = yield* sibling(Budgets)
    const goals = yield* sibling(Goals)

    return Effect.fnUntraced(function* (watched: Watched) {
      const { session } = watched
      const { subagents } = session
      const { id } = session.info
      const unknown: Array<string> = []
      const ifPrompt = <A>(what: string, read: Effect.Effect<A, unknown> | undefined): Effect.Effect<A | undefined> =>
        read
          ? Effect.orElseSucceed(Effect.timeout(read, readDeadline), () => void unknown.push(what))
          : Effect.undefined
      const [spent, goal, caps = [], scheduled = []] = yield* Effect.all(
        [
          ifPrompt("the cost", usage.find(session.services)?.read(session.info)),
          ifPrompt("the goal", goals()?.get(id)),
          ifPrompt("the budget", budgets()?.list(id)),
          ifPrompt("the loops", loops()?.list(id)),
        ],
        { concurrency: "unbounded" },
      )
      const now = yield* Clock.currentTimeMillis
      const requests = yield* session.requests
      const lines = [
        describeState(yield* session.state, watched),
        ...(subagents.size > 0 ? [`At work: ${counted(subagents.size, "subagent")}.`] : []),
        ...requests.map((request) => `Waiting for your answer: ${describeRequest(request)}`),
        ...(yield* session.queue.list).map(({ request }) => `Queued: ${quote(request)}.`),
        ...scheduled.map((loop) => describeLoop(loop, now)),
        ...(goal ? [`Goal: ${describeGoal(goal)}`] : []),
        ...caps.map((budget) => `Budget: ${describeSpending(budget)} spent.`),
        spent?.usage
          ? `Used: ${counted(totalTokens(spent.usage), "token")}.`
          : `Used: ${counted(watched.tokens, "token")} since the session was opened.`,
        ...(spent?.cost ? [`Cost: ${formatAmount({ unit: "dollars", value: spent.cost })}.`] : []),
        ...(unknown.length > 0
          ? [`Not known: ${unknown.toSorted().join(", ")}. The backend did not say in time.`]
          : []),
      ]
      return lines.map((line) => `- ${line}`).join("\n")
    })
  },
)
