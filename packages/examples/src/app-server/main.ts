/**
 * Serves a session on OpenCode and one on another agent, until Ctrl+C: `node main.ts PROMPT AGENT…`. To go on with the
 * sessions of an earlier run, set SESSIONS to their ids, with a space between them.
 */
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { connect, embed } from "acp-lifetime/client"

const [prompt = "Describe this project.", ...otherAgent] = process.argv.slice(2)
const token = crypto.randomUUID()
await using server = createServer((_, response) => response.end("Your app")).listen(0, "127.0.0.1")
await once(server, "listening")
await using host = await embed({ store: ".sessions", serve: { server, authorize: (user) => user.token === token } })
const create = () => ["opencode", otherAgent].map((agent) => host.create({ agent, directory: ".", allow: "read" }))
const sessions = await Promise.all(process.env.SESSIONS?.split(" ").map(host.open) ?? create())

// The second client could as well be another process, or a page whose origin is in `serve.origins`.
const url = `ws://127.0.0.1:${(server.address() as AddressInfo).port}/sessions`
await using second = await connect(url, { token })
for (const session of sessions) {
  const { turnId } = await session.submit(prompt)
  const shared = await second.open(session.id)
  for await (const { turns, requests } of shared.watch()) {
    for (const { requestId } of requests) await shared.answer(requestId, "reject")
    if (!turns.some((turn) => turn.turnId === turnId && turn.outcome)) continue
    const replies = turns.flatMap(({ items }) => items.flatMap((item) => (item._tag === "Message" ? item.text : [])))
    console.log(`${session.id}: ${replies.join(" / ")}`)
    break
  }
}
const interrupted = once(process, "SIGINT")
console.log(`Serving ${url}`)
await interrupted
