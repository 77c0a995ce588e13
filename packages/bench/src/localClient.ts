/** The built Promise client, on the running host of a home. */
import { type Client, connect } from "acp-lifetime/client"
import type { Home } from "./home.ts"
import { replyOf, wrappedCommand } from "./orders.ts"
import { expectIn } from "./timing.ts"

/** `connect()` finds its host through this process's variables, so those are the home's until `stack` ends. */
export async function clientOf(home: Home, stack: AsyncDisposableStack): Promise<Client> {
  const { env } = process
  const cwd = process.cwd()
  stack.defer(() => {
    process.env = env
    process.chdir(cwd)
  })
  process.env = { ...home.env }
  process.chdir(home.sandbox.project)
  return stack.use(await connect(undefined, { start: false }))
}

/** Runs so many jobs of one turn on the wrapped agent, which starts the host. It gives the session of the last one. */
export async function storeJobs(home: Home, count: number): Promise<string> {
  await home.command("run", JSON.stringify({ seed: 0 }), "--", ...wrappedCommand)
  await using stack = new AsyncDisposableStack()
  const client = await clientOf(home, stack)
  async function job(seed: number): Promise<string> {
    const prompt = JSON.stringify({ seed })
    const options = { agent: wrappedCommand, directory: home.sandbox.project, title: `Prüfung ${seed} 検査`, prompt }
    const { sessionId, reply } = await client.run(options)
    expectIn(reply, replyOf({ seed }).join("").trim())
    return sessionId
  }
  let next = 1
  const work = async (): Promise<void> => {
    while (next < count - 1) await job(next++)
  }
  await Promise.all(Array.from({ length: 8 }, work))
  return await job(count - 1)
}
