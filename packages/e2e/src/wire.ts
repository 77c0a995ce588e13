/** A TCP relay on loopback, which a test can cut like a network cable. */
import { once } from "node:events"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"
import { Log } from "./log.ts"

export interface Wire extends AsyncDisposable {
  /** The target's URL, with the relay's port. */
  readonly url: string
  /** One entry for each connection that was made to the relay. */
  readonly connections: Log<"relayed" | "refused">
  /** Drops every connection. New ones are relayed. */
  cut(): void
  /** Drops every connection, and refuses new ones until `plugIn`. */
  unplug(): void
  /** Relays again, to another URL if one is given. */
  plugIn(url?: string): void
  /** The open connections lose all that is sent from now on, without a word to either end. */
  silence(): void
  /** Each connection is dropped after as many bytes as this returns for it, which may be in the middle of a frame. */
  cutAfter(bytes: () => number): void
}

export async function startWire(targetUrl: string): Promise<Wire> {
  const connections = new Log<"relayed" | "refused">()
  const open = new Set<Socket>()
  const silent = new WeakSet<Socket>()
  let target = new URL(targetUrl)
  let isPluggedIn = true
  let allowance = (): number => Infinity

  const server = createServer({ noDelay: true }, (client) => {
    connections.push(isPluggedIn ? "relayed" : "refused")
    if (!isPluggedIn) return void client.destroy()
    const upstream = connect({ port: Number(target.port), host: target.hostname, noDelay: true })
    let left = allowance()
    const relay = (from: Socket, to: Socket): void => {
      open.add(from)
      from.on("error", () => {})
      from.on("close", () => open.delete(from) && !silent.has(from) && to.destroySoon())
      from.on("data", (chunk: Buffer) => {
        if (silent.has(from)) return
        to.write(chunk.subarray(0, Math.max(left, 0)))
        left -= chunk.length
        if (left <= 0) from.destroy()
      })
    }
    relay(client, upstream)
    relay(upstream, client)
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  const cut = (): void => open.forEach((socket) => socket.destroy())

  return {
    url: Object.assign(new URL(targetUrl), { port: String((server.address() as AddressInfo).port) }).href,
    connections,
    cut,
    unplug() {
      isPluggedIn = false
      cut()
    },
    plugIn(url) {
      isPluggedIn = true
      if (url !== undefined) target = new URL(url)
    },
    silence: () => open.forEach((socket) => silent.add(socket)),
    cutAfter: (bytes) => void (allowance = bytes),
    async [Symbol.asyncDispose]() {
      cut()
      await server[Symbol.asyncDispose]()
    },
  }
}
