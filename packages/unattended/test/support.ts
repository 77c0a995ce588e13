import { AcpTranslation } from "@acp-lifetime/acp"
import { CommandExecutor, InterruptionIntent, Journal, Lifetime, Sessions } from "@acp-lifetime/core"
import { Unattended } from "@acp-lifetime/unattended"
import { ScriptedBackend, type TestClient } from "@acp-lifetime/testing"
import { it } from "@effect/vitest"
import { type Duration, Effect, Exit, Layer, Scope } from "effect"
import { KeyValueStore } from "effect/persistence"
import { TestClock } from "effect/testing"
import { connect } from "../../acp/test/host.ts"

type Services = ScriptedBackend.ScriptedBackend | ScriptedBackend.Ports | KeyValueStore.KeyValueStore | Scope.Scope

/** A test under TestClock, with a backend and a store that outlive the hosts that it starts. */
export const scenario = <Yielded extends Effect.Effect<unknown, unknown, Services>>(
  name: string,
  body: () => Generator<Yielded, void, never>,
  options?: ScriptedBackend.Options,
): void =>
  it.effect(name, () =>
    (Effect.gen(body) as Effect.Effect<void, unknown, Services>).pipe(
      Effect.scoped,
      Effect.provide([ScriptedBackend.layer({ otherwise: () => "ok", ...options }), KeyValueStore.layerMemory]),
    ),
  )

export interface Setup extends Unattended.Options, TestClient.Options {
  /** A session to load, in place of a new one. */
  readonly id?: string
  readonly whenUnattended?: "continue"
}

export const air = { _meta: { jetbrains: { air: { version: 1 } } } }

/** Lets every fiber run as far as it can without the clock. */
export const settle = Effect.repeat(Effect.yieldNow, { times: 150 })

/** Starts a host, and connects a client that has one session open. */
export const start = Effect.fnUntraced(function* (setup: Setup = {}) {
  const backend = yield* ScriptedBackend.ScriptedBackend
  const scope = yield* Scope.fork(yield* Effect.scope)
  const layer = Layer.merge(Unattended.layer(setup), AcpTranslation.layer).pipe(
    Layer.provideMerge(Lifetime.layer),
    Layer.provide([Journal.layer, Layer.succeed(Sessions.WhenUnattended, setup.whenUnattended ?? "disconnect")]),
  )
  const context = yield* Layer.buildWithScope(Layer.fresh(layer), scope)
  const inHost = Effect.provideContext(context)
  const hooks: Array<string> = []
  const client = yield* InterruptionIntent.InterruptionIntent.use(({ onInterrupt }) =>
    onInterrupt(({ intent }) => void hooks.push(intent)),
  ).pipe(Effect.andThen(connect({ background: true, ...setup })), inHost, Scope.provide(scope))
  const id = setup.id ?? (yield* client.newSession())
  if (setup.id) yield* client.loadSession(id)

  /** Starts a prompt that says `name` and then waits in mid-reply. */
  const busy = Effect.fnUntraced(function* (name = "working", prompt = name) {
    const held = ScriptedBackend.gate()
    yield* backend.reply([name, held.wait])
    const call = yield* client.submit(id, prompt)
    yield* held.reached
    return { ...call, finish: Effect.andThen(held.open, settle) }
  })

  return {
    backend,
    client,
    id,
    hooks,
    inHost,
    busy,
    commands: yield* inHost(CommandExecutor.CommandExecutor),
    /** Sends a prompt, lets what it started run, and returns the text that the client was sent meanwhile. */
    type: Effect.fnUntraced(function* (prompt: string) {
      const before = client.text(id).length
      yield* client.prompt(id, prompt)
      yield* settle
      return client.text(id).slice(before).trim()
    }),
    /** Moves the clock `times` times, and lets the work run after each. */
    pass: Effect.fnUntraced(function* (duration: Duration.Input, times = 1) {
      for (let step = 0; step < times; step++) yield* Effect.andThen(TestClock.adjust(duration), settle)
    }),
    text: () => client.text(id),
    /** What the model was newly sent at each step. */
    inputs: Effect.map(backend.requests, (requests) => requests.map(({ inputs }) => inputs.join("+"))),
    quit: Effect.andThen(Scope.close(scope, Exit.void), settle),
  }
})
