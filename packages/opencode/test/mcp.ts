/** Helpers for the tests of MCP servers. */
import { join } from "node:path"
import { messageText, type ModelRequest } from "@acp-lifetime/e2e"

/** The fixture server as a client passes it. */
export const mcpServer = (name: string, secret: string) => ({
  name,
  command: process.execPath,
  args: [join(import.meta.dirname, "fixtures", "mcp", "server.ts")],
  env: [{ name: "SECRET", value: secret }],
})

/** A call of `execute` that returns the value of this expression. */
export const execute = (expression: string) => ({ tool: "execute", input: { code: `return await ${expression}` } })

/** The latest tool result in a request. OpenCode may follow it with a note that some server's tools have come or gone. */
export function toolResult(request: ModelRequest | undefined): string | undefined {
  const message = request?.messages.findLast(({ role }) => role === "tool")
  return message && messageText(message)
}

/** Whether the process that a reply of the fixture server names is running. */
export function isAlive(reply: string | undefined): boolean {
  const pid = Number(/of process (\d+)/.exec(reply ?? "")?.[1])
  if (!pid) throw new Error(`No process is named in: ${reply}`)
  try {
    return process.kill(pid, 0)
  } catch {
    return false
  }
}
