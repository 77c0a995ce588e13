/** `connect()` with no address, on the built command and the scripted ACP agent. */
import { existsSync } from "node:fs"
import { join } from "node:path"
import { connect } from "acp-lifetime/client"
import { expect, it, onTestFinished, vi } from "vitest"
import { killHost, startWorld, type World } from "../wrap/support.ts"

/** Gives the state directory. */
function useHostOf(world: World) {
  const state = join(world.root, "state")
  vi.stubEnv("HOME", world.root)
  vi.stubEnv("ACP_LIFETIME_STATE_DIR", state)
  vi.stubEnv("ACP_LIFETIME_NOTIFY", "off")
  onTestFinished(() => void vi.unstubAllEnvs())
  return state
}

it("starts the user's host, shares its sessions with editors, and goes on after the host is killed", async () => {
  const world = await startWorld()
  const state = useHostOf(world)
  await expect(connect(undefined, { start: false })).rejects.toMatchObject({ reason: "unavailable" })
  expect(existsSync(join(state, "host", "host.log"))).toBe(false)

  await using client = await connect()
  const { command, args } = world.agent.command()
  const session = await client.create({ agent: [command, ...args], directory: world.project })
  const turn = async (reply: string) => {
    const result = session.prompt("Hello")
    const prompt = await world.agent.nextPrompt()
    prompt.say(reply)
    prompt.end()
    expect((await result).reply).toBe(reply)
  }
  await turn("One.")
  const { id } = await world.open([])
  expect((await client.list()).map((each) => each.id)).toEqual(expect.arrayContaining([id, session.id]))

  await killHost(world.root)
  await expect.poll(() => client.list(), { timeout: 30_000 }).toBeDefined()
  await turn("Two.")
})

it("carries a prompt, a reply and a history of over 16 MiB", async () => {
  const world = await startWorld()
  useHostOf(world)
  await using client = await connect(undefined, { reconnectMillis: 1 })
  const { command, args } = world.agent.command()
  const session = await client.create({ agent: [command, ...args], directory: world.project })
  const [question, reply] = ["q".repeat(17 * 2 ** 20), "r".repeat(17 * 2 ** 20)]
  const result = session.prompt(question)
  const prompt = await Promise.race([world.agent.nextPrompt(), result.then(() => undefined)])
  prompt!.say(reply)
  prompt!.end()
  expect((await result).reply?.length).toBe(reply.length)

  const { stdout, code } = await world.command("log", session.id)
  expect([code, stdout.includes(question), stdout.includes(reply)]).toEqual([0, true, true])
})
