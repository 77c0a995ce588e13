/** A shared schedule: several clients on one session, whose host may be restarted on the same backend and store. */
import { Limits } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Effect, Layer } from "effect"
import * as KeyValueStore from "effect/persistence/KeyValueStore"
import type { Dice } from "../dice.ts"
import type { Version } from "../editor.ts"
import type { Time } from "../time.ts"
import { model, type Stage } from "./cast.ts"
import { Observers } from "./observers.ts"
import { makePlan } from "./plan.ts"
import { Referee } from "./referee.ts"
import { makeUsers } from "./users.ts"

const play = Effect.fnUntraced(function* (stage: Stage) {
  const { dice, plan, referee } = stage
  const observers = new Observers(referee)
  const users = yield* makeUsers(stage, observers)
  const { seats, sessionId } = users
  /** A v2 steer whose turn fails is refused, if sending it again would take it past a later message of its client. */
  const excuseRefusedSteers = (): void => {
    for (const { job, ending, messageId } of [...seats].flatMap(({ prompts }) => prompts))
      job.excused ||= plan.defects && !messageId() && !!ending()?.reason.includes("before the model read")
  }
  for (let left = plan.length; left > 0 && !referee.breach; left--) {
    yield* users.act
    yield* users.pass(dice.pick([0, 0, 0, 5, 50, 150, 1200, 6000]))
  }

  // The work must end while the stalled consumers still read nothing, and under `continue` with no client at all.
  yield* users.rest
  excuseRefusedSteers()
  for (const { name, prompts, isStalled } of seats) {
    const isWaiting = !isStalled && prompts.some((prompt) => !prompt.ending())
    referee.hold("nobody held up", !isWaiting, `a prompt of ${name}, who reads, is never answered`)
  }
  // A v2 steer whose turn has failed is sent again, or refused, only when its client has read of that failure.
  const steerMayWait = plan.defects && [...seats].some(({ client, isStalled }) => isStalled && client.version === 2)
  if (plan.whenUnattended === "continue" && !plan.questions && !plan.restarts && !steerMayWait)
    referee.nothingIsLost("")
  if (referee.breach) return

  yield* users.clearSky
  const newcomer = yield* users.join
  const history = newcomer.client.text(sessionId)
  yield* users.submit(newcomer, "prompt")
  yield* users.rest
  excuseRefusedSteers()
  referee.nothingIsLost(history)
  referee.reportsAreRead()
  observers.compare()
  yield* observers.transcripts.compare(sessionId)
  for (const { name, client } of seats) {
    referee.text(name, client.text(sessionId), "all")
    if (!referee.breach) yield* client.verify
  }
})

export function sharedSchedule(dice: Dice, time: Time, version: Version) {
  const plan = makePlan(dice, version)
  const referee = new Referee(plan, time.now)
  let names = 0
  const stage: Stage = { dice, plan, referee, time, name: (kind) => `${kind}${++names}` }
  let backend: ScriptedBackend.ScriptedBackend["Service"]
  const otherwise = () => model(stage, backend.emit)
  return {
    plan,
    referee,
    play: Effect.gen(function* () {
      backend = yield* ScriptedBackend.ScriptedBackend
      yield* play(stage)
    }),
    layer: Layer.mergeAll(
      ScriptedBackend.layer({ otherwise, interruptWithAnnounce: true }),
      KeyValueStore.layerMemory,
      Limits.layer({ bufferedEvents: plan.bufferedEvents }),
    ),
  }
}
