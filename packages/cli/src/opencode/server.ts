/** Starts or joins the OpenCode server that a target names. */
import { errorCode, keepRunning, privateServer, probe, restartSchedule } from "@acp-lifetime/opencode/Launcher"
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import * as Latch from "effect/Latch"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { fromFlag } from "./binary.ts"
import { type Problem, problem } from "../process/problem.ts"
import type { Endpoint, Surroundings, Target } from "./target.ts"

export interface Server {
  /** Starts or joins the server if need be, and waits until it is ready. The address may differ from one run to the next. */
  readonly endpoint: Effect.Effect<Endpoint, Problem>
  readonly client: HttpClient.HttpClient
}

/** A server that this starts lives as long as the scope, unless it is the background service. */
export const openServer = Effect.fnUntraced(function* (
  target: Target,
  place?: Surroundings,
): Effect.fn.Return<Server, never, ChildProcessSpawner | HttpClient.HttpClient | Scope.Scope> {
  const client = yield* HttpClient.HttpClient
  if (target._tag === "Private") {
    return {
      client,
      endpoint: yield* privateServer({ ...fromFlag(target.binary), cwd: place?.cwd, wholeEnv: place?.env }),
    }
  }

  // The exit of a server that is not our child process cannot be observed, so a refused call is taken to mean that it is gone.
  const refused = Latch.makeUnsafe()
  const join: Effect.Effect<Endpoint, Problem, ChildProcessSpawner | HttpClient.HttpClient> =
    target._tag === "Joined"
      ? Effect.as(probe(target.endpoint), target.endpoint)
      : Effect.flatMap(
          Effect.promise(() => import("./service.ts")),
          ({ joinService }) => joinService(target.binary, place),
        )
  const start = Effect.map(Effect.tap(join, refused.close), (value) => ({
    value,
    lost: Effect.as(refused.await, problem(`Lost OpenCode at ${value.url}. It is joined again when needed.`)),
  }))
  return {
    endpoint: yield* keepRunning(start, target._tag === "Service" ? restartSchedule : Schedule.forever),
    client: client.pipe(
      HttpClient.tap(({ status }) => (status === 401 ? refused.open : Effect.void)),
      HttpClient.tapError((error) => (errorCode(error) === "ECONNREFUSED" ? refused.open : Effect.void)),
    ),
  }
})
