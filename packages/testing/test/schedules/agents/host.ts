/** Two agents and a disk that outlive their hosts, and one life of a host's process on them. */
import { Agents, Backend, CommandExecutor, Content, Journal, Lifetime, Sessions, Turns } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Loops } from "@acp-lifetime/unattended"
import { Context, Effect, Exit, Latch, Layer, Scope } from "effect"
import { KeyValueStore, KeyValueStoreError } from "effect/persistence/KeyValueStore"
import type { Dice } from "../dice.ts"
import { type AgentName, type Disk, otherThan, type Plan } from "./plan.ts"
import type { Job, Referee } from "./referee.ts"

export interface Stage {
  readonly dice: Dice
  readonly plan: Plan
  readonly referee: Referee
}

/** Its model answers each job with that job's id, unless its quota is spent. While it is frozen it takes no call and sends no event. */
export const startAgent = Effect.fnUntraced(function* ({ dice, referee }: Stage, name: AgentName) {
  const awake = Latch.makeUnsafe(true)
  const quota = { resetsAt: 0 }
  const inputsRead = new Map<string, number>()
  const latestJobs = new Map<string, Job>()
  const otherwise = ({ sessionId, history }: ScriptedBackend.ModelRequest): ScriptedBackend.Reply => {
    const inputs = history.flatMap((message) => (message._tag === "Input" ? Content.textOf(message.content) : []))
    for (const text of inputs.slice(inputsRead.get(sessionId))) {
      if (referee.jobOf(text)) latestJobs.set(sessionId, referee.read(name, text))
      else referee.continued(latestJobs.get(sessionId)!)
    }
    inputsRead.set(sessionId, inputs.length)
    const job = latestJobs.get(sessionId)!
    if (referee.now() < quota.resetsAt) {
      referee.metLimit(job)
      return ScriptedBackend.usageLimit(dice.chance(70) ? quota.resetsAt : undefined)
    }
    const work = Effect.onInterrupt(Effect.sleep(dice.pick([5, 300, 4000])), () =>
      Effect.sync(() => referee.interrupted(job)),
    )
    return [`${job.id} `, work, Effect.sync(() => referee.answered(job))]
  }
  const services = yield* Layer.build(Layer.fresh(ScriptedBackend.layer({ otherwise })))
  const { link } = Context.get(services, ScriptedBackend.ScriptedBackend)
  const setFrozen = (isFrozen: boolean): Effect.Effect<unknown> => {
    if (awake.isOpen() === isFrozen) referee.note(isFrozen ? `FAULT ${name} freezes` : `${name} wakes up`)
    referee.setFaulty(name, isFrozen)
    return isFrozen ? Effect.andThen(awake.close, link.pause) : Effect.andThen(link.resume, awake.open)
  }
  return { backend: Context.get(services, Backend.Backend), awake, quota, setFrozen }
})

/** All that outlives a host. */
export interface World {
  readonly agents: Readonly<Record<AgentName, Effect.Success<ReturnType<typeof startAgent>>>>
  disk: Disk
}

/** Nothing that a killed host does has any effect, and neither has a call to an agent that its host has ended. */
interface Life {
  isOver: boolean
}

const backendOf = ({ backend, awake }: World["agents"][AgentName], host: Life) =>
  Effect.gen(function* () {
    const agent: Life = { isOver: false }
    yield* Effect.addFinalizer(() => Effect.sync(() => (agent.isOver = true)))
    const wired =
      <Args extends Array<unknown>, A>(call: (...args: Args) => Effect.Effect<A, Backend.BackendError>) =>
      (...args: Args): Effect.Effect<A, Backend.BackendError> =>
        Effect.flatMap(awake.await, () => (host.isOver || agent.isOver ? Effect.never : call(...args)))
    return Backend.Backend.of({
      ...backend,
      create: wired(backend.create),
      remove: wired(backend.remove),
      snapshot: wired(backend.snapshot),
      admit: wired(backend.admit),
      withdraw: wired(backend.withdraw),
      interrupt: wired(backend.interrupt),
      barrier: wired(backend.barrier),
    })
  })

const storeOn = ({ dice, plan }: Stage, world: World, host: Life) =>
  KeyValueStore.useSync((store): KeyValueStore => {
    const change = (method: "set" | "remove", write: Effect.Effect<void, KeyValueStoreError>) => {
      const failure = Effect.fail(new KeyValueStoreError({ method, message: "No space is left." }))
      const attempt = Effect.suspend(() => {
        const { disk } = world
        if (host.isOver) return Effect.void
        if (disk === "working" || (method === "remove" && disk !== "read-only")) return write
        return disk === "nearly full" ? dice.pick([write, write, failure, Effect.andThen(write, failure)]) : failure
      })
      return plan.slowStore ? Effect.delay(attempt, dice.pick([1, 20])) : attempt
    }
    return {
      ...store,
      set: (key, value) => change("set", store.set(key, value)),
      remove: (key) => change("remove", store.remove(key)),
    }
  })

export type Host = Effect.Success<ReturnType<typeof startHost>>

/** The host ends an agent that has been unused for two seconds. Its command `/delegate` takes the id of a job. */
export const startHost = Effect.fnUntraced(function* (stage: Stage, world: World) {
  const life: Life = { isOver: false }
  const scope = yield* Scope.fork(yield* Effect.scope)
  const backendFor = (name: Agents.Agent) =>
    Layer.effect(Backend.Backend, backendOf(world.agents[name as AgentName], life))
  const layer = Loops.layer.pipe(
    Layer.provideMerge(Lifetime.layer),
    Layer.provide(Agents.layer(backendFor, { idleTime: "2 seconds" })),
    Layer.provide([Journal.layer, Layer.succeed(Sessions.WhenUnattended, "continue")]),
    Layer.provide(Layer.effect(KeyValueStore, storeOn(stage, world, life))),
  )
  const services = yield* Layer.buildWithScope(Layer.fresh(layer), scope)
  const delegate = Context.get(services, CommandExecutor.CommandExecutor).register({
    name: "delegate",
    execute: Effect.fnUntraced(function* (invocation) {
      const agent = otherThan(stage.referee.jobOf(invocation.text)!.thread.agent)
      const { outcome } = yield* Context.get(services, Turns.Turns).delegate(invocation, invocation.text, { agent })
      if (outcome._tag === "Failed") return yield* Effect.fail(outcome.failure.message)
    }),
  })
  yield* Scope.provide(delegate, scope)
  return { life, scope, sessions: Context.get(services, Sessions.Sessions), shutDown: Scope.close(scope, Exit.void) }
})
