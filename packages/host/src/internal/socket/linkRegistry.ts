/**
 * Holds a host's links by their ids. A link whose socket is cut is kept for a while, so that its client can resume it.
 */
import type { Presence } from "@acp-lifetime/core"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"
import type { WebSocket } from "ws"
import { LinkSocket } from "./clientSocket.ts"
import { normalClosure } from "@acp-lifetime/bridge/webSocket/link"

export interface LinkRegistry {
  readonly has: (id: string) => boolean
  /** `presence` is true for as long as the link has a socket. */
  readonly start: (id: string, socket: WebSocket, presence: Presence.Settable) => LinkSocket
  readonly resume: (id: string, socket: WebSocket) => void
}

/**
 * A killed bridge cannot be told from a cut link. So when more than `capacity` links are cut, the oldest of them is
 * ended.
 */
export const makeLinkRegistry = Effect.fnUntraced(function* (
  lifetime: Duration.Input,
  capacity: number,
): Effect.fn.Return<LinkRegistry, never, Scope.Scope> {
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
    links.get(id)?.presence.set(false)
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
    client.presence.set(true)
    client.link.use(socket)
    const isCurrent = (): boolean => links.get(id) === client && client.link.socket === socket
    // `ws` emits an error only for a protocol violation, such as an oversized frame. A resumed link would send that
    // frame again.
    socket.on("error", () => isCurrent() && end(id))
    socket.on("close", (code) => isCurrent() && (code === normalClosure ? end(id) : keep(id)))
  }

  return {
    has: (id) => links.has(id),
    resume,
    start: (id, socket, presence) => {
      end(id)
      const client = new LinkSocket(presence)
      links.set(id, client)
      client.once("close", () => links.get(id) === client && forget(id))
      resume(id, socket)
      return client
    },
  }
})
