/**
 * Whether a person follows what an attachment is sent. An attached client is not always a present person: it may be a
 * page that was left open, or a link whose socket is gone. An attachment uses the presence in the context of its `attach`.
 *
 * @example
 * ```ts
 * import { Presence, Sessions } from "acp-lifetime"
 * import { Effect } from "effect"
 *
 * const attachUnseen = (sessionId: string) =>
 *   Sessions.Sessions.use(({ attach }) => attach(sessionId)).pipe(Effect.provideService(Presence.Current, Presence.absent))
 * ```
 */
import * as Context from "effect/Context"

/** Says whether a person is there. Any number of attachments may share one. */
export interface Presence {
  readonly isPresent: () => boolean
  /** Calls `listener` after each change, until the function that this returns is called. */
  readonly onChange: (listener: () => void) => () => void
}

/** A presence that its owner changes, as when a socket is cut and comes back. */
export interface Settable extends Presence {
  readonly set: (isPresent: boolean) => void
}

/** Makes a presence that starts with this value. */
export function make(initially: boolean): Settable {
  const listeners = new Set<() => void>()
  let current = initially
  return {
    isPresent: () => current,
    onChange: (listener) => {
      listeners.add(listener)
      return () => listeners.delete(listener)
    },
    set: (isPresent) => {
      if (isPresent === current) return
      current = isPresent
      for (const listener of listeners) listener()
    },
  }
}

/** The presence of a consumer that no person follows. */
export const absent: Presence = make(false)

/** The presence of the attachments that are made in this context. By default a person follows them. */
export const Current: Context.Reference<Presence> = Context.Reference<Presence>("acp-lifetime/Presence", {
  defaultValue: () => make(true),
})
