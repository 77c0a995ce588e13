/** `AcpBackend` on a scripted agent, under a TestClock. */
import { AcpTranslation } from "@acp-lifetime/acp"
import { AcpBackend } from "@acp-lifetime/wrap"
import { Lifetime } from "@acp-lifetime/core"
import { Unattended } from "@acp-lifetime/unattended"
import { Log, ScriptedAgent } from "@acp-lifetime/e2e"
import { it } from "@effect/vitest"
import { Clock, Context, Duration, Effect, Layer, type Scope } from "effect"
import { KeyValueStore } from "effect/persistence"
import { TestClock } from "effect/testing"

export const wait = <A>(promise: Promise<A>) => Effect.promise(() => promise)

const layerOn = (agent: ScriptedAgent) =>
  Layer.merge(Unattended.layer(), AcpTranslation.layer).pipe(
    Layer.provideMerge(Lifetime.layer),
    Layer.provideMerge(AcpBackend.layerDurable(agent.command())),
  )

/** The agent is a real process, so the clock may move only once the code under test has begun to wait for it. */
const makeClock = Effect.gen(function* () {
  const inner = yield* Clock.Clock
  const dueTimes = new Log<number>()
  const sleep = (duration: Duration.Duration) =>
    Effect.suspend(() => {
      dueTimes.push(inner.currentTimeMillisUnsafe() + Duration.toMillis(duration))
      return inner.sleep(duration)
    })
  const pass = (duration: Duration.Input) =>
    Effect.suspend(() => {
      const due = inner.currentTimeMillisUnsafe() + Duration.toMillis(Duration.fromInputUnsafe(duration))
      return Effect.andThen(wait(dueTimes.waitFor((time) => time === due)), TestClock.adjust(duration))
    })
  return { clock: Object.assign(Object.create(inner), { sleep }) as Clock.Clock, pass }
})

export interface World {
  readonly agent: ScriptedAgent
  /** Waits until something sleeps for exactly this long from now, and then moves the clock by that much. */
  readonly pass: (duration: Duration.Input) => Effect.Effect<void>
  readonly nextPrompt: Effect.Effect<Awaited<ReturnType<ScriptedAgent["nextPrompt"]>>>
  readonly nth: (...which: Parameters<ScriptedAgent["nth"]>) => Effect.Effect<Awaited<ReturnType<ScriptedAgent["nth"]>>>
}

type Services = Layer.Success<ReturnType<typeof layerOn>> | KeyValueStore.KeyValueStore | Scope.Scope

/** The agent is started at its first use, so the test may set it up first. */
export const scenario = <Yielded extends Effect.Effect<unknown, unknown, Services>>(
  name: string,
  body: (world: World) => Generator<Yielded, void, never>,
): void =>
  it.effect(name, () =>
    Effect.gen(function* () {
      const agent = yield* Effect.acquireRelease(wait(ScriptedAgent.start()), (each) =>
        wait(each[Symbol.asyncDispose]()),
      )
      const { clock, pass } = yield* makeClock
      const world: World = {
        agent,
        pass,
        nextPrompt: Effect.promise(() => agent.nextPrompt()),
        nth: (...which) => Effect.promise(() => agent.nth(...which)),
      }
      yield* (Effect.gen(() => body(world)) as Effect.Effect<void, unknown, Services>).pipe(
        Effect.scoped,
        Effect.provide(Layer.provideMerge(layerOn(agent), KeyValueStore.layerMemory)),
        Effect.provideContext(Context.make(Clock.Clock, clock)),
      )
    }),
  )
