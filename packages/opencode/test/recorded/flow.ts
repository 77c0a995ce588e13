/** What the editor does, in the recording and in its replay. */
import { TestClient } from "@acp-lifetime/testing"
import { Effect } from "effect"

/** `endShell` lets the first turn's shell command finish. */
export const flow = Effect.fnUntraced(function* (cwd: string, endShell: Effect.Effect<unknown>) {
  const client = yield* TestClient.make({ capabilities: { session: { cursors: {} } } })
  const sessionId = yield* client.newSession({ cwd })

  const first = yield* client.submit(sessionId, "apple")
  yield* client.waitForUpdate(sessionId, "tool_call_update")
  const steered = yield* client.request("_session/steering", { sessionId, prompt: [{ type: "text", text: "banana" }] })
  yield* endShell
  const answers = [yield* first.response, yield* client.prompt(sessionId, "cherry")]

  const { cursorId } = yield* client.waitForUpdate(sessionId, "cursor_update")
  const target = { sessionId, cursorId, cwd, mcpServers: [] }
  const { sessionId: forkId } = yield* client.request<{ sessionId: string }>("session/fork", target)
  const rewound = yield* client.request("_session/rewind", { sessionId, cursorId })
  answers.push(yield* client.prompt(forkId, "damson"), yield* client.prompt(sessionId, "elder"))

  const load = Effect.fnUntraced(function* (id: string) {
    const live = client.updates(id)
    yield* client.loadSession(id, { cwd })
    return { live, loaded: client.updates(id).slice(live.length) }
  })
  return { steered, rewound, answers, source: yield* load(sessionId), fork: yield* load(forkId) }
}, Effect.scoped)
