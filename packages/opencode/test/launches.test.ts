/** One host with a real OpenCode server for each of two projects. The tests share the host, and run in order. */
import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { createSandbox, type Reply, startModel } from "@acp-lifetime/e2e"
import type { Launches } from "@acp-lifetime/host"
import { OpenCodeServer } from "@acp-lifetime/opencode"
import type { TestClient } from "@acp-lifetime/testing"
import { afterAll, expect, it, vi } from "vitest"
import { run, startStage, watching } from "../../client/test/launchStage.ts"
import { execute, mcpServer, toolResult } from "./mcp.ts"

const eventually = { timeout: 60_000, interval: 50 }

const model = await startModel()
const sandbox = await createSandbox({ model, permissions: [{ action: "shell", resource: "touch *", effect: "ask" }] })
const started: Array<Launches.Launch> = []
const stage = await startStage({
  backendFor: (launch) => {
    started.push(launch)
    return OpenCodeServer.layer({ binary: sandbox.binary, cwd: launch.cwd, wholeEnv: launch.env })
  },
})
vi.stubEnv("ONLY_THE_HOSTS", "leaked")
afterAll(async () => {
  vi.unstubAllEnvs()
  await stage[Symbol.asyncDispose]()
  await Promise.all([sandbox.close(), model.close()])
})

const launchOf = (project: string, secret = project): Launches.Launch => ({
  agent: "opencode",
  flags: {},
  cwd: stage.folder(project),
  env: { ...sandbox.env, SECRET: secret },
})

async function open(project: string, secret?: string) {
  const launch = launchOf(project, secret)
  const editor = await stage.editor({ launch })
  const id = await run(editor.newSession({ cwd: launch.cwd, mcpServers: [{ ...mcpServer("own", ""), env: [] }] }))
  return { editor, id, cwd: launch.cwd }
}

/** What the model is told after it has made this call. */
async function resultOf({ editor, id }: { editor: TestClient.TestClient; id: string }, call: Reply) {
  const script = model.script([call, "Done"])
  await run(editor.prompt(id, script.marker))
  return toolResult(script.requests[1])
}

const echo = { tool: "shell", input: { command: 'echo "[$SECRET|$ONLY_THE_HOSTS]"' } }

it("gives the shell, subagents and MCP servers of each project that project's variables", async () => {
  for (const project of ["shop", "blog"]) {
    const session = await open(project)
    expect(await resultOf(session, echo)).toContain(`[${project}|]`)
    expect(await resultOf(session, execute("tools.own.who({})"))).toContain(`secret ${project} of`)
    const child = model.script([echo, "Done"])
    await resultOf(session, {
      tool: "subagent",
      input: { agent: "general", description: "Look", prompt: child.marker },
    })
    expect(toolResult(child.requests[1])).toContain(`[${project}|]`)
  }
  expect(started.map(({ cwd }) => cwd)).toEqual([sandbox.home, sandbox.home])
})

it("shares a server between projects with equal variables, and gives a new thread the edited configuration", async () => {
  const commandsOf = async () => {
    const { editor, id } = await open("docs", "shop")
    const update = await run(
      editor.waitForUpdate(id, "available_commands_update", (each) =>
        each.availableCommands.some(({ name }) => name === "init"),
      ),
    )
    return update.availableCommands.map(({ name }) => name)
  }
  expect(await commandsOf()).not.toContain("mine")
  const global = join(sandbox.env.XDG_CONFIG_HOME!, "opencode")
  mkdirSync(global, { recursive: true })
  writeFileSync(join(global, "opencode.json"), JSON.stringify({ commands: { mine: { template: "Mine" } } }))
  writeFileSync(
    join(stage.folder("docs"), "opencode.json"),
    JSON.stringify({ commands: { ours: { template: "Ours" } } }),
  )
  // OpenCode watches its files, so it takes a moment to see the change.
  await expect.poll(commandsOf, { timeout: 10_000, interval: 200 }).toEqual(expect.arrayContaining(["mine", "ours"]))
  expect(started).toHaveLength(2)
})

it("keeps a project's MCP servers from the sessions of another project on the same server", async () => {
  const { length } = started
  const shop = await open("shop")
  const launch = launchOf("wiki", "shop")
  const editor = await stage.editor({ launch })
  const wiki = { editor, id: await run(editor.newSession({ cwd: launch.cwd })) }
  expect(await resultOf(shop, execute("tools.own.who({})"))).toContain("secret shop of")
  expect(await resultOf(wiki, execute("tools.own.who({})"))).not.toContain("secret shop of")
  expect(started).toHaveLength(length)
})

it("shows a running command's output in the transcript, also to a watcher that joins later", async () => {
  const { editor, id, cwd } = await open("shop")
  const watch = async () => watching(await (await stage.local(launchOf("shop"))).open(id))
  const callIn = (latest: ReturnType<typeof watching>) => () => latest()?.turns[0]?.items[1]
  const early = await watch()
  const command = "seq 5000; until [ -e over ]; do sleep 0.05; done; echo last"
  await run(editor.submit(id, model.script([{ tool: "shell", input: { command } }, "Done"]).marker))
  const running = { status: "running", output: expect.stringMatching(/^….*4999\n5000\n$/s) }
  await expect.poll(callIn(early), eventually).toMatchObject(running)
  await expect.poll(callIn(await watch()), eventually).toMatchObject(running)
  writeFileSync(join(cwd, "over"), "")
  await expect
    .poll(callIn(early), eventually)
    .toMatchObject({ status: "completed", output: expect.stringContaining("last") })
  await run(editor.waitForText(id, "Done"))
})

it("lets an editor with other variables answer a session at work, and then take it once it is at rest", async () => {
  const { editor, id, cwd } = await open("shop")
  const script = model.script([{ tool: "shell", input: { command: 'touch made && echo "[$SECRET]"' } }, "Finished"])
  await run(editor.submit(id, script.marker))
  await run(editor.asked())
  await run(editor.disconnect)

  const other = await stage.editor({ launch: launchOf("shop", "other") })
  // This starts a further server while the call waits.
  await run(other.newSession({ cwd }))
  await run(other.loadSession(id, { cwd }))
  await run((await run(other.asked())).choose("allow_once"))
  await run(other.waitForText(id, "Finished"))
  expect(toolResult(script.requests[1])).toContain("[shop]")
  expect(await resultOf({ editor: other, id }, echo)).toContain("[shop|]")

  await run(other.request("session/close", { sessionId: id }))
  await run(other.loadSession(id, { cwd }))
  expect(await resultOf({ editor: other, id }, echo)).toContain("[other|]")
})

it("shows a watcher a redone turn that was undone before the watch began", async () => {
  const session = await (await stage.local(launchOf("shop"))).create({ directory: "." })
  for (const reply of ["One", "Two"]) await session.prompt(model.script([reply]).marker)
  await session.undo({ last: 1 })
  const transcript = watching(session)
  await expect.poll(() => transcript()?.turns.length, eventually).toBe(1)
  await session.redo()
  await expect.poll(() => JSON.stringify(transcript()?.turns), eventually).toContain("Two")
})

it("reads paused work after a restart with no project's variables, and runs none of it", async () => {
  const { editor, id } = await open("shop")
  const script = model.script(() => "Checked")
  await run(editor.prompt(id, `/loop 1h ${script.marker}`))
  await run(editor.waitForText(id, "Checked"))
  await stage.restart()

  const session = await (await stage.local(launchOf("blog"))).open(id)
  const transcript = watching(session)
  await expect.poll(() => transcript()?.state, eventually).toMatchObject({ _tag: "Paused", reason: "launch" })
  expect(JSON.stringify(transcript()?.turns)).toContain("Checked")
  expect(Object.keys(started.at(-1)!.env).filter((name) => /SECRET|PASSWORD|CONTENT/.test(name))).toEqual([])
  expect(script.requests).toHaveLength(1)
})
