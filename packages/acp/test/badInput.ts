/** Bad input, and the answer that it is owed by any agent of ours. */
import { expect } from "vitest"
import type { Wire } from "./wire.ts"

const line = (message: object, end = "\n") => JSON.stringify({ jsonrpc: "2.0", ...message }) + end
const close = { method: "session/close", params: { sessionId: "nobody" } }
const prompt = [{ type: "text", text: "Hi" }]

export async function expectMalformedLines(wire: Wire): Promise<void> {
  const lines: ReadonlyArray<readonly [string, number]> = [
    ["{", -32700],
    ["hello\r", -32700],
    ['{"jsonrpc":"2.0","id":1,"method":"session/new","params":{"cwd":"/a\tb"}}', -32700],
    ["[]", -32600],
    [`[${line({ id: 1, ...close }, "")}]`, -32600],
    ["null", -32600],
    ["42", -32600],
    ["{}", -32600],
    [line({ id: {}, ...close }, ""), -32600],
    [line({ id: 1, method: 7 }, ""), -32600],
    [JSON.stringify({ id: 1, ...close }), -32600],
  ]
  for (const [text, code] of lines) {
    expect([text, await wire.exchange(`${text}\n`)]).toMatchObject([text, { id: null, error: { code } }])
  }

  const ignored = [
    "\n \r\n",
    line({ method: "nothing/here" }),
    line({ method: "session/cancel", params: { sessionId: "nobody" } }),
    line({ method: "$/cancel_request", params: { requestId: "never sent" } }),
  ].join("")
  for (const id of [0, -1, 1.5, "", 'é \n"', "__proto__", null]) {
    expect(await wire.exchange(ignored + line({ id, ...close }, "\r\n"))).toMatchObject({ id, result: {} })
  }
  expect(await wire.exchange(`\uFEFF${line({ id: "bom", ...close })}`)).toMatchObject({ id: "bom", result: {} })
}

export async function expectWrongParameters(wire: Wire, sessionId: string): Promise<void> {
  const workspace = { cwd: wire.cwd, mcpServers: [] }
  const requests: ReadonlyArray<readonly [string, unknown, number?]> = [
    ["nothing/here", {}, -32601],
    ["_nothing/here", {}, -32601],
    ["initialize", { protocolVersion: "one" }],
    ["authenticate", { methodId: "nobody" }],
    ["session/new", undefined],
    ["session/new", { ...workspace, cwd: "project" }],
    ["session/new", { ...workspace, cwd: "" }],
    ["session/new", { ...workspace, cwd: `${wire.cwd}\0` }],
    ["session/new", { ...workspace, additionalDirectories: ["/*"] }],
    ["session/new", { ...workspace, mcpServers: [{ type: "sse", name: "a", url: "", headers: [] }] }],
    ["session/list", { cwd: "project" }],
    ["session/list", { cursor: "no such page" }],
    ["session/prompt", [sessionId, prompt]],
    ["session/prompt", { sessionId, prompt: "Hi" }],
    ["session/prompt", { sessionId, prompt: [{ type: "text" }] }],
    ["session/prompt", { sessionId, prompt: [...prompt, { type: "audio", mimeType: "audio/wav", data: "AA==" }] }],
    ["session/prompt", { sessionId, prompt: [...prompt, { type: "image", mimeType: "image/png", data: "" }] }],
    ["session/prompt", { sessionId: 7, prompt }],
    ["session/set_mode", { sessionId, modeId: "nobody" }],
    ["session/set_config_option", { sessionId, configId: "nobody", value: "x" }],
    ["session/fork", { sessionId, ...workspace, cursorId: "../.." }],
    ["_session/steering", null],
    ["_session/rewind", { sessionId, cursorId: "" }],
  ]
  for (const [method, params, code = -32602] of requests) {
    expect([method, params, (await wire.request(method, params)).error?.code]).toEqual([method, params, code])
  }
}

/** Some of the ids would name `sessionId`, were they put into a URL as they are. */
export async function expectUnknownSessions(wire: Wire, sessionId: string): Promise<void> {
  const lookalikes = [`${sessionId}?`, `${sessionId}#`, `${sessionId}/`, `ses_x/../${sessionId}`, ` ${sessionId}`]
  const odd = ["", ".", "..", "ses_unknown", "__proto__", "%", "é😀", "\ud83d", "a\r\nb", "s".repeat(100_000)]
  const params = { cwd: wire.cwd, mcpServers: [], prompt, cursorId: "a", modeId: "a" }
  const methods = ["prompt", "load", "resume", "fork", "set_mode"].map((name) => `session/${name}`)
  for (const id of [...lookalikes, ...odd]) {
    const shown = id.slice(0, 100)
    for (const method of [...methods, "_session/steering", "_session/rewind"]) {
      const { error } = await wire.request(method, { ...params, sessionId: id })
      expect([method, shown, error]).toMatchObject([method, shown, { code: -32002 }])
    }
    for (const method of ["session/close", "session/delete"]) {
      const response = await wire.request(method, { sessionId: id })
      expect([method, shown, response.error ?? response.result]).toEqual([method, shown, {}])
    }
  }
}

/** Prompts past `promptSize`, and past the longest line that is read, with the id before or after the parameters. */
export async function expectOversizedPrompts(wire: Wire, sessionId: string): Promise<void> {
  const megabyte = "x".repeat(1024 * 1024)
  const [start, end] = JSON.stringify({ sessionId, prompt: [{ type: "text", text: "|" }] }).split("|")
  const cases = [
    [25, `"id":"big","params":${start}`, `${end}`],
    [25, `"id":"big","params":${start}`, `${end}`],
    [33, `"params": ${start}`, `${end}, "id": "big"`],
    [300, `"id":"big","params":${start}`, `${end}`],
  ] as const
  for (const [megabytes, before, after] of cases) {
    wire.input.write(`{"jsonrpc":"2.0","method":"session/prompt",${before}`)
    for (let count = 0; count < megabytes; count++) await new Promise((done) => wire.input.write(megabyte, done))
    expect(await wire.exchange(`${after}}\r\n`)).toMatchObject({
      id: "big",
      error: { code: -32602, message: expect.stringContaining("Send less at once"), data: { reason: "too-large" } },
    })
  }
}
