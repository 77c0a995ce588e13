/** The least that any agent on the SDK does for an event: `JSON.parse`, and a notification. Its argument is the URL. */
import { once } from "node:events"
import { get, type IncomingMessage } from "node:http"
import { Readable, Writable } from "node:stream"
import * as Acp from "@agentclientprotocol/sdk/unstable"

interface Event {
  readonly type: string
  readonly data: { readonly sessionID: string; readonly assistantMessageID: string; readonly delta: string }
}

const connection = Acp.agent().connect(Acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)))
void connection.closed.then(() => process.exit())
const [response] = (await once(get(`${process.argv[2]}/api/event`), "response")) as [IncomingMessage]

let rest = ""
for await (const text of response.setEncoding("utf8")) {
  const frames = (rest + text).split("\n\n")
  rest = frames.pop() ?? ""
  for (const frame of frames) {
    if (!frame.startsWith("data: ")) continue
    const { type, data } = JSON.parse(frame.slice(6)) as Event
    if (type !== "session.text.delta") continue
    await connection.client.notify("session/update", {
      sessionId: data.sessionID,
      update: {
        sessionUpdate: "agent_message_chunk",
        messageId: data.assistantMessageID,
        content: { type: "text", text: data.delta },
      },
    })
  }
}
