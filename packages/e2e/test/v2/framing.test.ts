/** What the built command does with lines that the SDK's v2 client would never send. */
import { expect, it } from "vitest"
import { builtCommand, Log, spawnLines } from "../../src/index.ts"
import { listen } from "../cliSupport.ts"

it("answers each request under its id and no notification, outlives bad lines, and exits when its input ends", async () => {
  await using server = await listen(() => {})
  const answers = new Log<unknown>()
  const args = [builtCommand, "opencode", "--ephemeral", "--server", server.url]
  const agent = spawnLines({ command: process.execPath, args, cwd: import.meta.dirname, env: {} }, (line) =>
    answers.push(JSON.parse(line)),
  )
  const message = (fields: object) => JSON.stringify({ jsonrpc: "2.0", ...fields })
  const error = (id: unknown, code: number) => ({ id, error: { code } })
  const initialize = { method: "initialize", params: { protocolVersion: 2, info: { name: "test", version: "1" } } }
  const cancel = message({ method: "session/cancel", params: { sessionId: "unknown", _meta: { a: 1 } } })
  const exchanges: Array<[lines: Array<string>, answer: object]> = [
    [[message({ id: 0, ...initialize })], { id: 0, result: { protocolVersion: 2 } }],
    [["{ no JSON"], error(null, -32700)],
    [[`{"no":"message"}`], error(null, -32600)],
    [["[]"], error(null, -32600)],
    [[`[${message({ id: 1, method: "_inBatch" })}]`], error(null, -32600)],
    [[cancel, message({ method: "_unknown" }), message({ id: "é\n", method: "_unknown" })], error("é\n", -32601)],
    [[message({ id: 2, method: "session/close", params: { sessionId: "unknown" } })], { id: 2, result: {} }],
  ]
  for (const [index, [lines]] of exchanges.entries()) {
    for (const line of lines) agent.writeLine(line)
    await answers.waitFor(() => true, index)
  }
  agent.closeStdin()
  expect(await agent.reap()).toEqual({ code: 0, signal: null })
  expect(answers.entries).toMatchObject(exchanges.map(([, answer]) => answer))
})
