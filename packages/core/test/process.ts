/** Hosts that share one scripted backend, each with layers and a journal of its own, as separate processes have. */
import { Backend, CommandExecutor, History, Journal, Lifetime, Limits, Sessions, Turns } from "@acp-lifetime/core"
import type { Turn } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Context, Effect, Exit, Latch, Layer, Scope } from "effect"
import { KeyValueStore } from "effect/persistence"

export interface Options {
  /** What the journal's store holds. It is changed in place. */
  readonly disk?: Map<string, string>
  /** Runs before each write to the store, and may fail or hold it. */
  readonly beforeWrite?: (key: string) => Effect.Effect<void, KeyValueStore.KeyValueStoreError>
  readonly whenUnattended?: "continue"
  readonly limits?: Partial<Limits.Settings>
}

const storeOn = (disk: Map<string, string>, beforeWrite: NonNullable<Options["beforeWrite"]>) =>
  KeyValueStore.makeStringOnly({
    get: (key) => Effect.sync(() => disk.get(key)),
    set: (key, value) => Effect.map(beforeWrite(key), () => void disk.set(key, value)),
    remove: (key) => Effect.map(beforeWrite(key), () => void disk.delete(key)),
    clear: Effect.sync(() => disk.clear()),
    size: Effect.sync(() => disk.size),
    keys: Effect.sync(() => [...disk.keys()]),
  })

export const newSession = Backend.Backend.use((port) =>
  Effect.map(port.create({ directory: "/project" }), ({ id }) => id),
)

/** The latest input that the model was sent at each step. */
export const modelInputs = ScriptedBackend.ScriptedBackend.use(({ requests }) =>
  Effect.map(requests, (all) => all.map(({ inputs }) => inputs.at(-1))),
)

export const startHost = Effect.fnUntraced(function* (options: Options = {}) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const disk = options.disk ?? new Map<string, string>()
  const store = storeOn(disk, options.beforeWrite ?? (() => Effect.void))
  const context = yield* Lifetime.layer.pipe(
    Layer.provide(Layer.provide(Journal.layer, Layer.succeed(KeyValueStore.KeyValueStore, store))),
    Layer.provide([
      Limits.layer(options.limits ?? {}),
      Layer.succeed(Sessions.WhenUnattended, options.whenUnattended ?? "disconnect"),
    ]),
    Layer.fresh,
    Layer.build,
    Scope.provide(scope),
  )
  const sessions = Context.get(context, Sessions.Sessions)

  /** Attaches a consumer that records what it is told. */
  const attach = Effect.fnUntraced(function* (id: string, { onUpdate, history }: Sessions.AttachOptions = {}) {
    const own = yield* Scope.fork(scope)
    const updates: Array<Turn.Update> = []
    const changed = Latch.makeUnsafe()
    const record = (update: Turn.Update) =>
      Effect.andThen(
        onUpdate?.(update) ?? Effect.void,
        Effect.suspend(() => (updates.push(update), changed.release)),
      )
    const session = yield* Scope.provide(
      sessions.attach(id, { history, onUpdate: (it) => Effect.asVoid(record(it)) }),
      own,
    )
    const flat = () =>
      updates.flatMap((update): ReadonlyArray<Turn.Update> => (update._tag === "Replayed" ? update.updates : [update]))
    const all = <Tag extends Turn.Update["_tag"]>(tag: Tag) =>
      flat().filter((it): it is Turn.UpdateOf<Tag> => it._tag === tag)
    return {
      ...session,
      updates,
      all,
      text: () => all("TextDelta").reduce((text, delta) => text + delta.text, ""),
      seen: Effect.fnUntraced(function* <Tag extends Turn.Update["_tag"]>(tag: Tag, count = 1) {
        while (all(tag).length < count) yield* changed.await
        return all(tag)[count - 1]!
      }),
      send: (text: string) => session.submit({ messageId: text, content: text }),
      say: (text: string) => session.prompt({ messageId: text, content: text }),
      run: (name: string, text = "") => session.submit({ messageId: name, content: [], command: { name, text } }),
      detach: Scope.close(own, Exit.void),
    }
  })

  return {
    disk,
    sessions,
    turns: Context.get(context, Turns.Turns),
    history: Context.get(context, History.History),
    register: (command: CommandExecutor.Command) =>
      Scope.provide(Context.get(context, CommandExecutor.CommandExecutor).register(command), scope),
    attach,
    shutDown: Scope.close(scope, Exit.void),
    /** Ends the host, and gives its store as it was just before. */
    crash: Effect.suspend(() => Effect.as(Scope.close(scope, Exit.void), new Map(disk))),
  }
})
