/** Has an agent edit files until `npm test` passes: `node main.ts PROMPT [AGENT…]`. Ctrl+C is a Cancel. */
import { exec } from "node:child_process"
import { embed } from "acp-lifetime/client"

const [prompt = "Make the tests pass.", ...command] = process.argv.slice(2)
const agent = command.length > 0 ? command : "opencode"
const cancel = new AbortController()
process.once("SIGINT", () => cancel.abort())
const until = (_: unknown, signal: AbortSignal): Promise<true | string> =>
  new Promise((resolve) => exec("npm test", { signal }, (error, out, err) => resolve(error ? out + err : true)))

await using client = await embed()
const job = { agent, directory: ".", prompt, caps: ["30m"], until, signal: cancel.signal }
const { outcome, reason, reply } = await client.run({ ...job, allow: "edit" })
console.log(`${outcome}: ${reason ?? reply}`)
process.exitCode = outcome === "done" ? 0 : 1
