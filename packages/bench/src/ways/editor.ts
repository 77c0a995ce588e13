/** An editor, over ACP. */
import { choose, Latch } from "@acp-lifetime/e2e"
import { expectIn } from "../timing.ts"
import { measureWay } from "./way.ts"

export const editor = measureWay("editor", async (_, home) => async ({ id, characters, lastWords }, time, stack) => {
  const agent = stack.use(await home.editor())
  await time("open", () => agent.load(id))
  stack.defer(() => agent.closeSession(id))
  if (agent.text.count < characters) throw new Error("The load left out some of the text.")
  expectIn(agent.latestText, lastWords)

  const request = new Latch()
  agent.editor.onPermission((params, context) => request.wait().then(() => choose("allow_once")(params, context)))
  let turn = Promise.resolve({ stopReason: "none" })
  return {
    send: async (text) => {
      turn = agent.editor.prompt(id, text)
    },
    ended: (words) => turn.then(() => expectIn(agent.latestText, words)),
    async steer(text) {
      const params = { sessionId: id, prompt: [{ type: "text", text }] }
      expectIn((await agent.editor.request<{ outcome: string }>("_session/steering", params)).outcome, "injected")
    },
    asked: () => request.reached,
    allow: async () => request.open(),
    async stop() {
      agent.cancel(id)
      expectIn((await turn).stopReason, "cancelled")
    },
    async fork() {
      const params = { sessionId: id, cwd: home.sandbox.project, mcpServers: [] }
      return (await agent.editor.request<{ sessionId: string }>("session/fork", params)).sessionId
    },
    undo: () => agent.prompt(id, "/undo"),
  }
})
