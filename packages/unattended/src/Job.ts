/**
 * A whole unattended task in one call, as in CI: a new session, a prompt, and a check to repeat until. A job never waits
 * for a user who is not there.
 *
 * @example
 * ```ts
 * import { Job } from "acp-lifetime"
 *
 * // This needs `Lifetime.layer` and a backend.
 * const review = Job.run({ directory: "/project", prompt: "Review the last commit", allow: "read" })
 * ```
 */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { type Answer, BackendError } from "@acp-lifetime/core/Backend"
import type * as Content from "@acp-lifetime/core/Content"
import { type Attachment, type CreateOptions, Sessions } from "@acp-lifetime/core/Sessions"
import * as Transcript from "@acp-lifetime/core/Transcript"
import type * as Turn from "@acp-lifetime/core/Turn"
import { Goals } from "./Goals.ts"
import { type Changes, makeChanges } from "./internal/rounds.ts"
import { Loops } from "./Loops.ts"

/** One round of work, as a check is told of it. */
export const Round = Schema.Struct({ sessionId: Schema.String, round: Schema.Int, reply: Schema.String })
export type Round = typeof Round.Type

/** A check gives `true` if the work is done. A string says what is still wrong, and the agent is sent it. */
export type Finding = boolean | string

/** What to do, on top of the options of `Sessions.create`. */
export interface Options<R = never> extends CreateOptions {
  /** A prompt, or a slash command as a user would type it. */
  readonly prompt: Content.Input
  /** Runs after each round. The agent is prompted again until it gives `true`. */
  readonly until?: ((round: Round) => Effect.Effect<Finding, never, R>) | undefined
  /** How many rounds may fail the check. The default is 10. */
  readonly maxRounds?: number | undefined
  /** Answers what `allow` does not cover. Without it, permissions are rejected and questions are dismissed. */
  readonly onRequest?: ((request: Transcript.Request) => Effect.Effect<Answer, never, R>) | undefined
  /** When this effect returns, the job is cancelled as by a user's Cancel. Interrupting the job is only a disconnect. */
  readonly cancelWhen?: Effect.Effect<unknown, never, R> | undefined
}

/** How a job ended. */
export const Result = Schema.Struct({
  sessionId: Schema.String,
  /**
   * `refused` means that a permission was rejected, and that no check has passed since. `unmet` means that the check
   * still failed after the last round, or that the session's goal ended without being met.
   */
  outcome: Schema.Literals(["done", "failed", "cancelled", "budget", "refused", "unmet"]),
  /** Why the outcome is not `done`, for the user. */
  reason: Schema.optional(Schema.String),
  /** The text of the last message, or the answer of a command that needed no turn. */
  reply: Schema.String,
  /** The permissions that were rejected, and the questions that were dismissed. */
  refused: Schema.Array(Transcript.Request),
  rounds: Schema.Int,
})
export type Result = typeof Result.Type

type Ending = Pick<Result, "outcome" | "reason">

const cancelled: Ending = { outcome: "cancelled", reason: "The job was cancelled." }

const refuse = (request: Transcript.Request): Effect.Effect<Answer> =>
  Effect.succeed(
    request._tag === "PermissionAsked"
      ? { _tag: "Permission", decision: "reject" }
      : { _tag: "Dismiss", message: "Nobody is here to answer. Decide for yourself, and say what you chose." },
  )

const isRefusal = (answer: Answer): boolean =>
  answer._tag === "Dismiss" || (answer._tag === "Permission" && answer.decision === "reject")

const describe = (request: Transcript.Request): string =>
  request._tag === "PermissionAsked" ? [request.action, ...request.resources].join(" ") : request.title

const endingOfRefusal = (refused: ReadonlyArray<Transcript.Request>): Ending => ({
  outcome: "refused",
  reason: refused.length > 0 ? `This was refused: ${refused.map(describe).join("; ")}` : "A request was declined.",
})

/** Gives `undefined` for a turn that has completed. */
function endingOfTurn(outcome: Turn.Outcome, refused: ReadonlyArray<Transcript.Request>): Ending | undefined {
  switch (outcome._tag) {
    case "Completed":
      return undefined
    case "Failed":
      return { outcome: "failed", reason: outcome.failure.message }
    case "Interrupted":
      return outcome.reason === "declined" ? endingOfRefusal(refused) : cancelled
    case "Stopped":
      if (!outcome.cause) return cancelled
      return {
        outcome: ["budget", "output-limit"].includes(outcome.cause.code) ? "budget" : "failed",
        reason: outcome.cause.message,
      }
  }
}

/** A cap that was reached at the very end of one round refuses the next. */
const isOutOfBudget = (error: BackendError | Turn.Refused): boolean => error.reason === "blocked"

const promptAfter = (finding: Finding): string =>
  `The check of your work has failed. Keep working until it passes.${finding ? `\n\n${finding}` : ""}`

/** Waits for the work that a command such as `/goal` or `/loop` has started, and gives the session's goal. */
const awaitRest = Effect.fnUntraced(function* (session: Attachment, changes: Changes) {
  const goals = Option.getOrUndefined(yield* Effect.serviceOption(Goals))
  const loops = Option.getOrUndefined(yield* Effect.serviceOption(Loops))
  for (;;) {
    const changed = yield* changes.next
    const goal = goals && (yield* goals.get(session.info.id))
    const hasLoops = loops !== undefined && (yield* loops.list(session.info.id)).length > 0
    if (goal?.status !== "active" && !hasLoops && (yield* session.state)._tag === "Idle") {
      return yield* Effect.as(session.caughtUp, goal)
    }
    yield* changed
  }
})

/** Runs a job to its end. It fails only if the session cannot be made, prompted or answered. */
export const run: <R = never>(options: Options<R>) => Effect.Effect<Result, BackendError | Turn.Refused, Sessions | R> =
  Effect.fn("Job.run")(function* <R>(options: Options<R>) {
    const { prompt, until, maxRounds = 10, onRequest = refuse, cancelWhen = Effect.never, ...creation } = options
    if (!Number.isInteger(maxRounds) || maxRounds < 1) {
      return yield* new BackendError({ reason: "invalid", message: "maxRounds must be a whole number above zero." })
    }
    const sessions = yield* Sessions
    const cancellation = yield* Effect.forkScoped(cancelWhen, { startImmediately: true })
    const { id: sessionId } = yield* sessions.create(creation)
    const answering = yield* FiberSet.make<void, BackendError>()
    const changes = yield* makeChanges
    const refused: Array<Transcript.Request> = []
    let transcript = Transcript.empty
    let latestSent: { readonly turnId?: string; readonly reply?: string | undefined } = {}
    let rounds = 0

    const answer = Effect.fnUntraced(function* (request: Transcript.Request) {
      const given = yield* onRequest(request)
      if (isRefusal(given)) refused.push(request)
      yield* session.answer(request.requestId, given)
    })

    const session: Attachment = yield* sessions.attach(sessionId, {
      onUpdate: Effect.fnUntraced(function* (update) {
        transcript = Transcript.reduce(transcript, update)
        if (update._tag === "PermissionAsked" || update._tag === "QuestionAsked") {
          yield* FiberSet.run(answering, answer(update))
        }
        if (["TurnEnded", "GoalChanged", "Remark"].includes(update._tag)) yield* changes.notify
      }),
    })

    /** A goal or a loop runs turns of its own after the line that was sent. */
    const reply = (): string => {
      const turn = transcript.turns.at(-1)
      if (turn?.turnId === latestSent.turnId) return latestSent.reply ?? ""
      return turn?.items.findLast((item) => item._tag === "Message")?.text ?? ""
    }

    /** Gives `undefined` if the round has completed. */
    const runRound = Effect.fnUntraced(function* (content: Content.Input) {
      rounds += 1
      const sent = yield* session.send({ content })
      const result = sent._tag === "Submitted" ? yield* sent.result : undefined
      latestSent = sent._tag === "Answered" ? { reply: sent.text } : { ...result }
      const goal = yield* awaitRest(session, changes)
      const outcome = transcript.turns.at(-1)?.outcome ?? result?.outcome
      const ending = outcome && endingOfTurn(outcome, refused)
      if (ending || !goal || goal.status === "complete") return ending
      return { outcome: "unmet", reason: goal.reason ?? `The goal is ${goal.status}.` } satisfies Ending
    })

    const work = Effect.gen(function* (): Effect.fn.Return<Ending, BackendError | Turn.Refused, R> {
      if (cancellation.pollUnsafe()) return cancelled
      for (let content = prompt; ;) {
        const ending = yield* runRound(content)
        if (ending) return ending
        if (!until) {
          return refused.some(({ _tag }) => _tag === "PermissionAsked") ? endingOfRefusal(refused) : { outcome: "done" }
        }
        const finding = yield* until({ sessionId, round: rounds, reply: reply() })
        if (finding === true) return { outcome: "done" }
        if (rounds >= maxRounds) return { outcome: "unmet", reason: finding || "The check still fails." }
        content = promptAfter(finding)
      }
    })

    const ending = yield* Effect.raceAllFirst([
      work.pipe(
        Effect.catchIf(isOutOfBudget, ({ message }) => Effect.succeed<Ending>({ outcome: "budget", reason: message })),
      ),
      Effect.as(Fiber.join(cancellation), cancelled),
      Effect.andThen(FiberSet.join(answering), Effect.never),
    ]).pipe(Effect.tapError(() => session.stop("cancel")))
    if (ending === cancelled) yield* Effect.andThen(session.stop("cancel"), session.caughtUp)
    return { sessionId, ...ending, reply: reply(), refused, rounds }
  }, Effect.scoped)
