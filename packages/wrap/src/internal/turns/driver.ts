/** Runs a cycle on the agent: one prompt at a time, until the intake is empty. */
import { Content, type SessionEvent } from "@acp-lifetime/core"
import { type CycleEngine } from "@acp-lifetime/model"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { excerpt } from "@acp-lifetime/shared/excerpt"
import { canSteer } from "../process/abilities.ts"
import { promptOf } from "./blocks.ts"
import type { CallError } from "../process/connection.ts"
import { promptMemo } from "./cursors.ts"
import { stringAt } from "@acp-lifetime/shared/json"
import { withoutAlias } from "./commandAlias.ts"
import { sendGoalStop } from "./goal.ts"
import type { WrappedSession, Live } from "../sessions/wrappedSession.ts"
import type { Registry } from "../sessions/registry.ts"
import { retell } from "../sessions/past.ts"
import type { Run } from "../sessions/router.ts"
import { usageOf } from "./spending.ts"
import type { Agent, Launcher } from "../process/launcher.ts"
import { limitInError, limitInErrorText } from "./usageLimit.ts"
import { AgentWork } from "./agentWork.ts"

type Outcome = SessionEvent.CycleOutcome

/** What the driver works with. `scope` lasts as long as the agent may be called. */
export interface Parts {
  readonly registry: Registry
  readonly launcher: Launcher
  readonly scope: Scope.Scope
  readonly run: Run
  /** How long the agent may take to answer a prompt that was cancelled. */
  readonly cancelDeadline: Duration.Duration
}

const completed: Outcome = { _tag: "Completed" }
const checkpointEvery = "1 second"
const patience = "60 seconds"
/**
 * ACP v1 has no signal for the end of work without a prompt, so such work counts as ended after this long with no
 * update.
 */
const quiet = { plain: "300 millis", withOpenCalls: "30 seconds", afterFailure: "2 seconds" } as const

const failedWith = (code: string, message: string): Outcome => ({ _tag: "Failed", failure: { code, message } })

const outcomeOfError = (error: CallError): Outcome => {
  if (error._tag === "BackendError") return failedWith("agent-unavailable", error.message)
  return failedWith(error.code === -32000 ? "auth" : "agent-error", error.message)
}

/** The outcome of work that the agent has brought to an end with no error of the protocol. */
const outcomeOfWork = ({ activity, errorText }: AgentWork): Outcome =>
  activity === "failed" ? failedWith("agent-error", errorText.trim() || "The agent has reported an error.") : completed

const outcomeOfAnswer = (answer: unknown, work: AgentWork): Outcome => {
  switch (stringAt(answer, "stopReason")) {
    case "cancelled":
      return { _tag: "Interrupted", reason: work.wasDeclined ? "declined" : "user" }
    case "max_tokens":
      return failedWith("output-limit", "The model has reached its limit on output.")
    case "refusal":
      return failedWith("content-filter", "The model has refused to go on.")
    default:
      return outcomeOfWork(work)
  }
}

/** Turns a failure into a usage limit if it is one. `isForGoal` says that the work was for the agent's own goal. */
const withLimit = (outcome: Outcome, work: AgentWork, agent: Agent, isForGoal: boolean): Effect.Effect<Outcome> =>
  Effect.map(Clock.currentTimeMillis, (now) => {
    if (outcome._tag !== "Failed" || outcome.failure.code !== "agent-error") return outcome
    const limit = work.error
      ? limitInError(work.error, agent, now)
      : limitInErrorText(outcome.failure.message, agent, now)
    if (!limit) return outcome
    const { habits } = agent
    const haltedGoal = habits.keepsGoalAtLimit ? {} : { resume: { name: "goal", text: "resume" } }
    return { _tag: "Failed", failure: isForGoal && habits.stopsGoalBy ? { ...limit, haltedGoal } : limit }
  })

/** Ends an agent that has ignored a Cancel, as soon as no other session is at work. */
const endIfStuck = (registry: Registry): void => {
  const stuck = registry.all().find((wrapped) => wrapped.prompt.isOverdue)
  if (stuck && !registry.all().some((wrapped) => wrapped.work))
    stuck.live?.agent.kill("was ended, as it ignored a Cancel")
}

/** Stores the output periodically, so that a host that is killed loses little of it. */
const keepSaving = (cycle: CycleEngine.Cycle, work: AgentWork): Effect.Effect<void> =>
  Effect.suspend(() => {
    work.hasMuchUnsaved.closeUnsafe()
    if (!work.isUnsaved) return Effect.void
    work.isUnsaved = false
    // The write at the end of the cycle reports a store that fails.
    return Effect.ignore(cycle.checkpoint(() => work.recorder.closing()))
  }).pipe(Effect.andThen(Effect.timeoutOption(work.hasMuchUnsaved.await, checkpointEvery)), Effect.forever)

/** Gives the agent the steers in the intake, in order. The first steer that the agent does not accept waits for a prompt. */
const passSteers = Effect.fnUntraced(
  function* (cycle: CycleEngine.Cycle, wrapped: WrappedSession, live: Live, work: AgentWork) {
    for (let [input] = cycle.unread(); input && wrapped.takeSteer(input.inputId); [input] = cycle.unread()) {
      const { prompt, _meta } = promptOf(input.content)
      // Without this, a steer that comes too late would start a turn that no prompt owns.
      const steering = { idleBehavior: "promptRequired" }
      const params = { sessionId: live.sessionId, prompt, _meta: { ..._meta, steering } }
      const outcome = stringAt(yield* live.agent.request("_session/steering", params), "outcome")
      if (outcome !== "injected" && outcome !== "startedNewTurn") return
      work.step.endText()
      cycle.deliver([input.inputId])
    }
  },
  (effect) => Effect.ignore(effect),
)

/** Makes the driver. */
export const make = ({ registry, launcher, scope, run, cancelDeadline }: Parts): CycleEngine.Driver => {
  /**
   * Runs `body` with a new `AgentWork`. Meanwhile it stores checkpoints, and passes steers to an agent that accepts
   * them.
   */
  const withWork = Effect.fnUntraced(function* (
    cycle: CycleEngine.Cycle,
    wrapped: WrappedSession,
    live: Live,
    body: (work: AgentWork) => Effect.Effect<Outcome>,
    mayBeForGoal: boolean,
  ) {
    const work = yield* Effect.acquireRelease(
      Effect.sync(() => new AgentWork(wrapped, cycle, run)),
      (work) =>
        Effect.suspend(() => {
          work.end()
          wrapped.prompt.release()
          endIfStuck(registry)
          return sendGoalStop(wrapped, scope)
        }),
    )
    wrapped.handOver(work)
    yield* Effect.forkScoped(keepSaving(cycle, work))
    const steering = yield* Semaphore.make(1)
    if (canSteer(live.agent)) {
      const pass = Effect.suspend(() => (work.isOver ? Effect.void : passSteers(cycle, wrapped, live, work)))
      work.onInput()
      yield* work.hasInput.await.pipe(
        Effect.andThen(work.hasInput.close),
        Effect.andThen(steering.withPermit(pass)),
        Effect.forever,
        Effect.forkScoped,
      )
    }
    const ended = yield* body(work)
    const outcome = yield* withLimit(ended, work, live.agent, mayBeForGoal && wrapped.note.goal === "set")
    work.isOver = true
    work.isWhole = outcome._tag === "Completed"
    // The agent may have accepted a steer that is on its way, and such a steer must not be sent again as a prompt.
    if (Option.isNone(yield* steering.withPermitsIfAvailable(1)(Effect.void))) {
      yield* Effect.timeoutOption(steering.withPermit(Effect.void), cancelDeadline)
    }
    return { outcome, followUp: work.followUp }
  }, Effect.scoped)

  const prompt = (wrapped: WrappedSession, live: Live, content: ReadonlyArray<Content.Content>, isCommand: boolean) =>
    Effect.fnUntraced(function* (work: AgentWork): Effect.fn.Return<Outcome> {
      wrapped.prompt.take()
      work.isCommand = isCommand
      work.step.memo(promptMemo(live.sessionId))
      const request = live.agent.request("session/prompt", { sessionId: live.sessionId, ...promptOf(content) })
      const open = yield* Effect.forkIn(Effect.result(request), scope, { startImmediately: true })

      const settle = (answer: Result.Result<unknown, CallError>): Outcome => {
        if (Result.isSuccess(answer)) {
          work.usage = usageOf(answer.success)
          wrapped.answers.add(Result.succeed(answer.success))
          launcher.noteSuccess()
          return outcomeOfAnswer(answer.success, work)
        }
        const error = answer.failure
        if (error._tag === "AgentRefused") {
          work.error = error
          wrapped.answers.add(Result.fail(error))
        }
        return outcomeOfError(error)
      }

      const cancel = Effect.gen(function* () {
        work.cancel()
        const exit = yield* Effect.timeoutOption(Effect.interruptible(Fiber.await(open)), cancelDeadline)
        if (Option.isNone(exit)) wrapped.prompt.abandon(open, { isOverdue: true })
        else if (Exit.isSuccess(exit.value)) settle(exit.value.value)
      })
      return settle(yield* Effect.onInterrupt(Effect.interruptible(Fiber.join(open)), () => cancel))
    }, Effect.uninterruptible)

  /** Follows work that the agent has begun with no prompt open, until it is over. */
  const follow =
    (live: Live) =>
    (work: AgentWork): Effect.Effect<Outcome> => {
      const untilOver = Effect.gen(function* () {
        while (work.activity === "working" || (work.activity === undefined && work.hasWorked)) {
          yield* work.stirred.close
          if (work.activity === "working" || work.openRequests > 0) yield* work.stirred.await
          else {
            const wait = work.recorder.hasOpenCalls ? quiet.withOpenCalls : quiet.plain
            if (Option.isNone(yield* Effect.timeoutOption(work.stirred.await, wait))) break
          }
        }
        // The text that says why the work failed comes after the report of the failure.
        while (work.activity === "failed" && work.errorText === "") {
          yield* work.stirred.close
          if (
            work.errorText === "" &&
            Option.isNone(yield* Effect.timeoutOption(work.stirred.await, quiet.afterFailure))
          )
            break
        }
        return outcomeOfWork(work)
      }).pipe(Effect.raceFirst(Effect.map(Deferred.await(live.agent.ended), outcomeOfError)))
      return Effect.onInterrupt(untilOver, () => {
        work.cancel()
        return Effect.asVoid(Effect.timeoutOption(Effect.interruptible(untilOver), cancelDeadline))
      })
    }

  /** Opens the session in the agent, once the agent has answered every prompt which no cycle waits for. */
  const readyForPrompt = Effect.fnUntraced(function* (wrapped: WrappedSession): Effect.fn.Return<Live, CallError> {
    for (;;) {
      if (wrapped.prompt.abandoned) yield* awaitAbandoned(wrapped, wrapped.prompt.abandoned)
      const live = yield* registry.openForWork(wrapped)
      yield* sendGoalStop(wrapped, scope)
      if (!wrapped.prompt.abandoned) return live
    }
  })

  /** The user's next message must not wait for ever, so an agent that is still silent is ended, even if other sessions are at work. */
  const awaitAbandoned = (wrapped: WrappedSession, abandoned: Fiber.Fiber<unknown, unknown>): Effect.Effect<unknown> =>
    Effect.timeoutOrElse(Fiber.await(abandoned), {
      duration: patience,
      orElse: () => {
        wrapped.live?.agent.kill("was ended, as it had stopped answering")
        return Fiber.await(abandoned)
      },
    })

  /** Notes what a prompt means for the session, and returns its content with whatever has to be retold before it. */
  const prepare = (wrapped: WrappedSession, typed: ReadonlyArray<Content.Content>, inputIds: ReadonlyArray<string>) => {
    const said = withoutAlias(typed, wrapped)
    const text = Content.textOf(said).trim()
    if (/^\/goal\s+\S/.test(text)) wrapped.amend({ goal: /^\/goal\s+(pause|clear)$/.test(text) ? undefined : "set" })
    if (wrapped.note.progress === "unprompted") wrapped.amend({ progress: "prompted" })
    wrapped.session.title ??= excerpt(text) || undefined
    // An agent looks for a command at the start of a prompt, and may store nothing of it.
    const isCommand = text.startsWith("/")
    if (isCommand || !wrapped.note.needsRetelling) return { content: said, isCommand }
    wrapped.amend({ needsRetelling: false })
    return { content: [...Content.from(retell(wrapped.session, inputIds)), ...said], isCommand }
  }

  return Effect.fnUntraced(function* (cycle) {
    const wrapped = yield* registry.get(cycle.session.id)
    let followUp: string | undefined
    if (wrapped.hasUnpromptedOutput && wrapped.live) {
      const ended = yield* withWork(cycle, wrapped, wrapped.live, follow(wrapped.live), true)
      if (ended.outcome._tag !== "Completed") return ended.outcome
      followUp = ended.followUp
    }
    while (followUp !== undefined || cycle.unread().length > 0) {
      const inputs = cycle.deliver()
      for (const { inputId } of inputs) wrapped.takeSteer(inputId)
      wrapped.answers.expect(inputs.findLast(({ turnId }) => turnId !== undefined)?.turnId)
      // After a kill, a prompt that the stored history lacks counts as unread and is run again, so it is stored first.
      yield* cycle.checkpoint(() => [])
      const said = [...Content.from(followUp ?? []), ...inputs.flatMap(({ content }) => content)]
      const live = yield* Effect.result(readyForPrompt(wrapped))
      if (Result.isFailure(live)) return outcomeOfError(live.failure)
      const { content, isCommand } = prepare(
        wrapped,
        said,
        inputs.map(({ inputId }) => inputId),
      )
      const ended = yield* withWork(
        cycle,
        wrapped,
        live.success,
        prompt(wrapped, live.success, content, isCommand),
        /^\/goal\s+\S/.test(Content.textOf(content).trim()),
      )
      followUp = ended.followUp
      if (ended.outcome._tag === "Completed" && !isCommand) wrapped.amend({ progress: "answered" })
      if (ended.outcome._tag !== "Completed" && followUp === undefined) return ended.outcome
    }
    return completed
  })
}
