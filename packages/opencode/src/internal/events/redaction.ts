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

/** OpenCode's error for a call whose subagent failed. The rest of it repeats the subagent's failure. */
const failedSubagent = /^Subagent failed \(sessionID: (\w+)\): /

/** If a call's error repeats what a provider said about its credentials, this takes those words out. */
const withoutAuthFailure = (api: Api, event: Event): Effect.Effect<Event> => {
  if (event._tag !== "ToolEnded" || event.error === undefined) return Effect.succeed(event)
  const { error } = event
  const [start, childId] = failedSubagent.exec(error) ?? []
  if (childId === undefined) return Effect.succeed(event)
  return api.messages(childId, 200).pipe(
    Effect.timeout("5 seconds"),
    Effect.match({
      onFailure: () => ({ ...event, error: `${start}the cause could not be read` }),
      onSuccess: ({ messages }) =>
        messages.some(
          (each) =>
            "error" in each && each.error?.type === "provider.auth" && error.includes(each.error.message.slice(0, 20)),
        )
          ? { ...event, error: `${start}provider authentication required` }
          : event,
    }),
  )
}

/** Whether an event holds a message that may quote a key. */
export const hasFailure = (event: Event): boolean => mapFailure(event, (message) => message) !== event

/** The events without the keys. It reads from the server only if one of them has a failure. */
export const redacted = (
  api: Api,
  catalog: Catalog,
  sessionId: string,
  events: ReadonlyArray<Event>,
): Effect.Effect<ReadonlyArray<Event>> => {
  if (!events.some(hasFailure)) return Effect.succeed(events)
  // Reading a directory's models is what makes its keys known. A tool's error may repeat a subagent's failure.
  const learnKeys = api.session(sessionId).pipe(
    Effect.flatMap(({ location }) => catalog.choices(location.directory)),
    Effect.timeout("5 seconds"),
    Effect.ignore,
  )
  const masked = Effect.forEach(events, (event) => withoutAuthFailure(api, event))
  return Effect.zipWith(
    learnKeys,
    masked,
    (_, all) => all.map((event) => mapFailure(event, (message) => api.secrets.redact(message))),
    { concurrent: true },
  )
}
