/** A host with an inbox, on the scripted backend of the test. A later host can start from what a killed one has left. */
import { cpSync, mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Journal, Lifetime, Presence, Sessions } from "@acp-lifetime/core"
import { Inbox } from "@acp-lifetime/host"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Unattended } from "@acp-lifetime/unattended"
import { it } from "@effect/vitest"
import { Context, type Duration, Effect, Exit, Layer, Scope, Stream } from "effect"
import { KeyValueStore } from "effect/persistence"
import { TestClock } from "effect/testing"

type Services = Layer.Success<ReturnType<typeof ScriptedBackend.layer>> | Scope.Scope

export const scenario = <Yielded extends Effect.Effect<unknown, unknown, Services>>(
  name: string,
  body: () => Generator<Yielded, void, never>,
  backend: ScriptedBackend.Options = {},
) =>
  it.effect(name, () =>
    (Effect.gen(body) as Effect.Effect<void, unknown, Services>).pipe(
      Effect.scoped,
      Effect.provide(ScriptedBackend.layer(backend)),
    ),
  )

/** Lets all that is in memory run as far as it can without the clock. */
export const settle = Effect.replicateEffect(Effect.yieldNow, 300, { discard: true })
export const pass = (duration: Duration.Input) => Effect.all([settle, TestClock.adjust(duration), settle])

export const askToRun = ScriptedBackend.tool("shell", { permission: { action: "shell", resources: ["make"] } })

export const temporaryFile = Effect.acquireRelease(
  Effect.sync(() => mkdtempSync(join(tmpdir(), "inbox-"))),
  (directory) => Effect.sync(() => rmSync(directory, { recursive: true })),
).pipe(Effect.map((directory) => join(directory, "host", "inbox.jsonl")))

const storeOn = (disk: Map<string, string>, beforeWrite: Effect.Effect<void>) =>
  KeyValueStore.makeStringOnly({
    get: (key) => Effect.sync(() => disk.get(key)),
    set: (key, value) => Effect.map(beforeWrite, () => void disk.set(key, value)),
    remove: (key) => Effect.map(beforeWrite, () => void disk.delete(key)),
    clear: Effect.sync(() => disk.clear()),
    size: Effect.sync(() => disk.size),
    keys: Effect.sync(() => [...disk.keys()]),
  })

export const startHost = Effect.fnUntraced(function* ({
  file,
  disk = new Map(),
  beforeWrite = Effect.void,
  whenUnattended = "continue",
}: {
  file?: string | undefined
  disk?: Map<string, string>
  beforeWrite?: Effect.Effect<void>
  whenUnattended?: "continue" | "disconnect"
} = {}) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const context = yield* Inbox.layer({ file }).pipe(
    Layer.provideMerge(Unattended.layer()),
    Layer.provideMerge(Lifetime.layer),
    Layer.provide(Layer.provide(Journal.layer, Layer.succeed(KeyValueStore.KeyValueStore, storeOn(disk, beforeWrite)))),
    Layer.provide(Layer.succeed(Sessions.WhenUnattended, whenUnattended)),
    Layer.fresh,
    Layer.build,
    Scope.provide(scope),
  )
  const [sessions, inbox] = [Context.get(context, Sessions.Sessions), Context.get(context, Inbox.Inbox)]
  const notices: Array<Inbox.Notice> = []
  yield* Stream.runForEach(inbox.notices, (notice) => Effect.sync(() => notices.push(notice))).pipe(
    Effect.forkScoped({ startImmediately: true }),
  )

  const attach = Effect.fnUntraced(function* (id: string, presence: Presence.Presence = Presence.make(true)) {
    const own = yield* Scope.fork(scope)
    const session = yield* sessions
      .attach(id)
      .pipe(Effect.provideService(Presence.Current, presence), Scope.provide(own))
    return {
      ...session,
      id,
      type: (content: string) => Effect.tap(session.send({ content }), settle),
      leave: Effect.andThen(Scope.close(own, Exit.void), settle),
    }
  })

  return {
    context,
    sessions,
    inbox,
    notices,
    attach,
    open: (presence?: Presence.Presence, options: Partial<Sessions.CreateOptions> = {}) =>
      Effect.flatMap(sessions.create({ directory: "/project", ...options }), ({ id }) => attach(id, presence)),
    list: Effect.andThen(settle, inbox.list),
    told: () => notices.map(({ event, text }) => `${event}: ${text}`),
    /** Ends the host, and gives its journal as it was just before. */
    kill: Effect.suspend(() => Effect.as(Scope.close(scope, Exit.void), new Map(disk))),
  }
})

export const copyFixture = (name: string, file: string): void =>
  cpSync(join(import.meta.dirname, "fixtures", name), file)
