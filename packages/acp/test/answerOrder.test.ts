/** The order of responses and updates, on a transport that takes its time over each message. */
import { AcpAgent } from "@acp-lifetime/acp"
import { ScriptedBackend, TestClient } from "@acp-lifetime/testing"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { expect } from "@effect/vitest"
import { Effect, Latch } from "effect"
import { settle } from "../../unattended/test/support.ts"
import { scenario, timeline } from "./host.ts"

scenario(
  "a prompt's answer precedes the next turn's text, however long the line before that answer takes",
  function* () {
    const backend = yield* ScriptedBackend.ScriptedBackend
    const line = "The model ended its turn without a reply."
    const [reached, released] = [Latch.makeUnsafe(), Promise.withResolvers<void>()]
    const holdingTheLine = ({ readable, writable }: Acp.Stream): Acp.Stream => {
      const writer = writable.getWriter()
      const write = async (message: Acp.AnyMessage) => {
        if (JSON.stringify(message).includes(line)) {
          reached.openUnsafe()
          await released.promise
        }
        await writer.write(message)
      }
      return { readable, writable: new WritableStream({ write }) }
    }
    const client = yield* TestClient.connect((stream) => AcpAgent.serve(holdingTheLine(stream)), {
      clientInfo: { name: "zed", version: "1" },
    })
    const id = yield* client.newSession()
    const held = ScriptedBackend.gate()
    yield* backend.reply([held.wait], "Second")
    const calls = [yield* client.submit(id, "One"), yield* client.submit(id, "Two")]
    yield* Effect.all([held.reached, client.settle, held.open, reached.await, settle])
    released.resolve()
    yield* Effect.all(calls.map(({ response }) => response))
    const said = timeline(client).filter((each) => each !== "usage_update" && !each.startsWith("_"))
    expect(said.map((each) => each.trim())).toEqual([line, "end_turn", "Second", "end_turn"])
  },
)
