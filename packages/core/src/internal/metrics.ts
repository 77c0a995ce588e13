import * as Metric from "effect/Metric"

export const turns = Metric.counter("acp_lifetime.turns", {
  description: "Turns that have ended, by kind, outcome and intent",
  incremental: true,
})

export const queueDepth = Metric.gauge("acp_lifetime.queue.depth", {
  description: "Prompts waiting for their turn, over all sessions",
})

export const reconnects = Metric.counter("acp_lifetime.reconnects", {
  description: "Times that the backend's event stream was lost and connected again",
  incremental: true,
})
