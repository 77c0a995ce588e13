import {
  Backend,
  CommandExecutor,
  History,
  InterruptionIntent,
  Lifetime,
  Limits,
  Sessions,
  Turns,
} from "@acp-lifetime/core"
import type { Turn } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Effect, Exit, Latch, Layer, Scope } from "effect"

export const layer = (options?: ScriptedBackend.Options, limits: Partial<Limits.Settings> = {}) =>
  Lifetime.layer.pipe(Layer.provideMerge(ScriptedBackend.layer(options)), Layer.provide(Limits.layer(limits)))

/** Lets every fiber run as far as it can without the clock, for checking that something has not happened. */
export const settle = Effect.repeat(Effect.yieldNow, { times: 200 })

export const start = Effect.forkChild({ startImmediately: true })

/** Opens a session, new unless an id is given, and records what it is told. */
export const open = Effect.fnUntraced(function* (
  options: Sessions.AttachOptions & { readonly sessionId?: string } = {},
) {
  const port = yield* Backend.Backend
  const backend = yield* ScriptedBackend.ScriptedBackend
  const sessions = yield* Sessions.Sessions
  const turns = yield* Turns.Turns
  const id = options.sessionId ?? (yield* sessions.create({ directory: "/project" })).id
  const updates: Array<Turn.Update> = []
  const hooks: Array<string> = []
  const changed = Latch.makeUnsafe()
  const scope = yield* Scope.fork(yield* Effect.scope)
  yield* (yield* InterruptionIntent.InterruptionIntent).onInterrupt(({ sessionId, intent }) => {
    if (sessionId === id) hooks.push(intent)
  })
  const onUpdate = (update: Turn.Update) =>
    Effect.andThen(
      options.onUpdate?.(update) ?? Effect.void,
      Effect.suspend(() => {
        updates.push(update)
        return Effect.asVoid(changed.release)
      }),
    )
  const session = yield* sessions.attach(id, { ...options, onUpdate }).pipe(Scope.provide(scope))
  const all = <Tag extends Turn.Update["_tag"]>(tag: Tag) =>
    updates.filter((update): update is Extract<Turn.Update, { _tag: Tag }> => update._tag === tag)

  return {
    id,
    port,
    backend,
    turns,
    history: yield* History.History,
    commands: yield* CommandExecutor.CommandExecutor,
    session,
    updates,
    hooks,
    all,
    text: () => all("TextDelta").reduce((text, delta) => text + delta.text, ""),
    /** Waits for the `count`th update with this tag. */
    seen: Effect.fnUntraced(function* <Tag extends Turn.Update["_tag"]>(tag: Tag, count = 1) {
      while (all(tag).length < count) yield* changed.await
      return all(tag)[count - 1]!
    }),
    calls: (...methods: Array<ScriptedBackend.Method>) =>
      Effect.map(backend.calls, (calls) => calls.map(({ method }) => method).filter((name) => methods.includes(name))),
    /** What the model was newly sent at each step. */
    inputs: Effect.map(backend.requests, (requests) => requests.map(({ inputs }) => inputs)),
    run: (name: string, messageId?: string) => session.submit({ messageId, content: [], command: { name, text: "" } }),
    say: (text: string) => session.prompt({ messageId: text, content: text }),
    disconnect: Scope.close(scope, Exit.void),
  }
})
