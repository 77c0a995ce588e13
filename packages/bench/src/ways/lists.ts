/** Listing sessions in each way, with the usual number stored and with ten times as many. */
import { startServer } from "@acp-lifetime/e2e"
import type { Agent } from "../agent.ts"
import type { Bench, Measure } from "../bench.ts"
import { clientOf, storeJobs } from "../localClient.ts"
import { importerOn } from "../longSession.ts"
import { expectIn } from "../timing.ts"
import { wrappedEditor } from "../wrapped.ts"
import { pageOf, showsInInbox } from "./page.ts"
import { timeFor } from "./way.ts"

async function firstPage(agent: Agent, cwd: string): Promise<Array<string>> {
  const { sessions } = await agent.editor.request<{ sessions: Array<{ sessionId: string }> }>("session/list", { cwd })
  return sessions.map(({ sessionId }) => sessionId)
}

export const lists: Measure = async (bench: Bench) => {
  const { storedSessions, rounds } = bench.sizes
  await using home = await bench.newHome()
  await using server = await startServer(home.sandbox)
  const store = await importerOn(server, home.sandbox, bench.model)
  const { project } = home.sandbox
  let count = 0
  for (const [size, total] of Object.entries({ small: storedSessions / 10, large: storedSessions })) {
    const added = total - count
    for (; count < total; count++) await store(1)
    const latest = await storeJobs(home, added)
    await using stack = new AsyncDisposableStack()
    const [onOpenCode, wrapped] = [stack.use(await home.editor()), stack.use(await wrappedEditor(home))]
    const page = await pageOf(bench, home, stack)
    const client = await clientOf(home, stack)
    // The first request waits for the server's start.
    await firstPage(onOpenCode, project)
    await bench.settle()
    const time = (way: string) => timeFor(bench, way, size)
    for (let round = 0; round < rounds; round++) {
      await time("editor")("list", async () => {
        if ((await firstPage(onOpenCode, project)).length < Math.min(total, 20))
          throw new Error("Sessions are missing.")
      })
      await time("editor")("listWrapped", async () => expectIn((await firstPage(wrapped, project)).join(), latest))
      await time("terminal")("list", async () => expectIn(await home.command("ps"), latest))
      await time("client")("list", async () => expectIn(JSON.stringify(await client.list()), latest))
      if (!page) continue
      await time("page")("list", () => page.reload({ waitUntil: "commit" }).then(() => showsInInbox(page, "Prüfung")))
    }
  }
}
