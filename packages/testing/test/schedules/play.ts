/** A solo schedule: one client at a time on one session, in any weather. */
import { AcpTranslation } from "@acp-lifetime/acp"
import { Backend, Lifetime, Limits } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Effect, Layer } from "effect"
import { model, registerCommands, type Stage } from "./cast.ts"
import type { Dice } from "./dice.ts"
import type { Version } from "./editor.ts"
import { makePlan } from "./plan.ts"
import { Referee, stopDeadline } from "./referee.ts"
import type { Time } from "./time.ts"
import { Transcripts } from "./transcripts.ts"
import { makeUser } from "./user.ts"
import { Weather } from "./weather.ts"

const play = Effect.fnUntraced(function* (stage: Stage, time: Time, weather: Weather) {
  const { dice, plan, referee } = stage
  yield* registerCommands(stage)
  const transcripts = new Transcripts(referee)
  yield* transcripts.observe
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
  referee.hold(4, last.sent?.ending()?.reason === "end_turn" && last.step === "done", "the last prompt does not run")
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
  yield* transcripts.compare(user.sessionId)
  yield* user.client().verify
})

export function soloSchedule(dice: Dice, time: Time, version: Version) {
  const plan = makePlan(dice, version)
  const referee = new Referee(plan, time.now)
  const stage = { dice, plan, referee }
  const weather = new Weather(dice, plan, referee)
  const layer = Layer.merge(Lifetime.layer, AcpTranslation.layer).pipe(
    Layer.provideMerge(weather.layer),
    Layer.provideMerge(
      ScriptedBackend.layer({ fence: plan.fence, interruptWithAnnounce: plan.fence, otherwise: () => model(stage) }),
    ),
    Layer.provideMerge(Limits.layer({ stopDeadline, bufferedEvents: plan.bufferedEvents })),
  )
  return { plan, referee, play: play(stage, time, weather), layer }
}
