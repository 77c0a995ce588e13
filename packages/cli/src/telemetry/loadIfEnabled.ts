/** Loads the code that exports traces and metrics, if the environment asks for them. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { readSettings } from "./settings.ts"

/**
 * Provide this Layer beneath all others. It is then released last, so that the spans of a disconnect are still
 * exported.
 */
export const telemetryIfWanted = (version: string, env: NodeJS.ProcessEnv = process.env): Layer.Layer<never> =>
  Layer.unwrap(
    Effect.gen(function* () {
      const settings = readSettings(env, version)
      for (const warning of settings.warnings) yield* Effect.logWarning(warning)
      if (!settings.traces && !settings.metrics) return Layer.empty
      const { telemetryLayer } = yield* Effect.promise(() => import("./exporter.ts"))
      return telemetryLayer(settings)
    }),
  )
