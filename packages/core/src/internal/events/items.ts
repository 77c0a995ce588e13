/** What `SessionEvents` hands to a subscriber. */
import type { BackendError } from "../../Backend.ts"
import type { CatalogChanged, SessionEvent } from "../../SessionEvent.ts"

/** The session so far: all of it with `history`, and otherwise what is still under way. A `TextStarted` in it is the place of a text whose deltas the subscription is passing on. */
export interface Replayed {
  readonly _tag: "Replayed"
  readonly history: boolean
  readonly events: ReadonlyArray<SessionEvent>
}

/** What a subscription yields. */
export type Item =
  | SessionEvent
  | CatalogChanged
  | Replayed
  /** The events before this one have filled a gap. `started` is the mark of the latest cycle. */
  | { readonly _tag: "Resynced"; readonly started: number }
  /** The backend has been out of reach for `outageDeadline`. It is repeated for as long as that lasts. */
  | { readonly _tag: "Unavailable"; readonly error: BackendError }
