/** Each Layer is decorated or replaced in turn, beneath an unchanged ACP agent. */
import { AcpTranslation } from "@acp-lifetime/acp"
import {
  Backend,
  CommandExecutor,
  History,
  InterruptionIntent,
  Journal,
  SessionEvents,
  Sessions,
  Turns,
} from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { type Context, Effect, Layer } from "effect"
import { KeyValueStore } from "effect/persistence"
import { cancelled, connect, endTurn, open, scenario, timeline } from "./host.ts"

const decorate = <I, S>(key: Context.Service<I, S>, change: (inner: S) => Partial<S>) =>
  Layer.effect(
    key,
    key.useSync((inner) => ({ ...inner, ...change(inner) })),
  )

/** The layers put together by hand. `change` is put directly above the layer that it names. */
function stack(name: string, change: Layer.Layer<never, never, never>) {
  const at = <A, E, R>(here: string, layer: Layer.Layer<A, E, R>) =>
    here === name ? Layer.provideMerge(change, layer) : layer
  return Layer.merge(at("History", History.layer), at("AcpTranslation", AcpTranslation.layer)).pipe(
    Layer.provideMerge([at("Turns", Turns.layer), at("Sessions", Sessions.layer)]),
    Layer.provideMerge([at("SessionEvents", SessionEvents.layer), at("CommandExecutor", CommandExecutor.layer)]),
    Layer.provideMerge([
      at("InterruptionIntent", InterruptionIntent.layer),
      at("Journal", Layer.provide(Journal.layer, KeyValueStore.layerMemory)),
    ]),
    Layer.provideMerge(at("Backend", ScriptedBackend.layer())),
  )
}

describe("a host's change takes effect in", () => {
  const calls: Array<string> = []
  const note = <A, E, R>(call: string, effect: Effect.Effect<A, E, R>) =>
    Effect.suspend(() => (calls.push(call), effect))
  const shout = <A extends { readonly _tag: string }>(it: A): A =>
    "text" in it && it._tag === "TextDelta" ? { ...it, text: "OK" } : it
  const shouting = (options?: Sessions.AttachOptions) => ({
    ...options,
    onUpdate: (it: Parameters<NonNullable<Sessions.AttachOptions["onUpdate"]>>[0]) => options!.onUpdate!(shout(it)),
  })
  const changes: Record<string, readonly [layer: Layer.Layer<never, never, any>, reply: string, calls: Array<string>]> =
    {
      Backend: [
        decorate(Backend.Backend, (it) => ({ admit: (input) => note(input.command?.name ?? "", it.admit(input)) })),
        "ok",
        ["loop"],
      ],
      SessionEvents: [
        decorate(SessionEvents.SessionEvents, (it) => ({
          subscribe: (...args) =>
            Effect.map(it.subscribe(...args), (subscription) => ({
              ...subscription,
              listen: (listener) => subscription.listen((items) => listener(items.map(shout))),
            })),
        })),
        "OK",
        [],
      ],
      CommandExecutor: [
        decorate(CommandExecutor.CommandExecutor, (it) => ({
          run: (command, invocation, options) => note(command.name, it.run(command, { ...invocation }, options)),
        })),
        "ok",
        ["loop"],
      ],
      InterruptionIntent: [
        decorate(InterruptionIntent.InterruptionIntent, (it) => ({
          stop: (id, intent) => note(intent, it.stop(id, intent)),
        })),
        "ok",
        ["cancel"],
      ],
      Journal: [
        decorate(Journal.Journal, (it) => ({ read: (id, name) => note(name, it.read(id, name)) })),
        "ok",
        ["turns", "annotations", "delegation", "pause"],
      ],
      Turns: [
        decorate(Turns.Turns, (it) => ({ cycle: (...args) => note("cycle", it.cycle(...args)) })),
        "ok",
        ["cycle"],
      ],
      Sessions: [
        decorate(Sessions.Sessions, (it) => ({ attach: (id, options) => it.attach(id, shouting(options)) })),
        "OK",
        [],
      ],
      History: [
        decorate(History.History, (it) => ({ fork: (...args) => note("fork", it.fork(...args)) })),
        "ok",
        ["fork"],
      ],
      AcpTranslation: [
        decorate(AcpTranslation.AcpTranslation, (it) => ({
          start: (setup) => AcpTranslation.fold(it.start(setup), (next, input, phase) => next(shout(input), phase)),
        })),
        "OK",
        [],
      ],
    }

  for (const [name, [change, reply, expected]] of Object.entries(changes)) {
    it.effect(name, () =>
      Effect.gen(function* () {
        calls.length = 0
        const { client, id, signals } = yield* open()
        const call = yield* client.submit(id, "/loop")
        yield* client.waitForText(id, reply)
        yield* client.cancel(id)
        expect([yield* call.response, signals[0]?.aborted]).toEqual([cancelled, true])
        yield* client.request("session/fork", { sessionId: id, cwd: "/project", mcpServers: [] })
        expect([...new Set(calls)]).toEqual(expected)
      }).pipe(Effect.scoped, Effect.provide(stack(name, change))),
    )
  }
})

describe("two connections on one set of Layers", () => {
  scenario("see each other's prompts, and one's close leaves the turn to the other", function* () {
    const { client, id, busy, hooks } = yield* open()
    const other = yield* connect({ background: true })
    yield* other.loadSession(id)
    const turn = yield* busy()
    yield* client.request("session/close", { sessionId: id })
    expect(yield* turn.response).toEqual(cancelled)
    yield* turn.finish
    expect(yield* other.prompt(id, "mine")).toEqual(endTurn)
    expect(timeline(other).filter((line) => line !== "usage_update")).toEqual([
      "> working",
      "working",
      "ok",
      "end_turn",
    ])
    expect(hooks).toEqual([])
  })

  scenario("give a load in mid-reply the text so far", function* () {
    const { client, id, busy } = yield* open()
    const turn = yield* busy()
    const other = yield* connect({ background: true })
    yield* other.loadSession(id)
    yield* client.loadSession(id)
    expect([other.text(id), client.text(id)]).toEqual(["working", "workingworking"])
    yield* turn.finish
    expect(yield* turn.response).toEqual(endTurn)
  })
})
