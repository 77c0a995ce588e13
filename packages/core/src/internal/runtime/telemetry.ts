/** Spans and metrics for turns and cycles. Nothing that a user or a model wrote goes into them. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Metric from "effect/Metric"
import type * as Tracer from "effect/Tracer"
import type { Kind, Outcome } from "../../Turn.ts"
import * as metrics from "../metrics.ts"

/** The calls that the runtime makes from synchronous code. */
export interface Telemetry {
  readonly start: (name: string, parent: Tracer.AnySpan | undefined, attributes: Record<string, string>) => Tracer.Span
  readonly end: (span: Tracer.Span, outcome: Outcome) => void
  readonly countTurn: (kind: Kind, outcome: Outcome) => void
  readonly queued: (change: number) => void
}

function attributesOf(outcome: Outcome): Record<string, string> {
  const attributes = { outcome: outcome._tag.toLowerCase() }
  if (outcome._tag === "Stopped") return { ...attributes, intent: outcome.intent }
  return outcome._tag === "Failed" ? { ...attributes, "error.type": outcome.failure.code } : attributes
}

/** Uses the tracer, the clock and the metrics of this context. */
export function makeTelemetry(context: Context.Context<never>): Telemetry {
  const clock = Context.get(context, Clock.Clock)
  const runSync = Effect.runSyncWith(context)
  return {
    start: (name, parent, attributes) => runSync(Effect.makeSpan(name, { parent, root: !parent, attributes })),
    end: (span, outcome) => {
      for (const [key, value] of Object.entries(attributesOf(outcome))) span.attribute(key, value)
      span.end(clock.currentTimeNanosUnsafe(), outcome._tag === "Failed" ? Exit.fail(outcome.failure.code) : Exit.void)
    },
    countTurn: (kind, outcome) =>
      Metric.withAttributes(metrics.turns, { kind, ...attributesOf(outcome) }).updateUnsafe(1, context),
    queued: (change) => metrics.queueDepth.modifyUnsafe(change, context),
  }
}
