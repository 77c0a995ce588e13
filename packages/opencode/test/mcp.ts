/** Helpers for the tests of MCP servers. */
import { join } from "node:path"

/** The fixture server as a client passes it. */
export const mcpServer = (name: string, secret: string) => ({
  name,
  command: process.execPath,
  args: [join(import.meta.dirname, "fixtures", "mcp", "server.ts")],
  env: [{ name: "SECRET", value: secret }],
})

/** A call of `execute` that returns the value of this expression. */
export const execute = (expression: string) => ({ tool: "execute", input: { code: `return await ${expression}` } })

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
