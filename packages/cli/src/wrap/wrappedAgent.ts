/** Puts together the Layers of `acp-lifetime wrap`, which are the ACP agent, core and the wrapped agent's backend. */
import { AcpTranslation } from "@acp-lifetime/acp"
import { AcpBackend } from "@acp-lifetime/wrap"
import { Lifetime } from "@acp-lifetime/core"
import { type Budgets, Unattended } from "@acp-lifetime/unattended"
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import type { HttpClient } from "effect/http/HttpClient"
import * as Layer from "effect/Layer"
import type { Path } from "effect/Path"
import * as KeyValueStore from "effect/persistence/KeyValueStore"
import { version } from "../../../../package.json" with { type: "json" }
import type { Agent } from "../host/runHost.ts"
import { endStartUp } from "../process/startUp.ts"
import { telemetryIfWanted } from "../telemetry/loadIfEnabled.ts"
import { loginFlag } from "@acp-lifetime/bridge/command/arguments"
import { historyDirectory } from "./historyDirectory.ts"

type Platform = HttpClient | FileSystem | Path

/** All processes of one user share the directory, so that a session is found with or without `--persist`. */
const history: Layer.Layer<KeyValueStore.KeyValueStore, never, FileSystem | Path> = Layer.unwrap(
  historyDirectory.pipe(
    Effect.map(KeyValueStore.layerFileSystem),
    Effect.catch(({ message }) =>
      Effect.as(
        Effect.logWarning(`${message} Until then, a restart leaves only what the agent stores itself.`),
        KeyValueStore.layerMemory,
      ),
    ),
  ),
).pipe(Layer.orDie)

/** `budget` has the caps with which each session starts. */
export const makeAgent = (launch: AcpBackend.Options, budget: Budgets.Caps): Agent<Platform> => ({
  options: { info: { name: "acp-lifetime", version } },
  layer: Layer.merge(Unattended.layer({ budgets: { default: budget } }), AcpTranslation.layer).pipe(
    Layer.provideMerge(Lifetime.layer),
    Layer.provideMerge(AcpBackend.layerDurable({ ...launch, loginFlag }).pipe(Layer.provide(history))),
    Layer.provideMerge(telemetryIfWanted(version)),
    Layer.tap(() => endStartUp),
  ),
})
