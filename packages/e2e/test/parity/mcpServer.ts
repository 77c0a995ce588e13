/** A small MCP server with one tool, `echo`. Run this file for stdio, or call `serveMcp` for HTTP on loopback. */
import { once } from "node:events"
import { createServer, type IncomingMessage, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { createInterface } from "node:readline"
import { json } from "node:stream/consumers"

interface Message {
  readonly id?: string | number
  readonly method: string
  readonly params?: { readonly protocolVersion?: string; readonly arguments?: { readonly text?: string } }
}

const echo = {
  name: "echo",
  description: "Repeats a text",
  inputSchema: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
}

/** `setting` is what the editor configured, which the tool repeats so that a test sees it arrive. */
function answer({ id, method, params }: Message, setting: string): string {
  const results: Record<string, unknown> = {
    initialize: {
      protocolVersion: params?.protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: "echo", version: "1.0.0" },
    },
    "tools/list": { tools: [echo] },
    "tools/call": { content: [{ type: "text", text: `${params?.arguments?.text} (${setting})` }] },
  }
  const result = results[method]
  const outcome = result ? { result } : { error: { code: -32601, message: "Method not found" } }
  return JSON.stringify({ jsonrpc: "2.0", id, ...outcome })
}

async function serve(request: IncomingMessage, response: ServerResponse, methods: Array<string>): Promise<void> {
  if (request.method !== "POST") return void response.writeHead(405).end()
  const message = (await json(request)) as Message
  methods.push(message.method)
  if (message.id === undefined) return void response.writeHead(202).end()
  const body = answer(message, String(request.headers["x-setting"]))
  response.writeHead(200, { "content-type": "application/json" }).end(body)
}

export interface McpServer extends Disposable {
  readonly url: string
  /** Those that were called, in order. */
  readonly methods: ReadonlyArray<string>
}

export async function serveMcp(): Promise<McpServer> {
  const methods: Array<string> = []
  const server = createServer((request, response) => void serve(request, response, methods))
  await once(server.listen(0, "127.0.0.1"), "listening")
  return {
    methods,
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`,
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  }
}

if (import.meta.main) {
  for await (const line of createInterface({ input: process.stdin })) {
    const message = JSON.parse(line) as Message
    if (message.id !== undefined) console.log(answer(message, `${process.argv[2]}, ${process.env.SETTING}`))
  }
}
