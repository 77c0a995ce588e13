/** Runs a bridge on this process's stdio. */
import { type Connect, run } from "@acp-lifetime/host/Bridge"

export const log = (line: string): void => void process.stderr.write(`acp-lifetime: ${line}\n`)

/** Ends the process when the editor has gone. */
export async function runBridge(connect: Connect): Promise<never> {
  // An editor that has closed this pipe may still be using the other two.
  process.stderr.on("error", () => {})
  // A host keeps the link of a bridge that has gone without a word, so a signal ends it in order.
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.once(signal, () => process.stdin.destroy())
  const connected = await run({ input: process.stdin, output: process.stdout, connect, log })
  // The last answers get a moment to be written.
  await new Promise((resolve) => {
    process.stdout.write("", resolve)
    setTimeout(resolve, 1000)
  })
  process.exit(connected ? 0 : 1)
}
