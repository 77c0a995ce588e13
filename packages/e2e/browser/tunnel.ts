/** A tunnel on loopback between the browser and the host, which a test can cut. */
import { once } from "node:events"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"

export async function startTunnel() {
  const pairs = new Map<Socket, Socket>()
  let hostPort = 0
  let isDown = false
  const server = createServer((browser) => {
    if (isDown) return void browser.destroy()
    const host = connect(hostPort, "127.0.0.1")
    const end = () => (browser.destroy(), host.destroy(), pairs.delete(browser))
    pairs.set(browser, host)
    for (const socket of [browser, host]) socket.on("error", end).on("close", end)
    browser.pipe(host).pipe(browser)
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  const cut = () => {
    isDown = true
    for (const browser of pairs.keys()) browser.destroy()
  }
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    leadTo: (port: number) => void (hostPort = port),
    /** Drops every connection, and refuses new ones until `mend`. */
    cut,
    mend: () => void (isDown = false),
    /** On the present connections the host still hears the browser, and the browser hears nothing. */
    loseAnswers: () => pairs.forEach((host, browser) => host.unpipe(browser)),
    close: () => (cut(), server.close()),
  }
}
