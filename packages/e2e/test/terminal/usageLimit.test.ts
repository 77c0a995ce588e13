/** A usage limit from the terminal, on an agent that answers with ACP's error for it. */
import { readFile } from "node:fs/promises"
import { join } from "node:path"
import { formatMoment } from "@acp-lifetime/shared/describePause"
import { expect, it } from "vitest"
import type { OpenPrompt } from "../../src/index.ts"
import { eventually } from "../cliSupport.ts"
import { killHost } from "../wrap/support.ts"
import { shareHost, start } from "./support.ts"

const world = await shareHost()
const { agent, cli, reply } = world

const refuse = ({ run, id }: OpenPrompt, resetsAt: number) =>
  run.send({ id, error: { code: -32003, message: "Spent", data: { resetsAt: new Date(resetsAt).toISOString() } } })

it("a detached job is listed as paused, calls the user once, outlasts its host, and goes on at resume", async () => {
  const until = Date.now() + 3_600_000
  const { id, prompt } = await world.detach("Go")
  refuse(prompt, until)
  const rows = async () => JSON.parse((await cli("ps", "--json")).stdout)
  await expect.poll(rows, eventually).toMatchObject([{ state: "paused", pausedUntil: until }])
  await cli("resume", id)
  refuse(await agent.nextPrompt(), until)
  await expect
    .poll(async () => (await cli("log", id)).stdout, eventually)
    .toMatch(/^> Go\n• Paused until.*\n• Trying again.*\n• Paused until/)

  await killHost(world.root)
  expect(await cli("resume", id)).toMatchObject({ code: 0 })
  await reply("Finished")
  expect(await cli("wait", id)).toMatchObject({ code: 0, stdout: "Finished\n" })
  expect((await readFile(join(world.root, "notices"), "utf8")).match(/"paused"/g)).toHaveLength(1)
})

it("a job that its user waits for ends with the exit code 3", async () => {
  const ended = cli("run", "Go", ...world.onAgent)
  refuse(await agent.nextPrompt(), Date.now() + 3_600_000)
  expect(await ended).toMatchObject({ code: 3, stderr: expect.stringContaining("Spent") })
})

it("a job that was hung up waits for the reset", async () => {
  const { child, ended } = start(world, ["run", "Hung up", ...world.onAgent])
  const prompt = await agent.nextPrompt()
  child.kill("SIGHUP")
  await ended
  refuse(prompt, Date.now() + 500)
  await reply("Went on")
  expect(await cli("wait", prompt.sessionId)).toMatchObject({ code: 0, stdout: "Went on\n" })
})

it("reads a time of day in the agent's zone, which is not the host's", async () => {
  const place = { ...world, env: { ...world.env, TZ: "Asia/Kolkata" } }
  const { stdout } = await start(place, ["run", "--detach", "Go", ...world.onAgent]).ended
  const { run, id } = await agent.nextPrompt()
  run.send({ id, error: { code: -32003, message: "Try again at Jan 5th, 2099 6:37 PM." } })
  const { stderr } = await cli("wait", stdout.trim())
  expect(stderr).toContain(`It resets on ${formatMoment(Date.parse("2099-01-05T18:38+05:30"))}`)
})
