/** One seeded run of the real Layers and the ACP agent, on the scripted backend. */
import { AcpTranslation } from "@acp-lifetime/acp"
import { Backend, Lifetime, Limits } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Cause, Deferred, Effect, Layer, Logger } from "effect"
import { model, registerCommands, type Stage } from "./cast.ts"
import { Dice } from "./dice.ts"
import { makePlan, type Plan } from "./plan.ts"
import { type Breach, Referee, stopDeadline } from "./referee.ts"
import { makeTime, type Time } from "./time.ts"
import { makeUser } from "./user.ts"
import { Weather } from "./weather.ts"

export interface Result {
  readonly seed: number
  readonly plan: Plan
  readonly trace: ReadonlyArray<string>
  readonly breach: Breach | undefined
}

const play = Effect.fnUntraced(function* (stage: Stage, time: Time, weather: Weather) {
  const { dice, plan, referee } = stage
  yield* registerCommands(stage)
  const user = yield* makeUser(stage, time, weather)
  yield* time.settle
  weather.active = true
  for (let left = plan.length; left > 0 && !referee.breach; left--) {
    yield* user.act
    if (dice.chance(55)) yield* user.pass(dice.pick([0, 0, 5, 50, 150, 1200, 6000]))
    else for (let turns = dice.below(6); turns > 0; turns--) yield* Effect.yieldNow
  }
  yield* user.drain

  // Whatever went before, the session must work again.
  yield* user.clearSky
  yield* user.rest
  const last = yield* user.submit("prompt", "last")
  yield* user.drain
  yield* user.rest
  if (referee.breach) return
  const answer = yield* Effect.result(last.call!.response)
  referee.hold(4, answer._tag === "Success" && last.step === "done", "the last prompt does not run")
  referee.text(user.client().text(user.sessionId), true)

  for (const { id, kind, injected, read } of referee.messages.values()) {
    if (kind !== "steer") continue
    const undisturbed = referee.stops === 0 && plan.weather !== "hostile" && !plan.reloads
    referee.hold(5, !(read && injected === false), `${id} is read, though the client was told that it was not sent`)
    referee.hold(5, read || !injected || !undisturbed, `${id} is injected, and never read`)
  }
  const { events, running, staged } = yield* (yield* Backend.Backend).snapshot(user.sessionId, { after: Infinity })
  referee.hold(6, !events.some(({ _tag }) => _tag.endsWith("Asked")), "the backend still waits for an answer")
  referee.hold(2, !running && events.length === 0, "the backend is not at rest")
  referee.hold(7, !staged, "a rollback is still staged")
  yield* user.client().verify
})

/** `TestClient` holds the first invariant's "exactly once", and the sixth on the client's side. */
function blame(referee: Referee, cause: Cause.Cause<unknown>): void {
  const rule = /The agent broke a rule: (.*)/.exec(Cause.pretty(cause))?.[1]
  if (!rule) return referee.hold("no defect", false, Cause.pretty(cause))
  const check = /was answered twice|never answered/.test(rule)
    ? 1
    : /tool call|open$|open\.$/.test(rule)
      ? 6
      : "protocol"
  referee.hold(check, false, rule)
}

export const runSchedule = (seed: number): Promise<Result> =>
  Effect.gen(function* () {
    const dice = new Dice(seed)
    const plan = makePlan(dice)
    const time = yield* makeTime
    const referee = new Referee(plan, time.now)
    const stage = { dice, plan, referee }
    const weather = new Weather(dice, plan, referee)
    const logger = Logger.make(({ logLevel, message, cause }) => {
      referee.note(`${logLevel}: ${String(message)}`)
      referee.hold("no defect", logLevel !== "Error", `${String(message)} ${Cause.pretty(cause)}`)
    })
    const agent = Layer.merge(Lifetime.layer, AcpTranslation.layer).pipe(
      Layer.provideMerge(weather.layer),
      Layer.provideMerge(ScriptedBackend.layer({ fence: plan.fence, otherwise: () => model(stage) })),
      Layer.provideMerge([Limits.layer({ stopDeadline, bufferedEvents: plan.bufferedEvents }), Logger.layer([logger])]),
    )
    const result = yield* Deferred.make<Result>()
    const fiber = yield* play(stage, time, weather).pipe(
      Effect.catchCause((cause) => Effect.sync(() => blame(referee, cause))),
      Effect.andThen(() => Deferred.succeed(result, { seed, plan, trace: [...referee.trace], breach: referee.breach })),
      Effect.andThen(Effect.never),
      Effect.scoped,
      Effect.provide(agent),
      Effect.provideContext(time.services),
      Effect.forkDetach,
    )
    // A broken agent may never close, so nothing waits for that.
    return yield* Effect.ensuring(
      Deferred.await(result),
      Effect.sync(() => fiber.interruptUnsafe()),
    )
  }).pipe(Effect.scoped, Effect.runPromise)

export const describeBreach = ({ seed, breach }: Result): string =>
  `Seed ${seed} breaks ${breach?.check}: ${breach?.message}\nReplay it with: npm run schedules -- --seed ${seed}`
