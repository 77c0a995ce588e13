/** A schedule on two agents: a session on each, in one host whose journal may fail and which may be restarted. */
import { Effect } from "effect"
import * as KeyValueStore from "effect/persistence/KeyValueStore"
import type { Dice } from "../dice.ts"
import type { Time } from "../time.ts"
import type { Stage } from "./host.ts"
import { makePlan } from "./plan.ts"
import { Referee } from "./referee.ts"
import { makeUsers } from "./users.ts"

const play = Effect.fnUntraced(function* (stage: Stage, time: Time) {
  const { dice, plan, referee } = stage
  const users = yield* makeUsers(stage, time)
  for (let left = plan.length; left > 0 && !referee.breach; left--) {
    yield* users.act
    yield* users.pass(dice.pick([0, 0, 0, 5, 50, 150, 1200, 6000]))
  }

  // Whatever went before, every session must work again.
  yield* users.clearSky
  yield* users.rest
  if (referee.breach) return
  const earlier = referee.jobs.length
  for (const thread of users.threads) yield* users.send(thread, "prompt")
  yield* users.rest
  for (const { id, outcome } of referee.jobs.slice(earlier)) {
    referee.hold("progress", outcome?._tag === "Completed", `${id} does not complete, though all works again`)
  }
  referee.nothingIsLost()
})

export function agentsSchedule(dice: Dice, time: Time) {
  const plan = makePlan(dice)
  const referee = new Referee(plan, time.now)
  return { plan, referee, play: play({ dice, plan, referee }, time), layer: KeyValueStore.layerMemory }
}
