/**
 * Sends all the outgoing messages of one connection. The SDK writes messages in the order in which it is given them,
 * and the outbox sees each of those writes. The outbox therefore knows when the response to a request has been written.
 */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import type * as Scope from "effect/Scope"
import { Outlet } from "../transport/outlet.ts"

/** Sends one connection's messages, in order. */
export interface Outbox {
  /** The stream that the SDK must write to. */
  readonly writable: Acp.Stream["writable"]
  /** Sends a notification, and waits until the transport has accepted it. A closed connection is no error. */
  readonly notify: (method: string, params: unknown) => Effect.Effect<void>
  /** Puts a notification behind the messages that were sent before, and returns at once. */
  readonly notifyWithoutWaiting: (method: string, params: unknown) => void
  /**
   * Call this while a request is being handled. The Effect that it returns waits until the response has been written,
   * or until the connection has ended. A message that is sent after that wait cannot overtake the response.
   */
  readonly watchResponse: (requestId: Acp.RequestId) => Effect.Effect<void>
}

/** Makes the outbox for a transport's stream. Closing the scope ends every wait for a response. */
export const make = Effect.fnUntraced(function* (
  transport: Acp.Stream["writable"],
  connection: () => { readonly client: { notify(method: string, params: unknown): Promise<void> } },
): Effect.fn.Return<Outbox, never, Scope.Scope> {
  const watched = new Map<Acp.RequestId, Deferred.Deferred<void>>()
  yield* Effect.addFinalizer(() => Effect.forEach(watched.values(), (each) => Deferred.succeed(each, undefined)))

  const write = (message: Acp.AnyMessage): Promise<void> => {
    // The lock is released at once, because a repeated `initialize` may pass the transport to another outbox.
    const writer = transport.getWriter()
    const accepted = writer.write(message)
    writer.releaseLock()
    if (!("method" in message)) {
      const written = watched.get(message.id)
      watched.delete(message.id)
      if (written) Deferred.doneUnsafe(written, Effect.void)
    }
    return accepted
  }

  return {
    writable: new Outlet(write),
    notify: (method, params) =>
      Effect.callback((resume) => {
        const done = (): void => resume(Effect.void)
        connection().client.notify(method, params).then(done, done)
      }),
    notifyWithoutWaiting: (method, params) => void connection().client.notify(method, params).catch(constVoid),
    watchResponse: (requestId) => {
      const written = watched.get(requestId) ?? Deferred.makeUnsafe<void>()
      watched.set(requestId, written)
      return Deferred.await(written)
    },
  }
})
