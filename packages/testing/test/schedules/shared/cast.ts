/** The model, its subagents and the commands of a shared schedule. They do what the dice say, and tell the referee. */
import { CommandExecutor, Content, type SessionEvent, Turns } from "@acp-lifetime/core"
import { type InProcessBackend } from "@acp-lifetime/model"
import type { ScriptedBackend } from "@acp-lifetime/testing"
import { Effect, Exit } from "effect"
import { pause } from "../cast.ts"
import type { Dice } from "../dice.ts"
import type { Time } from "../time.ts"
import { commandKinds, type Plan } from "./plan.ts"
import { type Referee, stopGrace } from "./referee.ts"

export interface Stage {
  readonly dice: Dice
  readonly plan: Plan
  readonly referee: Referee
  readonly time: Time
  /** Gives a name that no other thing in the schedule has. */
  readonly name: (kind: string) => string
}

type Emit = (...events: ReadonlyArray<SessionEvent.SessionEvent>) => Effect.Effect<void>

/** Starts a subagent that outlives its tool call. It may ask for a permission, and it ends with a report. */
function subagent({ dice, referee, name }: Stage, emit: Emit, step: InProcessBackend.StepContext) {
  const sessionId = name("child")
  const part = { sessionId, messageId: sessionId, partId: sessionId, kind: "text", text: `${sessionId} works` } as const
  const request = { sessionId, requestId: name("request") }
  const work = Effect.gen(function* () {
    yield* emit({ _tag: "TextDelta", ...part }, { _tag: "TextEnded", ...part })
    if (dice.chance(50)) yield* emit({ _tag: "PermissionAsked", ...request, action: "run", resources: [] })
    yield* Effect.sleep(dice.pick([5, 300, 4000]))
    const report = name("report")
    referee.reported(report)
    return report
  })
  const end = (exit: Exit.Exit<unknown>) => {
    const outcome = Exit.isSuccess(exit)
      ? { _tag: "Completed" as const }
      : { _tag: "Interrupted" as const, reason: "user" as const }
    return emit({ _tag: "CycleEnded", sessionId, at: 2, outcome })
  }
  const start = emit(
    { _tag: "ChildStarted", sessionId: step.session.id, childId: sessionId, title: sessionId, callId: sessionId },
    { _tag: "CycleStarted", sessionId, at: 1 },
  )
  return step.tool({ name: "task", callId: sessionId }, () =>
    start.pipe(Effect.andThen(step.background(Effect.onExit(work, end))), Effect.as("started"), Effect.uninterruptible),
  )
}

function question({ referee, name }: Stage, step: InProcessBackend.StepContext) {
  const title = name("question")
  return step.tool({ name: "ask" }, (call) =>
    Effect.map(call.question({ title, fields: [{ key: "name", type: "string" }] }), (answer) => {
      referee.modelHears(title, answer.name)
      return "done"
    }),
  )
}

export const model =
  (stage: Stage, emit: Emit): ScriptedBackend.Action =>
  (context) => {
    const { dice, plan, referee } = stage
    const step = referee.step(context.history.flatMap((it) => (it._tag === "Input" ? Content.textOf(it.content) : [])))
    const say = Effect.uninterruptible(Effect.suspend(() => context.text(referee.token(step))))
    return Effect.gen(function* () {
      yield* say
      yield* dice.chance(plan.longSteps) ? Effect.sleep(3 * stopGrace) : pause(dice)
      yield* say
      if (plan.questions && dice.chance(40)) yield* question(stage, context)
      else if (plan.subagents && step.jobs.length > 0 && dice.chance(35)) yield* subagent(stage, emit, context)
      else return undefined
      return "continue" as const
    }).pipe(Effect.ensuring(Effect.sync(() => (step.endedAt = referee.now()))))
  }

/** Each command is named after its kind, and takes its job's id. It may return while its last cycle still runs. */
export const registerCommands = Effect.fnUntraced(function* ({ dice, referee }: Stage, isAlive: () => boolean) {
  const turns = yield* Turns.Turns
  const execute = Effect.fnUntraced(function* (invocation: CommandExecutor.Invocation) {
    if (!isAlive()) return
    const job = referee.jobOf(invocation.text)
    referee.executorBegan(job)
    yield* Effect.addFinalizer(() => Effect.sync(() => isAlive() && referee.finalized(job)))
    for (const text of job.texts) {
      const cycle = turns.cycle(invocation, text)
      const leavesIt = text === job.texts.at(-1) && dice.chance(50)
      yield* leavesIt ? Effect.forkScoped(cycle, { startImmediately: true }) : Effect.andThen(cycle, pause(dice))
    }
  })
  for (const name of commandKinds) {
    const onDisconnect = name === "continuing" ? "continue" : "abort"
    yield* (yield* CommandExecutor.CommandExecutor).register({
      name,
      resumable: name === "resumable",
      onDisconnect,
      execute,
    })
  }
})
