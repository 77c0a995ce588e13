/** Which cycle each session is running, so that a command's drain waits for the cycles that it may have started. */
import type { CommandInvocation } from "@opencode/plugin/effect/command"
import type { Context } from "@opencode/plugin/effect/plugin"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"

/** The running cycles of the server's sessions. */
export interface Cycles {
  /**
   * Makes the drain of a command that starts now. It waits until the session is idle, but not for a cycle that was
   * already running: that one is not the command's, and one of its tools may be waiting for the command.
   */
  readonly drainFrom: (session: Pick<CommandInvocation, "sessionID">) => () => Effect.Effect<void>
}

const types = [
  "session.execution.started",
  "session.execution.succeeded",
  "session.execution.failed",
  "session.execution.interrupted",
] as const

/** Follows the cycles until the scope closes. */
export const watchCycles = Effect.fnUntraced(function* (
  opencode: Context,
): Effect.fn.Return<Cycles, never, Scope.Scope> {
  /** The id of the event that started each session's running cycle. */
  const running = new Map<string, string>()
  yield* opencode.event.subscribe({ types }).pipe(
    Stream.runForEach(({ id, type, data }) =>
      Effect.sync(() =>
        type === "session.execution.started" ? running.set(data.sessionID, id) : running.delete(data.sessionID),
      ),
    ),
    // OpenCode ends the subscription of a reader that falls behind, so the end of a cycle may have been missed.
    Effect.tapError(() => Effect.sync(() => running.clear())),
    Effect.retry(Schedule.spaced("100 millis")),
    Effect.forkScoped({ startImmediately: true }),
  )
  return {
    drainFrom: ({ sessionID }) => {
      const earlier = running.get(sessionID)
      return () =>
        earlier !== undefined && earlier === running.get(sessionID)
          ? Effect.void
          : Effect.ignore(opencode.session.wait({ sessionID }))
    },
  }
})
