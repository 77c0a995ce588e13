/** What a host keeps for one client across cut sockets: its calls, attachments, turns and checks. */
import { Backend, Presence, type Sessions, type Turns } from "@acp-lifetime/core"
import { messageOf } from "@acp-lifetime/shared/messageOf"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as RcMap from "effect/RcMap"
import * as Scope from "effect/Scope"
import type { CallError, CallId } from "../../SessionRpc.ts"
import type { Access } from "./access.ts"
import type { RemoteCheck } from "./remoteCheck.ts"

export interface Link {
  readonly scope: Scope.Scope
  /** Runs a call apart from the socket that brought it. A repeated call waits for the first one's answer. */
  readonly once: <A>(call: CallId, work: Effect.Effect<A, CallError, Scope.Scope>) => Effect.Effect<A, CallError>
  /** The link's attachment to a session. It lasts until `detach`, and at least as long as the caller's scope. */
  readonly attach: (sessionId: string) => Effect.Effect<Sessions.Attachment, CallError, Scope.Scope>
  /** Until the scope closes, a person follows the link's attachments. A socket holds this, so a link without one has nobody. */
  readonly follow: Effect.Effect<void, never, Scope.Scope>
  readonly detach: (sessionId: string) => Effect.Effect<void>
  /** The sessions that had stored work when the link was opened, which may have made that work go on. */
  readonly foundStored: Effect.Effect<Set<string>>
  /** The submitted turns whose results the client has yet to get, by session and turn. One id may be submitted twice. */
  readonly turns: Map<string, Array<Turns.Handle>>
  /** The checks that the client runs for its jobs, by session. */
  readonly checks: Map<string, RemoteCheck>
}

export const linkLost = (): Backend.BackendError =>
  new Backend.BackendError({
    reason: "uncertain",
    message:
      "The host has restarted or has forgotten this client, so the call may or may not have taken effect. " +
      "A message can be sent again under the same messageId.",
  })

/** A defect or an interruption fails only its own call, and the client is told of it as of any other failure. */
const asCallError = (cause: Cause.Cause<CallError>): Effect.Effect<never, CallError> => {
  if (Cause.hasFails(cause)) return Effect.failCause(cause)
  if (Cause.hasInterruptsOnly(cause)) return Effect.fail(linkLost())
  const error = new Backend.BackendError({ reason: "failed", message: messageOf(Cause.squash(cause)) })
  return Effect.andThen(Effect.logError("A client's call died.", cause), Effect.fail(error))
}

export const makeLink = Effect.fnUntraced(function* (access: Access): Effect.fn.Return<Link, never, Scope.Scope> {
  const scope = yield* Effect.scope
  const presence = Presence.make(false)
  const attachments = yield* RcMap.make({
    lookup: (sessionId: string) =>
      Effect.provideService(access.attach(sessionId, detach(sessionId)), Presence.Current, presence),
  })
  const holds = new Map<string, Scope.Closeable>()
  const calls = new Map<number, Fiber.Fiber<unknown, CallError>>()

  const once = Effect.fnUntraced(function* <A>(call: CallId, work: Effect.Effect<A, CallError, Scope.Scope>) {
    for (const id of call.received) calls.delete(id)
    const fiber = calls.get(call.id) ?? (yield* Effect.forkIn(Effect.scoped(work), scope, { startImmediately: true }))
    calls.set(call.id, fiber)
    return (yield* Effect.catchCause(Fiber.join(fiber), asCallError)) as A
  })

  const attach = Effect.fnUntraced(function* (sessionId: string) {
    const attachment = yield* RcMap.get(attachments, sessionId)
    if (!holds.has(sessionId)) {
      const hold = Scope.forkUnsafe(scope)
      holds.set(sessionId, hold)
      yield* Scope.provide(RcMap.get(attachments, sessionId), hold)
    }
    return attachment
  })

  const detach: Link["detach"] = Effect.fnUntraced(function* (sessionId: string) {
    const hold = holds.get(sessionId)
    holds.delete(sessionId)
    if (hold) yield* Scope.close(hold, Exit.void)
  })

  // A new socket may come before the old one is known to be gone.
  let followers = 0
  const count = (change: number): Effect.Effect<void> => Effect.sync(() => presence.set((followers += change) > 0))
  const follow = Effect.acquireRelease(count(1), () => count(-1))

  const foundStored = Fiber.join(yield* Effect.forkScoped(Effect.map(access.resume, (ids) => new Set(ids))))

  return { scope, once, attach, follow, detach, foundStored, turns: new Map(), checks: new Map() }
})
