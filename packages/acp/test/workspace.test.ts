import { Backend } from "@acp-lifetime/core"
import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { connect, layer } from "./host.ts"

it.effect("a session's MCP servers last as long as its runtime, and a client that joins takes none away", () => {
  const log: Array<string> = []
  const workspace = Layer.succeed(Backend.BackendWorkspace, {
    attach: (_, { replaceServers }) => Effect.sync(() => void log.push(replaceServers ? "replace" : "add")),
    detach: () => Effect.sync(() => void log.push("detach")),
  })
  return Effect.gen(function* () {
    const [first, second] = [yield* connect(), yield* connect()]
    const sessionId = yield* first.newSession()
    yield* second.loadSession(sessionId)
    yield* first.request("session/close", { sessionId })
    expect(log).toEqual(["replace", "add"])
    yield* second.request("session/close", { sessionId })
    expect(log).toEqual(["replace", "add", "detach"])
  }).pipe(Effect.scoped, Effect.provide(Layer.provideMerge(layer(), workspace)))
})
