/** The backend of `acp-lifetime opencode`, with the extensions of stock `opencode acp`. */
import type { AcpTranslation } from "@acp-lifetime/acp"
import { OpenCodeBackend } from "@acp-lifetime/opencode"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { HttpClient } from "effect/http/HttpClient"
import * as Layer from "effect/Layer"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import { endStartUp } from "../process/startUp.ts"
import { openServer } from "./server.ts"
import * as StockExtensions from "./stockExtensions.ts"
import type { Surroundings, Target } from "./target.ts"

export interface Options {
  /** The default is this process's directory and variables. */
  readonly place?: Surroundings | undefined
  /** When to start the server, unless a request needs it sooner. The default is at once. */
  readonly startAfter?: Duration.Input | undefined
}

/** The server is opened first, so that it is stopped only after the backend has disconnected from its running commands. */
export const openCodeBackend = (
  target: Target,
  { place, startAfter }: Options,
): Layer.Layer<OpenCodeBackend.Services | AcpTranslation.AcpTranslation, never, ChildProcessSpawner | HttpClient> =>
  Layer.unwrap(
    Effect.gen(function* () {
      const server = yield* openServer(target, place)
      const start = Effect.ignore(server.endpoint)
      yield* Effect.forkScoped(startAfter ? Effect.delay(start, startAfter) : start, { startImmediately: true })
      return OpenCodeBackend.layer({ server: Effect.tap(server.endpoint, endStartUp) }).pipe(
        Layer.provide(Layer.succeed(HttpClient, server.client)),
        Layer.merge(StockExtensions.layer),
      )
    }),
  )
