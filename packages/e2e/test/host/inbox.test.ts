/** `ps` and notices through the built command, on a scripted agent. */
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { join } from "node:path"
import { text } from "node:stream/consumers"
import { expect, it, onTestFinished } from "vitest"
import { wrapped } from "../../src/index.ts"
import { eventually } from "../cliSupport.ts"
import { killHost, startWorld, type World } from "../wrap/support.ts"

/** An editor with variables of its own, on a new session of the host. */
async function open(world: World, env: Record<string, string> = {}) {
  const launch = world.launchOf(world.agent.command("--key", "a-secret"))
  const editor = world.editorOn(wrapped({ ...launch, env: { ...launch.env, ...env } }, []))
  await editor.initialize()
  const { sessionId: id } = await editor.newSession()
  const begin = (prompt: string) => (editor.prompt(id, prompt).catch(() => {}), world.agent.nextPrompt())
  return { editor, id, begin }
}

const states = async (world: World) =>
  (JSON.parse((await world.command("ps", "--json")).stdout) as Array<Record<string, string>>).map(
    ({ title, state, outcome }) => `${title}: ${outcome ?? state}`,
  )

it("the docs' command pushes the notices of its own project, and of no other", async () => {
  const pushed: Array<string> = []
  const server = createServer(async (request, response) => response.end(void pushed.push(await text(request))))
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => void server.close())
  const docs = readFileSync(join(import.meta.dirname, "../../../../docs/guides/use-an-agent.md"), "utf8")
  const [, line = ""] = /^export ACP_LIFETIME_NOTIFY='(.*)'$/m.exec(docs) ?? []
  const world = await startWorld()

  const quiet = await open(world)
  const unheard = await quiet.begin("Another project")
  await quiet.editor.close()
  unheard.end()
  await expect.poll(() => states(world), eventually).toEqual(["Another project: done"])

  const PUSH_URL = `http://127.0.0.1:${(server.address() as AddressInfo).port}/topic`
  const { editor, id, begin } = await open(world, { ACP_LIFETIME_NOTIFY: line, PUSH_URL })
  const prompt = await begin('Fix "$(the build)"')
  await editor.close()
  const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }]
  const toolCall = { toolCallId: "c", title: "make", kind: "execute" }
  const asked = prompt.run.request("session/request_permission", { sessionId: prompt.sessionId, toolCall, options })
  await expect
    .poll(() => pushed, eventually)
    .toEqual([expect.stringMatching(/^Fix "\$\(the build\)" \(waiting\): permission: /)])
  expect(await world.command("answer", id, "once")).toMatchObject({ code: 0 })
  await asked
  prompt.say("It builds.")
  prompt.end()
  await expect.poll(() => pushed.slice(1), eventually).toEqual(['Fix "$(the build)" (done): It builds.\n'])
})

it("ps answers with a frozen host and with none, and the next host finds the same", async () => {
  const world = await startWorld()
  const [finished, looping, cut] = [await open(world), await open(world), await open(world)]
  await world.turn(finished.editor, finished.id, "Ends \u009b2J\u202E")
  ;(await looping.begin("/loop 1h Check")).end()
  await cut.begin("Runs")
  const live = ["Runs: running", "Check: scheduled", "Ends \u009b2J\u202E: done"]
  await expect.poll(() => states(world), eventually).toEqual(live)
  await Promise.all([finished, looping, cut].map(({ editor }) => editor.close()))
  await expect.poll(async () => (await world.command("ps", "--json")).stdout, eventually).not.toContain('"clients": 1')
  for (const { stdout } of [await world.command("ps"), await world.command("ps", "--json")]) {
    expect(stdout).not.toMatch(/[\u009b\u202E]|a-secret/)
  }

  const log = join(world.root, "state", "host", "host.log")
  const pid = Number(/process (\d+)/.exec(readFileSync(log, "utf8"))![1])
  process.kill(pid, "SIGSTOP")
  const frozen = await world.command("ps").finally(() => killHost(world.root))
  expect(frozen).toMatchObject({ code: 0, stderr: expect.stringMatching(/does not answer.*last wrote down/) })
  expect(frozen.stdout).toMatch(RegExp(`^${cut.id} +running `, "m"))

  const left = ["Check: paused", "Runs: failed", "Ends \u009b2J\u202E: done"]
  const logged = readFileSync(log, "utf8")
  expect(await states(world)).toEqual(left)
  expect(readFileSync(log, "utf8")).toBe(logged)

  await open(world, { ANOTHER_PROJECT: "1" })
  expect((await states(world)).filter((state) => state !== "undefined: idle")).toEqual(left)
  expect(world.agent.all("session/prompt")).toHaveLength(3)
})
