/** A plugin's command that is between two cycles when its session is opened, by a host that does not hold its request. */
import { join } from "node:path"
import { History, Lifetime, Sessions } from "@acp-lifetime/core"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Context, Effect, Layer } from "effect"
import { backendOn } from "../../../opencode/test/host.ts"
import { fixture } from "../../../plugin/test/host.ts"
import { ephemeralAgent, Log } from "../../src/index.ts"
import { executors, type Stage, startStage } from "./support.ts"

let stage: Stage
/** A second project, which also has the companion. */
let fenced: string

beforeAll(async () => {
  stage = await startStage(["effect"])
  fenced = join(stage.sandbox.project, "fenced")
  await stage.sandbox.write(
    join(fenced, "opencode.json"),
    JSON.stringify({ plugins: [executors, fixture("companion")] }),
  )
})
afterAll(() => stage.close())

/** The library on the stage's server, with the RPC methods that it has called. */
const startHost = Effect.gen(function* () {
  const calls: Array<string> = []
  const backend = backendOn(stage, ({ url }) => (calls.push(url.split("/").at(-1) ?? ""), false))
  const services = yield* Layer.build(Layer.provideMerge(Lifetime.layer, backend))
  const history = Context.get(services, History.History)
  const open = Effect.fnUntraced(function* (id: string) {
    const ended = new Log<{ turnId: string; outcome: unknown }>()
    const session = yield* Context.get(services, Sessions.Sessions).attach(id, {
      onUpdate: (update) => (update._tag === "TurnEnded" ? Effect.sync(() => ended.push(update)) : Effect.void),
    })
    return { session, ended: Effect.promise(() => ended.waitFor(() => true)) }
  })
  const rollBack = (id: string) =>
    Effect.flatMap(history.turns(id), ([first]) => history.rollback(id, { before: first?.turnId ?? "" }))
  return { calls, history, open, rollBack }
})

/** Has an agent process run a command into its gap. */
const inGap = (command: string, cwd?: string) =>
  Effect.promise(async () => {
    const editor = await stage.connect(ephemeralAgent)
    const session = await stage.session(editor, cwd)
    const script = stage.model.script(() => "Done.")
    void session.prompt(`/${command} ${script.marker}`)
    await session.until("gap")
    return { editor, script, ...session }
  }).pipe((start) => Effect.acquireRelease(start, ({ editor }) => Effect.promise(() => editor.close())))

const running = { _tag: "Running", kind: "command" }

describe.concurrent("a command in its gap", () => {
  it.live("that continues after its agent has quit is running, refuses a rollback, and ends as one turn", () =>
    Effect.gen(function* () {
      const { editor, id, script, endGap } = yield* inGap("effect-stay")
      yield* Effect.promise(() => editor.close())
      const host = yield* startHost
      expect(yield* Effect.flip(host.rollBack(id))).toMatchObject({ _tag: "Busy" })
      const { session, ended } = yield* host.open(id)
      expect(yield* session.state).toMatchObject(running)
      expect(yield* Effect.flip(host.rollBack(id))).toMatchObject({ _tag: "Busy" })

      yield* Effect.promise(endGap)
      expect(yield* ended).toMatchObject({ outcome: { _tag: "Completed" } })
      expect(script.requests).toHaveLength(2)
      host.calls.length = 0
      expect(yield* host.history.turns(id)).toMatchObject([
        { command: { name: "effect-stay", text: script.marker }, outcome: { _tag: "Completed" } },
      ])
      expect((yield* host.rollBack(id)).removed).toHaveLength(1)
      expect(host.calls).not.toContain("running")
    }),
  )

  it.live("that this host left is running when it opens the session again, and Cancel stops it", () =>
    Effect.gen(function* () {
      const { id, until } = yield* Effect.promise(() => stage.session())
      yield* Effect.promise(() => stage.editor.request("session/close", { sessionId: id }))
      const host = yield* startHost
      const command = { name: "effect-stay", text: stage.model.script(["Done."]).marker }
      yield* host.open(id).pipe(
        Effect.flatMap(({ session }) => session.submit({ content: "", command })),
        Effect.andThen(Effect.promise(() => until("gap"))),
        Effect.scoped,
      )
      const { session, ended } = yield* host.open(id)
      expect(yield* session.state).toMatchObject(running)
      expect(yield* Effect.flip(host.rollBack(id))).toMatchObject({ _tag: "Busy" })
      yield* session.stop("cancel")
      expect(yield* ended).toMatchObject({ outcome: { _tag: "Stopped", intent: "cancel" } })
      yield* Effect.promise(() => until("abort cancel"))
    }),
  )

  it.live("that another live agent runs without the kit is running, where the companion is loaded", () =>
    Effect.gen(function* () {
      const { id, script, endGap, until } = yield* inGap("stubborn", fenced)
      const host = yield* startHost
      const { session } = yield* host.open(id)
      expect(yield* session.state).toMatchObject(running)
      expect(yield* Effect.flip(host.rollBack(id))).toMatchObject({ _tag: "Busy" })
      yield* session.stop("cancel")
      yield* Effect.promise(() => endGap().then(() => until("end")))
      expect(script.requests).toHaveLength(1)
    }),
  )

  it.live("that ended with its killed agent leaves the session idle", () =>
    Effect.gen(function* () {
      const { editor, id, until } = yield* inGap("effect")
      editor.process.signal("SIGKILL")
      yield* Effect.promise(() => until("abort disconnect"))
      const host = yield* startHost
      expect(yield* (yield* host.open(id)).session.state).toEqual({ _tag: "Idle" })
      expect((yield* host.rollBack(id)).removed).toHaveLength(1)
    }),
  )
})
