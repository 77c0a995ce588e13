/** A session's updates as a Stream, on top of an attachment's `onUpdate`. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { BackendError } from "../../Backend.ts"
import type { Refused, Update } from "../../Turn.ts"
import type { Attachment, AttachOptions } from "../sessionApi.ts"
import type { Wanted } from "./lastTurns.ts"
import { followOutput } from "./liveOutput.ts"

type Failure = BackendError | Refused

/**
 * Attaches for as long as the stream runs. The queue holds one update and `onUpdate` waits for room in it, so a slow
 * reader's updates stay in the attachment's mailbox, whose memory is bounded.
 */
export const updateStream = (
  attach: (options: AttachOptions) => Effect.Effect<Attachment, Failure, Scope.Scope>,
  sessionId: string,
  { history, lastTurns, liveOutput }: Wanted & { readonly liveOutput: boolean },
): Stream.Stream<Update, Failure> =>
  Stream.callback<Update, Failure>(
    Effect.fnUntraced(
      function* (queue) {
        const redos = yield* Queue.sliding<void>(1)
        const attached = yield* Deferred.make<Attachment>()
        const send = (update: Update): Effect.Effect<void> => Effect.asVoid(Queue.offer(queue, update))
        const follow = liveOutput ? yield* followOutput(Deferred.await(attached), send) : undefined
        const onUpdate = (update: Update): Effect.Effect<void> => {
          if (history && update._tag === "Restored") Queue.offerUnsafe(redos, undefined)
          return follow ? Effect.andThen(send(update), follow(update)) : send(update)
        }
        const session = yield* attach({ history, lastTurns, onUpdate })
        yield* Deferred.succeed(attached, session)
        // A redo may bring back turns that were undone before the stream began, and only a replay has their events.
        return yield* Effect.forever(Effect.andThen(Queue.take(redos), session.replay))
      },
      (effect, queue) => Effect.catchCause(effect, (cause) => Queue.failCause(queue, cause)),
    ),
    { bufferSize: 1 },
  ).pipe(Stream.takeUntil((update) => update._tag === "SessionDeleted" && update.sessionId === sessionId))
