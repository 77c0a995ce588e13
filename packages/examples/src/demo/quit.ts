/** The scene that stock has no part in: a command outlives its editor. */
import { execFile } from "node:child_process"
import { join } from "node:path"
import { promisify } from "node:util"
import * as E2e from "@acp-lifetime/e2e"
import { type Entry, inOrder } from "./timeline.ts"

export async function playQuit(model: E2e.ScriptedModel): Promise<Array<string>> {
  await using sandbox = await E2e.createSandbox({ model, plugins: [join(import.meta.dirname, "plugin")] })
  const command = async (...args: Array<string>): Promise<string> =>
    (await promisify(execFile)(process.execPath, [E2e.builtCommand, ...args], { env: sandbox.env })).stdout
  await using cleanup = new AsyncDisposableStack()
  cleanup.defer(async () => {
    await command("shutdown", "--force")
  })
  const launch = E2e.lifetimeAgent(sandbox)
  const entries: Array<Entry> = []
  const note = (text: string): void => void entries.push({ time: performance.now(), text })

  await using first = new E2e.Editor(launch)
  await first.initialize()
  const { sessionId } = await first.newSession()
  const script = model.script((_, index) => `Round ${index + 1} done.`)
  const start = performance.now()
  note("editor  sends /rounds")
  void first.prompt(sessionId, `/rounds ${script.marker}`)
  await first.waitForText(sessionId, "Round 1 done.")
  note(`agent   streams "${first.text(sessionId)}"`)
  first.process.signal("SIGKILL")
  note("editor  is killed")

  await script.request(1)
  const [session] = JSON.parse(await command("ps", "--json")) as Array<{ state: string; clients: number }>
  note(`user    runs acp-lifetime ps: ${session?.state}, with ${session?.clients} clients`)

  await script.request(3)
  await using second = new E2e.Editor(launch)
  await second.initialize()
  note("editor  starts again, and loads the thread")
  await second.loadSession(sessionId)
  await second.waitForText(sessionId, "Round 4 done.")
  note(
    `agent   shows "${second
      .text(sessionId)
      .split(/(?<=\.)\s*/)
      .join(" ")
      .trim()}"`,
  )
  return inOrder(start, entries, script.requests)
}
