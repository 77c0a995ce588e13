/** What a turn on a shared store asks of the backend once it has ended. */
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Backend, Journal, Lifetime, Sessions } from "@acp-lifetime/core"
import { FileStore } from "@acp-lifetime/host"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { onTestFinished } from "vitest"

it.live("the backend is asked for work in the background only after a turn with a tool", () => {
  const directory = mkdtempSync(join(tmpdir(), "acp-lifetime-store-"))
  onTestFinished(() => rmSync(directory, { recursive: true }))
  const layer = Lifetime.layer.pipe(
    Layer.provide([Journal.layer, Layer.succeed(Sessions.WhenUnattended, "continue")]),
    Layer.provide(FileStore.layer(directory)),
    Layer.provideMerge(ScriptedBackend.layer()),
  )
  return Effect.gen(function* () {
    const backend = yield* ScriptedBackend.ScriptedBackend
    const { id } = yield* (yield* Backend.Backend).create({ directory: "/project" })
    const session = yield* (yield* Sessions.Sessions).attach(id)
    yield* backend.reply("One.", "Two.", ScriptedBackend.tool("shell"), "Three.", "Four.", "Five.")
    yield* Effect.replicateEffect(session.prompt({ content: "Go" }), 5)
    const calls = (yield* backend.calls).flatMap(({ method }) => (/^(admit|activity)$/.test(method) ? method : []))
    expect(calls).toEqual(["admit", "admit", "admit", "activity", "admit", "admit"])
  }).pipe(Effect.scoped, Effect.provide(layer))
})
