/** Serves one editor on this process's stdio, with no host. All work ends when the editor goes. */
import { AcpAgent, type AcpTranslation } from "@acp-lifetime/acp"
import { type Backend, Journal, Lifetime } from "@acp-lifetime/core"
import { type Budgets, Unattended } from "@acp-lifetime/unattended"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { KeyValueStore } from "effect/persistence/KeyValueStore"
import { version } from "../../../../package.json" with { type: "json" }
import type { Platform } from "../process/program.ts"
import { userStore } from "../store/userStore.ts"
import { telemetryIfWanted } from "../telemetry/loadIfEnabled.ts"

/** `budget` has the caps with which each session starts. */
export const serveEditor = (
  backend: Layer.Layer<Backend.Backend | AcpTranslation.AcpTranslation, never, Platform | KeyValueStore>,
  options: AcpAgent.Options,
  budget: Budgets.Caps,
): Effect.Effect<void, never, Platform> =>
  Effect.provide(
    AcpAgent.serveStdio(options),
    Unattended.layer({ budgets: { default: budget } }).pipe(
      Layer.provideMerge(Lifetime.layer),
      Layer.provideMerge(backend),
      Layer.provide(Journal.layerEphemeral),
      Layer.provide(userStore("ephemeral")),
      Layer.provideMerge(telemetryIfWanted(version)),
    ),
  )
