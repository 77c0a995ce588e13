import { AcpAgent, AcpTranslation } from "@acp-lifetime/acp"
import { CommandExecutor, Journal, Lifetime, Sessions, Turns } from "@acp-lifetime/core"
import { Unattended } from "@acp-lifetime/unattended"
import { ScriptedBackend, type TestClient, TestClientV2 } from "@acp-lifetime/testing"
import { Context, type Duration, Effect, Exit, Layer, Scope } from "effect"
import { TestClock } from "effect/testing"
import { connect as connectV1 } from "../host.ts"
import { settle } from "../../../unattended/test/support.ts"

export { scenario } from "../../../unattended/test/support.ts"
export { settle }

export const replay = { replayFrom: { type: "start" } } as const
export const askToRun = ScriptedBackend.tool("shell", { permission: { action: "shell", resources: ["make"] } })

export interface Setup extends TestClientV2.Options {
  readonly agent?: AcpAgent.Options
  /** Services that join those of the scripted backend, or replace them. */
  readonly services?: Context.Context<never>
  readonly whenUnattended?: "continue"
}

/** Starts a host on the scenario's backend and store. `/rounds N` runs N cycles, ten minutes apart. */
export const startHost = Effect.fnUntraced(function* (setup: Setup = {}) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const layer = Unattended.layer().pipe(
    Layer.provideMerge(Lifetime.layer),
    Layer.provide([Journal.layer, Layer.succeed(Sessions.WhenUnattended, setup.whenUnattended ?? "disconnect")]),
    Layer.provideMerge(Layer.succeedContext(setup.services ?? Context.empty())),
    Layer.provideMerge(AcpTranslation.layer),
  )
  const built = yield* Layer.buildWithScope(Layer.fresh(layer), scope)
  const inHost = <A, E, R>(effect: Effect.Effect<A, E, R>) => Scope.provide(Effect.provideContext(effect, built), scope)
  const turns = Context.get(built, Turns.Turns)
  yield* inHost(
    Context.get(built, CommandExecutor.CommandExecutor).register({
      name: "rounds",
      hint: "how many",
      execute: Effect.fnUntraced(function* (invocation) {
        for (let round = 1; round <= Number(invocation.text); round++) {
          if (round > 1) yield* Effect.sleep("10 minutes")
          yield* turns.cycle(invocation, `round ${round}`)
        }
      }),
    }),
  )
  return {
    inHost,
    connect: (options: TestClientV2.Options = setup) =>
      inHost(TestClientV2.connect((stream) => AcpAgent.serve(stream, setup.agent), options)),
    connectV1: (options?: TestClient.Options) => inHost(connectV1({ background: true, ...options })),
    quit: Effect.andThen(Scope.close(scope, Exit.void), settle),
  }
})

/** A host, and a v2 client with a new session. */
export const open = Effect.fnUntraced(function* (setup: Setup = {}) {
  const backend = yield* ScriptedBackend.ScriptedBackend
  const host = yield* startHost(setup)
  const client = yield* host.connect()
  const id = yield* client.newSession()
  return {
    ...host,
    backend,
    client,
    id,
    /** Sends a prompt, and returns its message's id and the `idle` that follows. */
    run: Effect.fnUntraced(function* (prompt: TestClientV2.Prompt, key?: string) {
      const { messageId } = yield* client.prompt(id, prompt, key)
      return { messageId, ...(yield* client.idleAfter(id, messageId)) }
    }),
    /** Starts a turn that says `name` and then waits in mid-reply. */
    busy: Effect.fnUntraced(function* (name = "working") {
      const held = ScriptedBackend.gate()
      yield* backend.reply([name, held.wait])
      const { messageId } = yield* client.prompt(id, name)
      yield* client.until(() => client.text(id).includes(name))
      return { messageId, finish: held.open, idle: client.idleAfter(id, messageId) }
    }),
    /** What the model was newly sent at each step. */
    inputs: Effect.map(backend.requests, (requests) => requests.map(({ inputs }) => inputs.join("+"))),
  }
})

/** Moves the clock, and lets the work run before and after. */
export const pass = (duration: Duration.Input) => Effect.all([settle, TestClock.adjust(duration), settle])

/** A session's states so far, with the stop reason in place of an `idle` that has one. */
export const states = (client: TestClientV2.TestClientV2, id: string): Array<unknown> =>
  client.updates(id, "state_update").map((update) => Object(update).stopReason ?? update.state)

/** The conversation as the client holds it. */
export const chat = (client: TestClientV2.TestClientV2, id: string): Array<string> =>
  client.messages(id).map(({ role, text }) => (role === "user" ? `> ${text}` : text.trim()))

/** What the agent has sent from frame `from` on: each update's kind, each request's method, and `answer`. */
export const kinds = ({ frames }: TestClient.Connection, from = 0): Array<string> =>
  frames
    .slice(from)
    .flatMap((frame) =>
      frame.from === "agent" ? (Object(frame.params).update?.sessionUpdate ?? frame.method ?? "answer") : [],
    )

/** The code of the error with which a request is answered. */
export const codeOf = <A>(response: Effect.Effect<A, TestClient.RpcError>) =>
  Effect.map(Effect.flip(response), ({ code }) => code)
