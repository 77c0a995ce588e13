/** A usage limit from the terminal, on an agent that answers with ACP's error for it. */
import { readFile } from "node:fs/promises"
import { join } from "node:path"
import { expect, it } from "vitest"
import type { OpenPrompt } from "../../src/index.ts"
import { eventually } from "../cliSupport.ts"
import { killHost } from "../wrap/support.ts"
import { shareHost } from "./support.ts"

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
    .toMatch(/Paused until.*Continue.*Paused until/s)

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
