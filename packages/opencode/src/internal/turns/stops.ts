/**
 * Tells the server's plugins of a stop. That waits for their directory to load, which after an unload can take longer
 * than the caller will wait. So the call is seen through, and whatever must not overtake it is kept behind it.
 */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import type { Api } from "../transport/api.ts"
import { type Call, refuse } from "../transport/http.ts"

/** The stops that this process has sent to the plugins. */
export interface Stops extends Pick<Backend.BackendCommands["Service"], "announce"> {
  /** Waits for the session's stops so far, which would otherwise hit the work that is sent next. */
  readonly awaitAnnounced: (sessionId: string) => Effect.Effect<void>
  /** Keeps an interrupted command's request open until those stops have arrived, or its executor would see a disconnect. */
  readonly keepOpenUntilAnnounced: (sessionId: string, request: Call) => Call
}

const loadDeadline = "30 seconds"

/** A stop that is still on its way when the scope closes is given up. */
export const makeStops = Effect.fnUntraced(function* (api: Api): Effect.fn.Return<Stops, never, Scope.Scope> {
  const scope = yield* Effect.scope
  const latest = new Map<string, Fiber.Fiber<unknown, unknown>>()

  const after = (fiber: Fiber.Fiber<unknown, unknown> | undefined): Effect.Effect<void> =>
    fiber ? Effect.asVoid(Fiber.await(fiber)) : Effect.void

  return {
    awaitAnnounced: (sessionId) => Effect.suspend(() => after(latest.get(sessionId))),

    announce: Effect.fnUntraced(function* ({ id, directory }, { intent, fence, turnId: turn, interrupt }) {
      const fiber = yield* after(latest.get(id)).pipe(
        Effect.andThen(
          api.rpc("interrupt", directory, {
            sessionID: id,
            intent,
            fence,
            fenceSession: true,
            ...(turn !== undefined && { turn }),
            ...(interrupt && { interruptCycle: true }),
          }),
        ),
        Effect.timeoutOrElse({
          duration: loadDeadline,
          orElse: () => refuse("uncertain", `OpenCode did not load ${directory} within ${loadDeadline}.`),
        }),
        Effect.forkIn(scope),
      )
      latest.set(id, fiber)
      fiber.addObserver(() => latest.get(id) === fiber && latest.delete(id))
      const answer = yield* Fiber.join(fiber)
      // Behind the companion's fence the host needs none of its own, which could not tell who sent an input.
      return {
        heard: answer?.heard === true || answer?.fenced === true,
        ...(answer?.interrupted && { interrupted: true }),
      }
    }),

    keepOpenUntilAnnounced: (sessionId, request) =>
      Effect.acquireUseRelease(Effect.forkIn(request, scope), Fiber.join, (fiber) =>
        latest.has(sessionId)
          ? Effect.asVoid(Effect.forkIn(Effect.andThen(after(latest.get(sessionId)), Fiber.interrupt(fiber)), scope))
          : Fiber.interrupt(fiber),
      ),
  }
})
