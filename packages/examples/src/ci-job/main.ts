/** Has an agent edit files until `npm test` passes: `node main.ts PROMPT [AGENT…]`. Ctrl+C is a Cancel. */
import { embed } from "acp-lifetime/client"

const [prompt = "Make the tests pass.", ...command] = process.argv.slice(2)
const agent = command.length > 0 ? command : "opencode"
const cancel = new AbortController()
process.once("SIGINT", () => cancel.abort())

await using client = await embed()
const job = { agent, directory: ".", prompt, caps: ["30m"], until: "npm test", signal: cancel.signal }
const { outcome, reason, reply } = await client.run({ ...job, allow: "edit" })
console.log(`${outcome}: ${reason ?? reply}`)
process.exitCode = outcome === "done" ? 0 : 1
