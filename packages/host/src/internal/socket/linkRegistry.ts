/** A host's links. One whose socket is cut is kept for a while, so that its client can take it up again. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"
import type { WebSocket } from "ws"
import { LinkSocket } from "./clientSocket.ts"
import { normalClosure } from "./link.ts"

export interface Links {
  readonly has: (id: string) => boolean
  readonly start: (id: string, socket: WebSocket) => LinkSocket
  readonly resume: (id: string, socket: WebSocket) => void
}

/** A killed bridge looks just like a cut one, so past `capacity` the link that has been cut the longest is ended. */
export const makeLinks = Effect.fnUntraced(function* (
  lifetime: Duration.Input,
  capacity: number,
): Effect.fn.Return<Links, never, Scope.Scope> {
  const links = new Map<string, LinkSocket>()
  /** The links without a socket, in the order in which they lost it. */
  const cut = new Set<string>()
  const setTimer = yield* FiberMap.makeRuntime<never, string>()

  const forget = (id: string): void => {
    links.delete(id)
    cut.delete(id)
    setTimer(id, Effect.void)
  }

  const end = (id: string): void => {
    links.get(id)?.end()
    forget(id)
  }

  const keep = (id: string): void => {
    cut.add(id)
    setTimer(
      id,
      Effect.delay(
        Effect.sync(() => end(id)),
        lifetime,
      ),
    )
    const [oldest] = cut
    if (oldest !== undefined && cut.size > capacity) end(oldest)
  }

  const resume = (id: string, socket: WebSocket): void => {
    const client = links.get(id)
    if (!client) return socket.terminate()
    cut.delete(id)
    setTimer(id, Effect.void)
    client.link.use(socket)
    const isCurrent = (): boolean => links.get(id) === client && client.link.socket === socket
    // `ws` reports only a broken rule as an error, such as a frame that is too large. It would be sent again for ever.
    socket.on("error", () => isCurrent() && end(id))
    socket.on("close", (code) => isCurrent() && (code === normalClosure ? end(id) : keep(id)))
  }

  return {
    has: (id) => links.has(id),
    resume,
    start: (id, socket) => {
      end(id)
      const client = new LinkSocket()
      links.set(id, client)
      client.once("close", () => links.get(id) === client && forget(id))
      resume(id, socket)
      return client
    },
  }
})
