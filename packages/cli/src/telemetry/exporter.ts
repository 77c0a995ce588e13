/** Exports spans and metrics over OTLP. Logs are not exported. */
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import * as Cause from "effect/Cause"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as HttpClient from "effect/http/HttpClient"
import { HttpClientError, TransportError } from "effect/http/HttpClientError"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import * as OtlpMetrics from "effect/observability/OtlpMetrics"
import * as OtlpSerialization from "effect/observability/OtlpSerialization"
import * as OtlpTracer from "effect/observability/OtlpTracer"
import * as Tracer from "effect/Tracer"
import type { Exporter, Settings } from "./settings.ts"

/** An error's message may quote the prompt, as an executor's or a provider's does, so only its name is kept. */
const withoutMessage = (exit: Exit.Exit<unknown, unknown>): Exit.Exit<unknown, unknown> => {
  if (Exit.isSuccess(exit) || Cause.hasInterruptsOnly(exit.cause)) return exit
  const error = Cause.squash(exit.cause)
  const name = error instanceof Error ? error.name : "Error"
  return Exit.fail(Object.assign(new Error(name), { name, stack: name }))
}

const tracerWithoutErrorMessages: Layer.Layer<never> = Layer.effect(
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

/** The encoding, and an HTTP client that gives a request up after the exporter's timeout. */
const transport = ({
  protocol,
  timeout,
}: Exporter): Layer.Layer<OtlpSerialization.OtlpSerialization | HttpClient.HttpClient> => {
  const limited = HttpClient.HttpClient.useSync(
    HttpClient.transform((send, request) =>
      Effect.timeoutOrElse(send, {
        duration: timeout,
        orElse: () => Effect.fail(new HttpClientError({ reason: new TransportError({ request }) })),
      }),
    ),
  )
  return Layer.merge(
    protocol === "http/json" ? OtlpSerialization.layerJson : OtlpSerialization.layerProtobuf,
    Layer.provide(Layer.effect(HttpClient.HttpClient, limited), NodeHttpClient.layerNodeHttp),
  )
}

/** Exports the signals that the settings ask for. A receiver that fails or hangs never stops the agent. */
export const telemetryLayer = ({ traces, metrics, resource: attributes }: Settings): Layer.Layer<never> => {
  const resource = { attributes }
  return Layer.merge(
    traces
      ? tracerWithoutErrorMessages.pipe(
          Layer.provide(OtlpTracer.layer({ ...traces, resource })),
          Layer.provide(transport(traces)),
        )
      : Layer.empty,
    metrics ? Layer.provide(OtlpMetrics.layer({ ...metrics, resource }), transport(metrics)) : Layer.empty,
  ).pipe(
    // Other agents of the same host must not count into these metrics.
    Layer.provideMerge(Layer.sync(Metric.MetricRegistry, () => new Map())),
    // Effect would read the resource's variables again, and die of an invalid one.
    Layer.provide(ConfigProvider.layer(ConfigProvider.fromEnv({ env: {} }))),
  )
}
