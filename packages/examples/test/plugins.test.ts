import { join } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { type Host, startHost } from "../../plugin/test/host.ts"

let host: Host

beforeAll(async () => {
  const example = (name: string) => join(import.meta.dirname, "..", "src", name)
  host = await startHost([
    { package: example("goal"), options: { interval: "20 millis" } },
    { package: example("promise-plugin"), options: { interval: 20 } },
  ])
})
afterAll(() => host.close())

const finish = { tool: "finish_goal", input: {} }

async function start(marker: string) {
  const session = await host.session()
  const command = await session.command("pursue", marker)
  return { session, command, goal: async () => (await session.call<{ goal: unknown }>("example.pursue", "get")).goal }
}

describe.concurrent("/pursue", () => {
  it("runs until the model finishes, and reports a plan and its status", async () => {
    const script = host.model.script(["One", "Two", finish, "Done", "It is complete"])
    const { marker } = script
    const { session, command, goal } = await start(marker)
    expect(await command.done).toMatchObject({ status: 204 })
    expect(await goal()).toEqual({ objective: marker, status: "completed", cycles: 3 })
    const tool = await host.events.waitFor(
      ({ type, data }) => type === "session.tool.success" && data.sessionID === session.id,
    )
    expect(tool.data.metadata).toMatchObject({
      acp: { plan: { entries: [{ content: marker, status: "completed" }] } },
    })
    await session.post("pursue", " Status\r\n").done
    expect((await script.request(4)).last).toContain("Goal completed after 3 cycles")
  })

  it("stores a cancellation, which cannot be resumed", async () => {
    const script = host.hanging()
    const { session, command, goal } = await start(script.marker)
    await script.request()
    await session.stop()
    await command.done
    expect((await (await session.command("pursue", "resume")).done).body).toContain("no active goal")
    expect(await goal()).toMatchObject({ status: "cancelled", cycles: 1 })
  })

  it("stays active through a disconnect, and resumes", async () => {
    const reply = Promise.withResolvers<string>()
    const script = host.model.script((_, index) => [reply.promise, finish, "Done"][index]!)
    const { session, command, goal } = await start(script.marker)
    await script.request()
    expect((await session.post("pursue", "resume").done).body).toContain("being pursued")
    command.drop()
    await command.done
    expect(await goal()).toMatchObject({ status: "active", cycles: 1 })
    reply.resolve("One")
    await session.wait()
    expect(await (await session.command("pursue", "resume")).done).toMatchObject({ status: 204 })
    expect(await goal()).toMatchObject({ status: "completed", cycles: 2 })
  })

  it("explains itself when given nothing", async () => {
    expect((await (await start(" ")).command.done).body).toContain("Use /pursue <objective>")
  })
})

it("/repeat sends its prompt three times", async () => {
  const script = host.model.script(() => "Done")
  const session = await host.session()
  expect(await (await session.command("repeat", script.marker)).done).toMatchObject({ status: 204 })
  expect(script.requests).toHaveLength(3)
})
