/** One life of the host's process: the real Layers, on the backend and the store that outlive it. */
import { AcpTranslation } from "@acp-lifetime/acp"
import { Backend, Content, Journal, Lifetime, Sessions } from "@acp-lifetime/core"
import { Effect, Exit, Layer, Scope } from "effect"
import { KeyValueStore } from "effect/persistence/KeyValueStore"
import { Weather } from "../weather.ts"
import { registerCommands, type Stage } from "./cast.ts"
import type { Observers } from "./observers.ts"

/** What lies between a host and the outside. Nothing that a killed host does has any effect. */
interface Wire {
  state: "up" | "outage" | "killed"
  /** The next `admit` dies with a defect. */
  hasDefect: boolean
}

const wiredBackend = ({ referee }: Stage, wire: Wire, weather: Weather) =>
  Backend.Backend.useSync((backend): Backend.Backend["Service"] => {
    const wired =
      <Args extends Array<unknown>, A>(call: (...args: Args) => Effect.Effect<A, Backend.BackendError>) =>
      (...args: Args): Effect.Effect<A, Backend.BackendError> =>
        Effect.suspend(() => {
          if (wire.state === "up") return call(...args)
          const error = new Backend.BackendError({ reason: "unavailable", message: "The backend is out of reach." })
          return wire.state === "killed" ? Effect.never : Effect.fail(error)
        })
    return {
      ...backend,
      snapshot: wired(backend.snapshot),
      withdraw: wired(backend.withdraw),
      barrier: wired(backend.barrier),
      interrupt: wired((sessionId, how) => {
        referee.interrupting()
        return backend.interrupt(sessionId, how)
      }),
      answer: wired((sessionId, requestId, answer) => {
        if (weather.hasLost("answer")) referee.forgetAnswers()
        referee.answerLands(requestId)
        return backend.answer(sessionId, requestId, answer)
      }),
      admit: wired((admission) => {
        if (!wire.hasDefect) return backend.admit(admission)
        wire.hasDefect = false
        referee.note("FAULT admit dies")
        referee.jobOf(Content.textOf(admission.content)).excused = true
        return Effect.die(new Error(plannedDefect))
      }),
    }
  })

const wiredStore = ({ dice, plan }: Stage, wire: Wire) =>
  KeyValueStore.useSync((store): KeyValueStore => {
    const write = <E>(change: Effect.Effect<void, E>) =>
      Effect.andThen(
        plan.slowStore ? Effect.sleep(dice.pick([1, 20])) : Effect.void,
        Effect.suspend(() => (wire.state === "killed" ? Effect.void : change)),
      )
    return { ...store, set: (key, value) => write(store.set(key, value)), remove: (key) => write(store.remove(key)) }
  })

/** The message of the one defect that a schedule causes on purpose. */
export const plannedDefect = "This backend has a bug."

export type Host = Effect.Success<ReturnType<typeof startHost>>

export const startHost = Effect.fnUntraced(function* (stage: Stage, observers: Observers) {
  const { dice, plan, referee } = stage
  const wire: Wire = { state: "up", hasDefect: false }
  const weather = new Weather(dice, { weather: plan.weather, frail: [] }, { note: (line) => referee.note(line) })
  const scope = yield* Scope.fork(yield* Effect.scope)
  const layer = Layer.merge(Lifetime.layer, AcpTranslation.layer).pipe(
    Layer.provide([Journal.layer, Layer.succeed(Sessions.WhenUnattended, plan.whenUnattended)]),
    Layer.provideMerge(weather.layer),
    Layer.provide([
      Layer.effect(Backend.Backend, wiredBackend(stage, wire, weather)),
      Layer.effect(KeyValueStore, wiredStore(stage, wire)),
    ]),
  )
  const services = yield* Layer.buildWithScope(Layer.fresh(layer), scope)
  yield* Effect.all([registerCommands(stage, () => wire.state !== "killed"), observers.observe]).pipe(
    Scope.provide(scope),
    Effect.provideContext(services),
  )
  return { wire, weather, services, shutDown: Scope.close(scope, Exit.void) }
})
