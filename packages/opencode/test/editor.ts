/** The ACP agent over `OpenCodeBackend` in the test's own process, and a client for it. */
import { AcpTranslation } from "@acp-lifetime/acp"
import { Lifetime } from "@acp-lifetime/core"
import type { Replies } from "@acp-lifetime/e2e"
import { TestClient } from "@acp-lifetime/testing"
import { Effect, Exit, Layer, Scope } from "effect"
import { backendOn, scriptOn } from "./host.ts"
import type { World } from "./world.ts"

/** Each call starts an agent with services of its own, as a new process would have. */
export const startEditor = Effect.fnUntraced(function* (world: World, options: TestClient.Options = {}) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const layer = Layer.merge(Lifetime.layer, AcpTranslation.layer).pipe(Layer.provideMerge(backendOn(world)))
  const services = yield* Layer.buildWithScope(layer, scope)
  const client = yield* TestClient.make(options).pipe(Effect.provide(services), Scope.provide(scope))

  return {
    client,
    services,
    /** Runs one scripted turn, and returns its script with the prompt's answer. */
    turn: Effect.fnUntraced(function* (sessionId: string, replies: Replies, text = "") {
      const script = scriptOn(world, replies)
      return { ...script, answer: yield* client.prompt(sessionId, `${text} ${script.marker}`.trim()) }
    }),
    quit: Scope.close(scope, Exit.void),
  }
})
