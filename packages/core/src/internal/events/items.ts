/** What `SessionEvents` sends to a listener. */
import type { BackendError } from "../../Backend.ts"
import type { CatalogChanged, SessionEvent } from "../../SessionEvent.ts"

/**
 * The session so far: the whole session with `history`, and otherwise the work that is still under way. A `TextStarted`
 * among the events marks the place of a text whose deltas the subscription is passing on.
 */
export interface Replayed {
  readonly _tag: "Replayed"
  readonly history: boolean
  readonly events: ReadonlyArray<SessionEvent>
  /** True if this is only the end of the history. It begins with a cycle, which may be in the middle of a turn. */
  readonly isPartial?: boolean | undefined
}

/** How much of a session a replay is to have. */
export interface Extent {
  readonly history: boolean
  /** With `history`, the replay need only have this many of the latest cycles. */
  readonly lastCycles?: number | undefined
}

/** One thing that a subscription reports. */
export type Item =
  | SessionEvent
  | CatalogChanged
  | Replayed
  /** The events before this one have filled a gap. `started` is the mark of the latest cycle. */
  | { readonly _tag: "Resynced"; readonly started: number }
  /** The backend has been out of reach for `outageDeadline`. This item is repeated until the outage ends. */
  | { readonly _tag: "Unavailable"; readonly error: BackendError }

/** Receives items in order. It is synchronous, because one fiber calls the listeners of all sessions. */
export type Listener = (items: ReadonlyArray<Item>) => void
