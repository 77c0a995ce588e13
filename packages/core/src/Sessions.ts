/**
 * A session with a life of its own. One runtime owns its turns, queue and open requests, and any number of consumers
 * attach to it. Each gets every update in order, and each may prompt, steer, stop, edit the queue and answer.
 *
 * @example
 * ```ts
 * import { Sessions } from "acp-lifetime"
 * import { Effect } from "effect"
 *
 * const promptAndWatch = Effect.fnUntraced(function* (sessionId: string) {
 *   const sessions = yield* Sessions.Sessions
 *   yield* sessions.attach(sessionId, { onUpdate: (update) => Effect.log(update._tag) })
 *   const writer = yield* sessions.attach(sessionId)
 *   return yield* writer.prompt({ content: "Hello" })
 * }, Effect.scoped)
 * ```
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import type { Backend, BackendError } from "./Backend.ts"
import type { CommandExecutor } from "./CommandExecutor.ts"
import * as Registry from "./internal/runtime/registry.ts"
import { WhenUnattended } from "./internal/runtime/services.ts"
import type {
  Attachment,
  Observation,
  Observed,
  ObserveOptions,
  Observer,
  OpenOptions,
  Session,
  Status,
  Supervisor,
} from "./internal/sessionApi.ts"
import type { InterruptionIntent } from "./InterruptionIntent.ts"
import type { SessionEvents } from "./SessionEvents.ts"
import type { Refused } from "./Turn.ts"
import { Turns } from "./Turns.ts"

export { WhenUnattended }
export type { Attachment, Observation, Observed, ObserveOptions, Observer, Status, Supervisor }

type Open<A> = (sessionId: string, options?: OpenOptions) => Effect.Effect<A, BackendError | Refused, Scope.Scope>

/** The sessions that have a runtime in this process. */
export class Sessions extends Context.Service<
  Sessions,
  {
    /**
     * Attaches a consumer until the scope closes, and returns once `onUpdate` has handled `Replayed`. One that joins a
     * running turn finds the reply so far in that update, and is then sent `TurnStarted` and the queue. When the last
     * attachment goes, `WhenUnattended` decides what becomes of the work.
     */
    readonly attach: Open<Attachment>
    /** The sessions that have a consumer, or that are working without one. */
    readonly list: Effect.Effect<ReadonlyArray<Status>>
    /**
     * Until the scope closes, sets `observer` up for every runtime, present and future, that `options.when` does not
     * leave out. An observer is no client: it keeps no runtime alive, and no request waits for its answer.
     */
    readonly observe: (observer: Observer, options?: ObserveOptions) => Effect.Effect<Observation, never, Scope.Scope>
  }
>()("acp-lifetime/Sessions") {}

/** It shares its runtimes with `Turns.layer`, if the two are built together, as they are in `Lifetime.layer`. */
export const layer: Layer.Layer<Sessions, never, Backend | SessionEvents | CommandExecutor | InterruptionIntent> =
  Layer.effect(
    Sessions,
    Registry.Registry.useSync(({ attach, list, observe }) => ({ attach, list, observe })),
  ).pipe(Layer.provide(Registry.layer))

/**
 * The way for an agent to reach a session. It is `Sessions.attach`, unless the host provides no `Sessions`, or has
 * replaced or decorated `Turns.open`. It is then that `open`, so that the host's code is not passed by.
 */
export const attachOrOpen: Effect.Effect<Open<Session & Partial<Attachment>>, never, Turns> = Effect.gen(function* () {
  const { open } = yield* Turns
  const sessions = yield* Effect.serviceOption(Sessions)
  return Option.isSome(sessions) && Registry.isBuiltInOpen(open) ? sessions.value.attach : open
})
