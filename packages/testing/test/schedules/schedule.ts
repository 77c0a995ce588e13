/** One seeded run of the real Layers on scripted backends. */
import { Cause, Deferred, Effect, Layer, Logger, type Scope } from "effect"
import { agentsSchedule } from "./agents/play.ts"
import { Dice } from "./dice.ts"
import type { Version } from "./editor.ts"
import type { Breach, Log } from "./log.ts"
import { soloSchedule } from "./play.ts"
import { plannedDefect } from "./shared/host.ts"
import { sharedSchedule } from "./shared/play.ts"
import { makeTime, type Time } from "./time.ts"

/**
 * A version of ACP gives a schedule on one session, which is solo for an even seed and shared for an odd one. `agents` gives
 * a schedule on two agents, whose users call `Sessions` directly.
 */
export type Kind = Version | "agents"

export interface Result {
  readonly seed: number
  readonly kind: Kind
  readonly plan: object
  readonly trace: ReadonlyArray<string>
  readonly breach: Breach | undefined
}

interface Schedule<R> {
  readonly plan: Result["plan"]
  readonly referee: Log
  readonly play: Effect.Effect<void, unknown, NoInfer<R> | Scope.Scope>
  readonly layer: Layer.Layer<R>
}

/** `TestClient` holds the first invariant's "exactly once", and the sixth on the client's side. */
function blame(referee: Log, cause: Cause.Cause<unknown>): void {
  const rule = /The agent broke a rule: (.*)/.exec(Cause.pretty(cause))?.[1]
  if (!rule) return referee.hold("no defect", false, Cause.pretty(cause))
  const check = /was answered twice|never answered/.test(rule)
    ? 1
    : /tool call|open$|open\.$/.test(rule)
      ? 6
      : "protocol"
  referee.hold(check, false, rule)
}

const run = Effect.fnUntraced(function* <R>(
  name: Pick<Result, "seed" | "kind">,
  time: Time,
  { plan, referee, play, layer }: Schedule<R>,
) {
  const logger = Logger.make(({ logLevel, message, cause }) => {
    referee.note(`${logLevel}: ${String(message)}`)
    const details = `${String(message)} ${Cause.pretty(cause)}`
    referee.hold("no defect", logLevel !== "Error" || details.includes(plannedDefect), details)
  })
  const result = yield* Deferred.make<Result>()
  const fiber = yield* play.pipe(
    Effect.catchCause((cause) => Effect.sync(() => blame(referee, cause))),
    Effect.andThen(() =>
      Deferred.succeed(result, { ...name, plan, trace: [...referee.trace], breach: referee.breach }),
    ),
    Effect.andThen(Effect.never),
    Effect.scoped,
    Effect.provide(layer.pipe(Layer.provideMerge(Logger.layer([logger])))),
    Effect.provideContext(time.services),
    Effect.forkDetach,
  )
  // A broken agent may never close, so nothing waits for that.
  return yield* Effect.ensuring(
    Deferred.await(result),
    Effect.sync(() => fiber.interruptUnsafe()),
  )
})

export const runSchedule = (seed: number, kind: Kind = 1): Promise<Result> =>
  Effect.flatMap(makeTime, (time) => {
    const dice = new Dice(seed)
    if (kind === "agents") return run({ seed, kind }, time, agentsSchedule(dice, time))
    return seed % 2 === 0
      ? run({ seed, kind }, time, soloSchedule(dice, time, kind))
      : run({ seed, kind }, time, sharedSchedule(dice, time, kind))
  }).pipe(Effect.scoped, Effect.runPromise)

export const describeBreach = ({ seed, kind, breach }: Result): string =>
  `Seed ${seed} breaks ${breach?.check}: ${breach?.message}\n` +
  `Replay it with: npm run schedules -- --seed ${seed} --kind ${kind}`
