/** Builds the backend of a launch. The code for each kind of agent is loaded when the first such agent is needed. */
import type { Backend } from "@acp-lifetime/core"
import type { Launches } from "@acp-lifetime/host"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { KeyValueStore } from "effect/persistence/KeyValueStore"
import { version } from "../../../../package.json" with { type: "json" }
import { targetOfLaunch } from "../opencode/target.ts"
import { type Problem, problem } from "../process/problem.ts"
import type { Platform } from "../process/program.ts"
import { telemetryIfWanted } from "../telemetry/loadIfEnabled.ts"

type BackendLayer = Layer.Layer<Backend.Backend, Problem, Platform | KeyValueStore>

const load = Effect.fnUntraced(function* (
  launch: Launches.Launch,
  onStderr?: (text: string) => void,
): Effect.fn.Return<BackendLayer, Problem> {
  const { agent, cwd, env } = launch
  if (agent === "opencode") {
    const target = yield* Effect.mapError(Effect.fromResult(targetOfLaunch(launch)), problem)
    const { openCodeBackend } = yield* Effect.promise(() => import("../opencode/backend.ts"))
    return openCodeBackend(target, { place: { cwd, env } })
  }
  const [command, ...args] = typeof agent === "string" ? [] : agent
  if (command === undefined) {
    return yield* problem(
      'An agent is "opencode", or the command of an ACP agent as an array, such as ["gemini", "--acp"].',
    )
  }
  const { wrappedBackend } = yield* Effect.promise(() => import("../wrap/backend.ts"))
  return wrappedBackend({ command, args, cwd, env, onStderr })
})

/**
 * The telemetry of the agent's sessions goes where the launch's variables say. `onStderr` gets a wrapped agent's standard
 * error, which otherwise goes to this process's.
 */
export const backendFor = (launch: Launches.Launch, onStderr?: (text: string) => void): BackendLayer =>
  Layer.provideMerge(Layer.unwrap(load(launch, onStderr)), telemetryIfWanted(version, launch.env))
