/** The model and the commands of a schedule. They do what the dice say, and tell the referee. */
import { CommandExecutor, Content, InterruptionIntent, Turns } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Cause, Effect, Exit } from "effect"
import type { Dice } from "./dice.ts"
import type { Plan } from "./plan.ts"
import type { Prompt, Referee } from "./referee.ts"

export interface Stage {
  readonly dice: Dice
  readonly plan: Plan
  readonly referee: Referee
}

export const pause = (dice: Dice): Effect.Effect<void> =>
  Effect.suspend(() => (dice.chance(50) ? Effect.sleep(dice.pick([5, 100, 1000])) : Effect.yieldNow))

const endingOf = (exit: Exit.Exit<unknown, unknown>) =>
  Exit.isSuccess(exit) ? "done" : Cause.hasInterruptsOnly(exit.cause) ? "interrupted" : "failed"

export const model =
  ({ dice, plan, referee }: Stage): ScriptedBackend.Action =>
  (step) => {
    const owners = referee.step(step.history.flatMap((it) => (it._tag === "Input" ? Content.textOf(it.content) : [])))
    const final = owners.some(({ id }) => id === "last")
    const asking = <E>(ask: Effect.Effect<unknown, E>): Effect.Effect<unknown, E> => {
      referee.asking = true
      return Effect.ensuring(
        ask,
        Effect.sync(() => (referee.asking = false)),
      )
    }
    return Effect.gen(function* () {
      for (let left = 1 + dice.below(2); left > 0; left--) {
        yield* Effect.uninterruptible(Effect.suspend(() => step.text(referee.token(owners))))
        yield* pause(dice)
      }
      if (plan.failures && !final && dice.chance(20)) return yield* Effect.fail(new Error("The model failed."))
      if (!plan.tools || final || dice.chance(60)) return undefined
      yield* step.tool({ name: "tool" }, (call) =>
        Effect.gen(function* () {
          if (dice.chance(40)) yield* asking(call.permission({ action: "run" }))
          else if (dice.chance(30))
            yield* asking(call.question({ title: "Name?", fields: [{ key: "name", type: "string" }] }))
          return yield* Effect.as(pause(dice), "done")
        }),
      )
      return "continue" as const
    }).pipe(Effect.onExit((exit) => Effect.sync(() => referee.stepped(owners, endingOf(exit)))))
  }

/** Up to three cycles with gaps between them. `send` is told when it need not wait for its cycle. */
function executor(
  { dice, plan, referee }: Stage,
  id: string,
  intent: Effect.Effect<string | undefined>,
  send: (text: string, hurried: boolean) => Effect.Effect<unknown, unknown>,
): Effect.Effect<void, unknown> {
  const prompt: Prompt = referee.prompts.find((it) => it.id === id)!
  const { epoch } = referee.messages.get(id)!
  referee.messages.delete(id)
  prompt.executor = "running"
  return Effect.gen(function* () {
    for (let round = dice.below(4); round > 0; round--) {
      const text = `${id}.${round}`
      referee.messages.set(text, { id: text, kind: "own", owner: prompt, epoch })
      referee.note(`${id}'s executor sends ${text}`)
      const hurried = dice.chance(30)
      yield* send(text, hurried)
      if (round > 1 || !hurried) yield* pause(dice)
    }
    if (plan.failures && dice.chance(20)) return yield* Effect.fail(new Error("The executor failed."))
  }).pipe(
    Effect.onExit((exit) =>
      Effect.map(intent, (heard) => {
        if (heard !== undefined) return referee.aborted(prompt, heard)
        prompt.executor = Exit.isSuccess(exit) ? "returned" : "failed"
        referee.note(`${id}'s executor has ${prompt.executor}`)
      }),
    ),
  )
}

/** Each command is named after its kind, and takes its prompt's id. */
export const registerCommands = Effect.fnUntraced(function* (stage: Stage) {
  const turns = yield* Turns.Turns
  const backend = yield* ScriptedBackend.ScriptedBackend
  yield* (yield* InterruptionIntent.InterruptionIntent).onInterrupt(() => stage.referee.hooked())
  yield* (yield* CommandExecutor.CommandExecutor).register({
    name: "host",
    execute: (invocation, { signal }) => {
      const intent = Effect.sync(() => (signal.reason as InterruptionIntent.AbortReason | undefined)?.intent)
      return executor(stage, invocation.text, intent, (text) => turns.cycle(invocation, text))
    },
  })
  for (const name of ["remote", "deaf"]) {
    yield* backend.command({
      name,
      onStop: name === "deaf" ? "ignore" : "hear",
      execute: (run) =>
        executor(stage, run.text, run.intent, (text, hurried) => (hurried ? run.admit : run.cycle)(text)),
    })
  }
})
