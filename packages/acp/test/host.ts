import { AcpTranslation } from "@acp-lifetime/acp"
import { CommandExecutor, InterruptionIntent, Lifetime, Limits, Turns } from "@acp-lifetime/core"
import { ScriptedBackend, TestClient } from "@acp-lifetime/testing"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { it } from "@effect/vitest"
import { Effect, Layer, type Scope } from "effect"

export interface Setup extends ScriptedBackend.Options {
  readonly limits?: Partial<Limits.Settings>
}

export const layer = ({ limits = {}, ...options }: Setup = {}) =>
  Layer.merge(Lifetime.layer, AcpTranslation.layer).pipe(
    Layer.provideMerge(ScriptedBackend.layer({ usage: { contextSize: 1000 }, ...options })),
    Layer.provideMerge(Limits.layer(limits)),
  )

type Services = Layer.Success<ReturnType<typeof layer>> | Scope.Scope

/** A test under TestClock, whose clients are verified before the services close. */
export const scenario = <Yielded extends Effect.Effect<unknown, unknown, Services>>(
  name: string,
  body: () => Generator<Yielded, void, never>,
  setup?: Setup,
): void =>
  it.effect(name, () =>
    (Effect.gen(body) as Effect.Effect<void, unknown, Services>).pipe(Effect.scoped, Effect.provide(layer(setup))),
  )

/** A client whose frames are also checked against the SDK's schema. */
export const connect = (options?: TestClient.Options) => TestClient.make({ ...options, checkSchema: true })

export const text = (text: string): Array<Acp.ContentBlock> => [{ type: "text", text }]
export const endTurn = { stopReason: "end_turn" }
export const cancelled = { stopReason: "cancelled" }

/** Connects, and makes a session. */
export const open = Effect.fnUntraced(function* (options?: TestClient.Options) {
  const backend = yield* ScriptedBackend.ScriptedBackend
  const turns = yield* Turns.Turns
  const commands = yield* CommandExecutor.CommandExecutor
  const hooks: Array<string> = []
  yield* (yield* InterruptionIntent.InterruptionIntent).onInterrupt(({ intent }) => void hooks.push(intent))
  const signals: Array<AbortSignal> = []
  yield* commands.register({
    name: "loop",
    description: "Runs a cycle every ten minutes",
    execute: Effect.fnUntraced(function* (invocation, { signal }) {
      signals.push(signal)
      for (let round = 1; round <= Number(invocation.text || Infinity); round++) {
        if (round > 1) yield* Effect.sleep("10 minutes")
        yield* turns.cycle(invocation, `round ${round}`)
      }
    }),
  })
  const client = yield* connect(options)
  const id = yield* client.newSession()

  /** Starts a turn that says `name` and then waits in mid-reply. */
  const busy = Effect.fnUntraced(function* (name = "working") {
    const held = ScriptedBackend.gate()
    yield* backend.reply([name, held.wait])
    const call = yield* client.submit(id, name)
    yield* client.waitForText(id, name)
    return { ...call, finish: held.open }
  })

  return {
    backend,
    client,
    id,
    commands,
    hooks,
    /** Those of the runs of `/loop [rounds]`. */
    signals,
    busy,
    steer: (message: string, _meta?: unknown) =>
      client.request("_session/steering", { sessionId: id, prompt: text(message), _meta }),
    calls: (...methods: Array<ScriptedBackend.Method>) =>
      Effect.map(backend.calls, (calls) => calls.map(({ method }) => method).filter((name) => methods.includes(name))),
    /** What the model was newly sent at each step. */
    inputs: Effect.map(backend.requests, (requests) => requests.map(({ inputs }) => inputs)),
  }
})

/** What the agent sent, in words: each chunk's text, each other update's kind, and each stop reason. */
export const timeline = ({ frames }: TestClient.Connection): Array<string> =>
  frames.flatMap(({ from, method, params, result }) => {
    if (from === "client") return []
    if (method === undefined) return (result as Partial<Acp.PromptResponse> | undefined)?.stopReason ?? []
    if (method !== "session/update") return method
    const { update } = params as Acp.SessionNotification
    if (update.sessionUpdate === "available_commands_update") return []
    if (update.sessionUpdate === "tool_call_update") return `tool ${update.status}`
    if (update.sessionUpdate !== "agent_message_chunk" && update.sessionUpdate !== "user_message_chunk")
      return update.sessionUpdate
    const said = update.content.type === "text" ? update.content.text : update.content.type
    return update.sessionUpdate === "user_message_chunk" ? `> ${said}` : said
  })
