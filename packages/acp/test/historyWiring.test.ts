/** What History offers when its Layers are put together by hand, and when its backend cannot redo. */
import { AcpTranslation } from "@acp-lifetime/acp"
import {
  Backend,
  CommandExecutor,
  History,
  InterruptionIntent,
  SessionEvents,
  Sessions,
  Turns,
} from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Cause, Effect, Layer } from "effect"
import { endTurn, open } from "./host.ts"

// These two are the example in docs/hosts.md of version 0.1.0, and must compile as they are.
const logged = Layer.effect(
  CommandExecutor.CommandExecutor,
  Effect.map(CommandExecutor.CommandExecutor, (inner): CommandExecutor.CommandExecutor["Service"] => ({
    ...inner,
    run: (command, ...rest) => Effect.andThen(Effect.log(command.name), inner.run(command, ...rest)),
  })),
).pipe(Layer.provide(CommandExecutor.layer))

const services = History.layer.pipe(
  Layer.provideMerge([Turns.layer, Sessions.layer]),
  Layer.provideMerge([SessionEvents.layer, logged]),
  Layer.provideMerge(InterruptionIntent.layer),
)

const agent = Layer.merge(services, AcpTranslation.layer)

const twoTurns = Effect.gen(function* () {
  const { client, id } = yield* open()
  for (const text of ["A", "B"]) yield* client.prompt(id, text)
  const history = yield* History.History
  return {
    id,
    history,
    turnCount: Effect.map(history.turns(id), ({ length }) => length),
    commandNames: () =>
      client
        .updates(id, "available_commands_update")
        .at(-1)!
        .availableCommands.map(({ name }) => name),
    reply: Effect.fnUntraced(function* (line: string) {
      const before = client.text(id).length
      expect(yield* client.prompt(id, line)).toEqual(endTurn)
      return client.text(id).slice(before)
    }),
  }
})

describe("layers that are put together by hand", () => {
  it.effect("have /redo", () =>
    Effect.gen(function* () {
      const { commandNames, reply, turnCount } = yield* twoTurns
      expect(commandNames()).toContain("redo")
      expect([yield* reply("/undo"), yield* turnCount]).toEqual([expect.stringContaining("`/redo` takes this back"), 1])
      expect([yield* reply("/redo"), yield* turnCount]).toEqual([expect.stringContaining("Put back one turn"), 2])
    }).pipe(Effect.scoped, Effect.provide(Layer.provideMerge(agent, ScriptedBackend.layer()))),
  )

  it.effect("fail with the cause if a second backend would share the first one's History", () =>
    Effect.gen(function* () {
      const onNewBackend = () =>
        History.layer.pipe(
          Layer.provide(
            Sessions.layer.pipe(
              Layer.provide([SessionEvents.layer, CommandExecutor.layer]),
              Layer.provide(InterruptionIntent.layer),
              Layer.provideMerge(ScriptedBackend.layer()),
              Layer.fresh,
            ),
          ),
        )
      const cause = yield* Layer.build(Layer.merge(onNewBackend(), onNewBackend())).pipe(Effect.sandbox, Effect.flip)
      expect(Cause.pretty(cause)).toContain("Layer.fresh")
    }).pipe(Effect.scoped),
  )
})

describe("a backend that has only fork and rollback", () => {
  /** It is written against the port of version 0.1.0, where `stage` returns nothing and `commit` has no options. */
  const withoutRedo = Layer.effect(
    Backend.BackendHistory,
    Backend.BackendHistory.useSync(({ activity, fork, stage, commit, clear }) => ({
      activity,
      fork,
      stage: (sessionId: string, options: { before: string; files: boolean }) =>
        Effect.asVoid(stage(sessionId, options)),
      commit: (sessionId: string) => commit(sessionId, { redoable: false }),
      clear,
    })),
  )
  const layer = agent.pipe(Layer.provideMerge(withoutRedo), Layer.provideMerge(ScriptedBackend.layer()))

  it.effect("serves /undo as a rollback that leaves files alone, and offers no /redo", () =>
    Effect.gen(function* () {
      const { commandNames, history, id, reply, turnCount } = yield* twoTurns
      expect(commandNames()).toContain("undo")
      expect(commandNames()).not.toContain("redo")
      const answer = yield* reply("/undo --files")
      expect(answer).toContain("Files could not be restored")
      expect(answer).not.toContain("/redo")
      const stage = yield* (yield* ScriptedBackend.ScriptedBackend).called("stage")
      expect(stage.args.at(-1)).toMatchObject({ files: false })
      expect([yield* history.redo(id), yield* turnCount]).toEqual([undefined, 1])
    }).pipe(Effect.scoped, Effect.provide(layer)),
  )

  it.effect("rolls back with files, and the result claims nothing about them", () =>
    Effect.gen(function* () {
      const { history, id, turnCount } = yield* twoTurns
      const result = yield* history.rollback(id, { last: 1 }, { restoreFiles: true })
      expect([Object.keys(result), yield* turnCount]).toEqual([["kept", "removed"], 1])
    }).pipe(Effect.scoped, Effect.provide(layer)),
  )
})
