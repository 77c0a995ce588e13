/** Exports spans and metrics over OTLP, as the standard `OTEL_*` variables say. Logs are not exported. */
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import * as Cause from "effect/Cause"
import * as Config from "effect/Config"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as OtlpMetrics from "effect/observability/OtlpMetrics"
import * as OtlpSerialization from "effect/observability/OtlpSerialization"
import * as OtlpTracer from "effect/observability/OtlpTracer"
import * as Tracer from "effect/Tracer"

/** An error's message may quote the prompt, as an executor's or a provider's does, so only its name is kept. */
const withoutMessage = (exit: Exit.Exit<unknown, unknown>): Exit.Exit<unknown, unknown> => {
  if (Exit.isSuccess(exit) || Cause.hasInterruptsOnly(exit.cause)) return exit
  const error = Cause.squash(exit.cause)
  const name = error instanceof Error ? error.name : "Error"
  return Exit.fail(Object.assign(new Error(name), { name, stack: name }))
}

const discreetTracer: Layer.Layer<never> = Layer.effect(
  Tracer.Tracer,
  Effect.map(Effect.tracer, (tracer) =>
    Tracer.make({
      span: (options) => {
        const span = tracer.span(options)
        const end = span.end.bind(span)
        span.end = (time, exit) => end(time, withoutMessage(exit))
        return span
      },
    }),
  ),
)

const serialization = (
  signal: "TRACES" | "METRICS",
): Layer.Layer<OtlpSerialization.OtlpSerialization, Config.ConfigError> => {
  const protocol = (name: string) => Config.Literals(["http/protobuf", "http/json"], name)
  return protocol(`OTEL_EXPORTER_OTLP_${signal}_PROTOCOL`).pipe(
    Config.withDefault(undefined),
    Effect.flatMap((own) => (own ? Effect.succeed(own) : protocol("OTEL_EXPORTER_OTLP_PROTOCOL"))),
    Effect.map((name) => (name === "http/json" ? OtlpSerialization.layerJson : OtlpSerialization.layerProtobuf)),
    Layer.unwrap,
  )
}

/** The specification's defaults, which Effect leaves to the application, and a short wait for the last export. */
const defaults: Layer.Layer<never, Config.ConfigError> = Layer.unwrap(
  Effect.map(Config.String("OTEL_RESOURCE_ATTRIBUTES").pipe(Config.withDefault("")), (attributes) =>
    ConfigProvider.layerAdd(
      ConfigProvider.fromEnv({
        env: {
          OTEL_TRACES_EXPORTER: "otlp",
          OTEL_METRICS_EXPORTER: "otlp",
          OTEL_EXPORTER_OTLP_PROTOCOL: "http/protobuf",
          OTEL_EXPORTER_OTLP_TIMEOUT: "1000",
          ...(/(^|,)\s*service\.name\s*=/.test(attributes) ? {} : { OTEL_SERVICE_NAME: "acp-lifetime" }),
        },
      }),
    ),
  ),
)

/** A wrong setting turns the export off with a warning. It never stops the agent. */
export const telemetryLayer = (version: string): Layer.Layer<never> => {
  const options = { resource: { serviceVersion: version } }
  return Layer.merge(
    discreetTracer.pipe(Layer.provide(OtlpTracer.layerFromConfig(options)), Layer.provide(serialization("TRACES"))),
    OtlpMetrics.layerFromConfig(options).pipe(Layer.provide(serialization("METRICS"))),
  ).pipe(
    Layer.provide([defaults, NodeHttpClient.layerNodeHttp]),
    Layer.catchCause((cause) => {
      // Only the variable is named, since its value may be a token.
      const name = /OTEL_\w+/.exec(String(Cause.squash(cause)))?.[0] ?? "an OTEL_* variable"
      const hint = name.endsWith("PROTOCOL") ? "Use http/protobuf or http/json." : "Correct or unset it."
      return Layer.effectDiscard(Effect.logWarning(`Telemetry is off: ${name} has an unsupported value. ${hint}`))
    }),
  )
}
