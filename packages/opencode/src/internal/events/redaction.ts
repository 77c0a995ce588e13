/** Removes the providers' keys from the failures in a session's events. */
import type { SessionEvent } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type { Api } from "../transport/api.ts"
import type { Catalog } from "../sessions/catalog.ts"

type Event = SessionEvent.SessionEvent

const mapFailure = (event: Event, f: (message: string) => string): Event => {
  const change = (failure: SessionEvent.Failure): SessionEvent.Failure => ({ ...failure, message: f(failure.message) })
  switch (event._tag) {
    case "CycleEnded":
      return event.outcome._tag === "Failed"
        ? { ...event, outcome: { _tag: "Failed", failure: change(event.outcome.failure) } }
        : event
    case "RetryScheduled":
    case "CompactionEnded":
      return event.failure === undefined ? event : { ...event, failure: change(event.failure) }
    case "ToolEnded":
      return event.error === undefined ? event : { ...event, error: f(event.error) }
    default:
      return event
  }
}

export const hasFailure = (event: Event): boolean => mapFailure(event, (message) => message) !== event

export const redacted = (
  api: Api,
  catalog: Catalog,
  sessionId: string,
  events: ReadonlyArray<Event>,
): Effect.Effect<ReadonlyArray<Event>> => {
  // Reading a directory's models is what makes its keys known. A tool's error may repeat a subagent's failure.
  const learn = events.some(hasFailure)
    ? api.session(sessionId).pipe(
        Effect.flatMap(({ location }) => catalog.choices(location.directory)),
        Effect.timeout("5 seconds"),
        Effect.ignore,
      )
    : Effect.void
  return Effect.map(learn, () => events.map((event) => mapFailure(event, (message) => api.secrets.redact(message))))
}
