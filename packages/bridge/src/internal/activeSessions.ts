/** The sessions that a v2 editor believes to be at work. It must be told when the bridge can no longer see them. */
import { type Message, sessionUpdate } from "./messages.ts"

interface Update {
  readonly sessionUpdate?: string
  readonly sessionId?: string
  readonly state?: unknown
  readonly background?: ReadonlyArray<unknown>
}

export class ActiveSessions {
  /** The latest list of background work of each session, a subagent's too, that is not at rest. */
  readonly #background = new Map<string, ReadonlyArray<unknown>>()
  readonly #parents = new Map<string, string>()

  /** Takes note of a notification from the host. */
  note({ method, params }: Message): void {
    const update = params?.update as Update | undefined
    if (method !== "session/update" || params?.sessionId === undefined || !update) return
    const { sessionId } = params
    if (update.sessionUpdate === "subagent_update" && update.sessionId !== undefined) {
      if (this.#background.has(update.sessionId)) this.#parents.set(update.sessionId, sessionId)
      else this.#parents.delete(update.sessionId)
    } else if (update.sessionUpdate === "state_update") {
      const { state, background = [] } = update
      if (state === "idle" && background.length === 0) this.#background.delete(sessionId)
      else this.#background.set(sessionId, background)
    }
  }

  /** The updates that put each active session, of those that are `open` and their subagents, in the state `unknown`. */
  loseAll(open: { readonly has: (sessionId: string) => boolean }): ReadonlyArray<string> {
    const isOpen = (sessionId: string | undefined): boolean =>
      sessionId !== undefined && (open.has(sessionId) || isOpen(this.#parents.get(sessionId)))
    const lines = [...this.#background]
      .filter(([sessionId]) => isOpen(sessionId))
      .map(([sessionId, background]) =>
        sessionUpdate(sessionId, { sessionUpdate: "state_update", state: "unknown", background }),
      )
    this.#background.clear()
    this.#parents.clear()
    return lines
  }
}
