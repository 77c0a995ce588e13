/** Runs a bridge on this process's stdio. */
import { type Connect, run, type StopKeeper } from "../Bridge.ts"

export const log = (line: string): void => void process.stderr.write(`acp-lifetime: ${line}\n`)

/** Forwards messages until the editor has gone, and then ends the process. */
export async function runBridge(connect: Connect, stops?: StopKeeper): Promise<never> {
  // An editor that has closed this pipe may still be using the other two.
  process.stderr.on("error", () => {})
  // On a signal the bridge closes its connection first, because a host keeps the link of a bridge that just disappears.
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.once(signal, () => process.stdin.destroy())
  const connected = await run({ input: process.stdin, output: process.stdout, connect, log, stops })
  // Wait up to a second for the last answers to be written.
  await new Promise((resolve) => {
    process.stdout.write("", resolve)
    setTimeout(resolve, 1000)
  })
  process.exit(connected ? 0 : 1)
}
