/** Loads the code that exports traces and metrics, if the environment names a collector. */
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"

/** Put it beneath all other layers. It is then released last, so that the spans of a disconnect are still exported. */
export const telemetryIfWanted = (version: string): Layer.Layer<never> =>
  Layer.unwrap(
    Effect.gen(function* () {
      const endpoints = ["", "TRACES_", "METRICS_"].map((signal) =>
        Config.option(Config.String(`OTEL_EXPORTER_OTLP_${signal}ENDPOINT`)),
      )
      if ((yield* Effect.orDie(Config.all(endpoints))).every(Option.isNone)) return Layer.empty
      const { telemetryLayer } = yield* Effect.promise(() => import("./telemetry.ts"))
      return telemetryLayer(version)
    }),
  )
