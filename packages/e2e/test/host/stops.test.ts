/** A stop always arrives. The agent is the scripted ACP agent, behind the built command and its host. */
import { existsSync, readdirSync, rmSync, statSync } from "node:fs"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { RpcError, wrapped } from "../../src/index.ts"
import { isRunning } from "../cliSupport.ts"
import { cancelled, endTurn, hostPid, killHost, startWorld, type World } from "../wrap/support.ts"
import { kill, soon } from "./support.ts"

const rowOf = async (world: World, id: string): Promise<unknown> =>
  JSON.parse((await world.command("ps", "--json")).stdout).find(
    ({ sessionId }: { sessionId: string }) => sessionId === id,
  )

/** An editor whose session has a loop, which has run its first round. The agent answers each prompt at once. */
async function startLoop(interval: string) {
  const world = await startWorld()
  world.agent.handle("session/prompt", () => endTurn)
  world.agent.handle("session/load", () => ({}))
  const { editor, id } = await world.open([])
  await editor.prompt(id, `/loop ${interval} Round`)
  await world.agent.nth("session/prompt")
  /** The rounds that any later process of the agent has been given. */
  const laterRounds = () => world.agent.all("session/prompt").filter(({ run }) => run !== world.agent.runs.entries[0])
  async function expectNoLoop() {
    const next = world.editor([])
    await next.initialize()
    await next.loadSession(id)
    await expect.poll(() => rowOf(world, id), soon).toMatchObject({ state: "idle" })
    expect(laterRounds()).toEqual([])
  }
  return { world, editor, id, laterRounds, expectNoLoop }
}

it("a loop goes on after the host is killed, unless it is cancelled", async () => {
  const { world, laterRounds } = await startLoop("1s")
  await killHost(world.root)
  await expect.poll(() => laterRounds().length, soon).toBeGreaterThan(0)
})

it("a Cancel that is given while the host is dead holds when it starts again", async () => {
  const { world, editor, id, expectNoLoop } = await startLoop("1s")
  // The bridge would start a new host at once.
  editor.process.signal("SIGSTOP")
  await killHost(world.root)
  editor.cancel(id)
  editor.process.signal("SIGCONT")
  await editor.request("session/list", {}).catch(() => {})
  await expectNoLoop()
})

it("a Cancel that the host never reads holds, even if the editor then quits", async () => {
  const { world, editor, id, expectNoLoop } = await startLoop("1s")
  process.kill(await hostPid(world.root), "SIGSTOP")
  editor.cancel(id)
  const kept = join(world.root, "state", "host", "stops")
  await expect.poll(() => existsSync(kept) && readdirSync(kept), soon).toHaveLength(1)
  await kill(editor)
  await killHost(world.root)
  await expectNoLoop()
  expect(readdirSync(kept)).toEqual([])
})

it("a Cancel that has been read does not stop later work when the host starts again", async () => {
  const { world, editor, id, laterRounds } = await startLoop("1h")
  editor.cancel(id)
  await expect.poll(() => rowOf(world, id), soon).toMatchObject({ state: "idle" })
  await editor.prompt(id, "/loop 1s Again")
  await killHost(world.root)
  await expect.poll(() => laterRounds().length, soon).toBeGreaterThan(0)
})

it("shutdown counts a scheduled round as work, paused work survives it, and stop ends that with no host running", async () => {
  const { world, editor, id, expectNoLoop } = await startLoop("1h")
  await kill(editor)
  await expect.poll(() => rowOf(world, id), soon).toMatchObject({ state: "scheduled" })
  expect(await world.command("shutdown")).toMatchObject({ code: 1, stderr: expect.stringContaining(id) })
  await killHost(world.root)

  // This editor has other variables, so the host that it starts cannot run the loop.
  const launch = wrapped(world.launchOf(world.agent.command()))
  await world.editorOn({ ...launch, env: { ...launch.env, DATABASE_URL: "another" } }).initialize()
  expect(await world.command("shutdown", "--force")).toMatchObject({
    code: 0,
    stdout: "The background host has ended.\n",
  })
  expect(await rowOf(world, id)).toMatchObject({ state: "paused" })

  const runs = world.agent.runs.entries.length
  expect(await world.command("stop", id.slice(0, 8))).toMatchObject({ code: 0, stdout: `Stopped ${id}.\n` })
  expect(world.agent.runs.entries).toHaveLength(runs)
  await expectNoLoop()
})

it("work that is paused at a usage limit survives a shutdown, which needs --force if the work would go on by itself", async () => {
  const world = await startWorld()
  const { editor, id: untimed } = await world.open([])
  const { sessionId: timed } = await editor.newSession()
  async function pause(id: string) {
    await editor.prompt(id, "/loop 1h Round")
    await expect.poll(() => rowOf(world, id), soon).toMatchObject({ state: "paused" })
  }
  world.agent.handle("session/prompt", ({ sessionId }) => {
    const resetsAt = new Date(Date.now() + (sessionId === timed ? 1 : 100) * 3_600_000).toISOString()
    throw new RpcError({ code: -32003, message: "Usage limit", data: { resetsAt } })
  })
  await pause(untimed)
  await pause(timed)
  expect((await world.command("shutdown")).stderr).toContain(`Work is running in ${timed}. `)
  expect(await world.command("shutdown", "--force")).toMatchObject({ code: 0 })
  for (const id of [untimed, timed]) expect(await rowOf(world, id)).toMatchObject({ state: "paused" })
})

it.each(["state", "state/host"])("the host stops its work and exits when %s is deleted", async (path) => {
  const { world, editor } = await startLoop("1s")
  await kill(editor)
  const pid = await hostPid(world.root)
  rmSync(join(world.root, path), { recursive: true, maxRetries: 5 })
  await expect.poll(() => [pid, world.agent.runs.entries[0]!.pid].filter(isRunning), soon).toEqual([])
})

it("a frozen agent holds up neither ps nor the stop of another agent's session", async () => {
  const world = await startWorld()
  const frozen = await world.open([], world.agent.command("frozen"))
  frozen.editor.prompt(frozen.id, "Work").catch(() => {})
  const stuck = await world.agent.nextPrompt()
  const { editor, id } = await world.open([])
  const answer = editor.prompt(id, "Work")
  const open = await world.agent.nextPrompt()
  process.kill(stuck.run.pid, "SIGSTOP")
  onTestFinished(() => void process.kill(stuck.run.pid, "SIGKILL"))
  frozen.editor.cancel(frozen.id)

  const stopped = world.command("stop", id)
  await world.agent.nth("session/cancel")
  open.end("cancelled")
  expect([(await stopped).stdout, await answer]).toMatchObject([`Stopped ${id}.\n`, cancelled])
  // The frozen agent's own stop is still within its deadline, so nothing has waited for it.
  expect(await rowOf(world, frozen.id)).toMatchObject({ state: "stopping" })
})

it.each(["runs", "is dropped by a Cancel"])(
  "after SIGTERM the error says that a queued prompt is kept, and it %s",
  async (fate) => {
    const world = await startWorld()
    const { editor, id } = await world.open([])
    const running = editor.prompt(id, "First")
    await world.agent.nextPrompt()
    const queued = editor.prompt(id, "Second")
    await expect.poll(() => rowOf(world, id), soon).toMatchObject({ queue: ["Second"] })
    const pid = await hostPid(world.root)
    process.kill(pid, "SIGTERM")
    await Promise.all([
      expect(running).rejects.toThrow(/shut down/),
      expect(queued).rejects.toThrow(/it is kept, and runs/),
    ])
    await expect.poll(() => isRunning(pid), soon).toBe(false)

    if (fate !== "runs") editor.cancel(id)
    const third = editor.prompt(id, "Third")
    for (const text of fate === "runs" ? ["Second", "Third"] : ["Third"]) {
      const prompt = await world.agent.nextPrompt()
      expect(prompt.text).toBe(text)
      prompt.end()
    }
    expect(await third).toMatchObject(endTurn)
  },
)

it("the log keeps its size when an agent writes 20 MB to stderr", async () => {
  const world = await startWorld()
  const { command, args } = world.agent.command()
  const script = `head -c 20000000 /dev/zero | tr '\\0' x >&2; exec "$@"`
  const { editor, id } = await world.open([], { command: "sh", args: ["-c", script, "sh", command, ...args] })
  await world.turn(editor, id, "Hello")
  for (const name of ["host.log", "host.log.1"]) {
    expect(statSync(join(world.root, "state", "host", name)).size).toBeLessThanOrEqual(2 ** 20)
  }
})
