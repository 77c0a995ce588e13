/** OpenCode counts a rejected turn as unfinished, and its background service resumes such turns when it starts. */
import { execFile } from "node:child_process"
import { promisify } from "node:util"
import { expect } from "vitest"
import {
  choose,
  createSandbox,
  Editor,
  type Launch,
  lifetimeAgent,
  spawnLines,
  startModel,
  stockAgent,
} from "../../src/index.ts"
import { freePort } from "../cliSupport.ts"
import { differs } from "./pair.ts"
import { ask, question, shell } from "./scripts.ts"

differs("A rejection", async () => {
  await using model = await startModel()
  await using sandbox = await createSandbox({ model, permissions: [ask("shell")] })

  async function declined(agent: Launch) {
    await using editor = new Editor(agent)
    await editor.initialize({ elicitation: { form: {} } })
    editor.onPermission(choose("reject_once"))
    editor.onElicitation(() => ({ action: "decline" }))
    const scripts = [question, shell("touch file")].map((call) => model.script([call, "Resumed"]))
    for (const { marker } of scripts) {
      const { sessionId } = await editor.newSession()
      expect(await editor.prompt(sessionId, marker)).toMatchObject({ stopReason: "cancelled" })
    }
    return scripts
  }
  const ours = await declined(lifetimeAgent(sandbox))
  const stock = await declined(stockAgent(sandbox))

  // The default port is the same for every home, so it may belong to the developer's own service.
  const launch = { command: sandbox.binary, cwd: sandbox.project, env: sandbox.env }
  await promisify(execFile)(sandbox.binary, ["service", "set", "port", String(await freePort())], launch)
  const service = spawnLines({ ...launch, args: ["serve", "--service"] }, () => {})
  await using cleanup = new AsyncDisposableStack()
  cleanup.defer(async () => {
    service.signal("SIGKILL")
    await service.exited
  })

  for (const script of stock) expect(await (await script.request(1)).outcome).toBe("completed")
  expect(ours.map(({ requests }) => requests.length)).toEqual([1, 1])
})
