/** Detects a peer that has disappeared without closing its socket, as a sleeping laptop does. */
import type { Socket } from "node:net"
import type { WebSocket } from "ws"

/**
 * Returns a function to call at an interval. Each call pings the peer, or drops it if no byte has come since the ping
 * before. Any byte counts, because on a slow line the answer may wait behind a large message.
 */
export const makeHeartbeat = (webSocket: WebSocket, socket: Pick<Socket, "bytesRead">): (() => void) => {
  let bytesAtPing: number | undefined
  return () => {
    if (socket.bytesRead === bytesAtPing) return webSocket.terminate()
    bytesAtPing = socket.bytesRead
    webSocket.ping()
  }
}
