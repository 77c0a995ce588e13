import { mkdir } from "node:fs/promises"
import { join } from "node:path"
import { Latch } from "@acp-lifetime/e2e"
import { metadataKey, rpcId } from "@acp-lifetime/rpc"
import { afterAll, afterEach, beforeAll, describe, expect, it } from "@effect/vitest"
import { fixture, type Host, startHost } from "./host.ts"

let host: Host
let other: string

beforeAll(async () => {
  host = await startHost(["probe", "effect", "promise", "wrapper"].map(fixture))
  other = join(host.sandbox.root, "autre répertoire")
  await mkdir(other)
  await host.rpc(rpcId, "hello", {}, other)
  await host.rpc(rpcId, "hello", {})
})
afterAll(() => host.close())

const onceEach = (intent: string) => [`hook effect ${intent}`, `hook promise ${intent}`]

/** Runs a command as far as its idle gap. */
async function inGap(name: string, directory?: string) {
  const session = await host.session(directory)
  const script = host.model.script(() => "Done")
  const command = await session.command(name, script.marker)
  await session.until("gap")
  return { session, script, command }
}

/** Runs a command into a cycle that hangs. */
async function atWork(name: string) {
  const session = await host.session()
  const script = host.hanging()
  const command = await session.command(name, script.marker)
  await script.request()
  return { session, script, command }
}

it("takes a prompt that its stop overtook as part of that stop", async () => {
  const session = await host.session()
  const script = host.hanging()
  await session.call(rpcId, "interrupt", { intent: "cancel", fence: false, turn: "stopped" })
  await session.prompt(script.marker, { [metadataKey]: { turn: "stopped" } })
  await script.request()
  await session.interrupt()
  await session.wait()
  await host.settled()
  expect(await session.hooks()).toEqual(onceEach("cancel"))
})

it("does not start a command whose stop overtook even its begin", async () => {
  const session = await host.session()
  await session.call(rpcId, "interrupt", { intent: "cancel", fence: true, turn: "stopped" })
  await session.call(rpcId, "begin", { command: "promise-fail", turn: "stopped" })
  expect(await session.post("promise-fail").done).toMatchObject({ status: 204 })
})

it("names the plugins that use the kit", async () => {
  const hello = await host.rpc(rpcId, "hello", {})
  expect(hello).toEqual({ version: 1, plugins: ["effect", "promise", "plain"], fence: false })
})

describe.concurrent.each(["effect", "promise"])("the %s executor", (name) => {
  it("runs to its end", async () => {
    const { session, script, command } = await inGap(name)
    await session.open()
    expect(await command.done).toMatchObject({ status: 204 })
    expect(await session.notes()).toEqual(["start", "gap", "end"])
    expect(script.requests).toHaveLength(2)
  })

  it("fails with its own message", async () => {
    const { status, body } = await (await host.session()).post(`${name}-fail`).done
    expect(status).toBe(500)
    expect(body).toContain("No luck")
  })

  it.each(["cancel", "request-cancel", "close"] as const)("is stopped in a gap by %s", async (intent) => {
    const { session, script, command } = await inGap(name)
    expect(await session.stop(intent)).toEqual({ heard: true })
    expect(await command.done).toMatchObject({ status: 204 })
    await session.until("end")
    expect(await session.notes()).toContain(`abort ${intent}`)
    expect(await session.hooks()).toEqual(onceEach(intent))
    expect(script.requests).toHaveLength(1)
  })

  it("fires each hook once, however many cycles the host then interrupts", async () => {
    const { session, script, command } = await atWork(name)
    await session.stop()
    await command.done
    await session.wait()
    await session.synthetic("A late report")
    await script.request(1)
    await session.interrupt()
    await session.wait()
    await host.settled()
    expect(await session.hooks()).toEqual(onceEach("cancel"))
  })

  it("takes a dropped request as a disconnect, and fires no hook", async () => {
    const { session, command } = await inGap(name)
    command.drop()
    await session.until("end")
    expect(await session.notes()).toEqual(["start", "gap", "abort disconnect", "end"])
  })

  it("can keep running through a disconnect, and still be cancelled", async () => {
    const { session, command } = await inGap(`${name}-stay`)
    command.drop()
    await host.settled()
    expect(await session.notes()).toEqual(["start", "gap"])
    await session.stop()
    await session.until("end")
    expect(await session.notes()).toContain("abort cancel")
  })

  it("is stopped by another client's interrupt before it goes on", async () => {
    const { session, script, command } = await atWork(name)
    await session.open()
    await session.interrupt()
    expect(await command.done).toMatchObject({ status: 204 })
    await host.settled()
    expect(await session.notes()).toContain("abort cancel")
    expect(await session.hooks()).toEqual(onceEach("cancel"))
    expect(script.requests).toHaveLength(1)
  })

  it.each([
    ["at work", atWork],
    ["in a gap", inGap],
  ])("is stopped by another client's delete %s", async (_, start) => {
    const { session, command } = await start(name)
    await session.remove()
    await command.done
    await host.settled()
    expect(await session.notes()).toContain("abort delete")
    expect(await session.hooks()).toEqual(onceEach("delete"))
  })

  it("is not started when its stop overtakes it, though the next one is", async () => {
    const session = await host.session()
    const script = host.model.script(() => "Done")
    await session.begin(name)
    expect(await session.stop()).toEqual({ heard: true })
    expect(await session.post(name, script.marker).done).toMatchObject({ status: 204 })
    expect(await session.notes()).not.toContain("start")
    await session.open()
    await (
      await session.command(name, script.marker)
    ).done
    expect(script.requests).toHaveLength(2)
  })

  it("does not inherit the intent of the run before", async () => {
    const { session } = await atWork(name)
    await session.stop()
    const next = await session.command(name, host.model.script(() => "Done").marker)
    await session.until("gap")
    await host.settled()
    next.drop()
    await session.until("end", 2)
    const aborts = (await session.notes()).filter((entry) => entry.startsWith("abort"))
    expect(aborts).toEqual(["abort cancel", "abort disconnect"])
    expect(await session.hooks()).toEqual(onceEach("cancel"))
  })
})

describe.concurrent("an executor that returns before its cycle has ended", () => {
  it("keeps its request and its resources until then", async () => {
    const session = await host.session()
    const reply = new Latch()
    const command = await session.command("effect-early", host.model.script([[{ hold: reply }, "Done"]]).marker)
    await reply.reached
    expect(await session.call(rpcId, "running")).toMatchObject({ running: true })
    expect(await session.notes()).toEqual([])
    reply.open()
    expect(await command.done).toMatchObject({ status: 204 })
    expect(await session.notes()).toEqual(["released succeeded"])
    expect(await session.call(rpcId, "running")).toEqual({ running: false, finished: true })
  })

  it("is released once a stop has ended that cycle", async () => {
    const { session, command } = await atWork("effect-early")
    await session.stop()
    expect(await command.done).toMatchObject({ status: 204 })
    expect(await session.notes()).toContain("released interrupted")
  })

  it("is released at once by a disconnect", async () => {
    const { session, command } = await atWork("effect-early")
    command.drop()
    await session.until("released undefined")
  })

  it("does not wait for a cycle that was running before it", async () => {
    const { session } = await atWork("effect-early")
    expect(await session.post("effect-early", "More").done).toMatchObject({ status: 204 })
  })
})

describe("with the server's clock moved after a stop", () => {
  const hour = 3_600_000
  const setClock = (offset: number) => host.rpc("probe", "clock", { offset })
  afterEach(() => setClock(0))

  it("back an hour, another client's interrupt of the next command is still a stop", async () => {
    const session = await host.session()
    const script = host.hanging()
    await session.announce("close", false)
    await session.begin("promise")
    await setClock(-hour)
    const command = session.post("promise", script.marker)
    await session.until("start")
    await script.request()
    await session.interrupt()
    await session.until("abort cancel")
    await command.done
  })

  it("on an hour, the command that it overtook is still not started", async () => {
    const session = await host.session()
    await session.call(rpcId, "interrupt", { intent: "cancel", fence: true, turn: "stopped" })
    await setClock(hour)
    await session.call(rpcId, "begin", { command: "promise-fail", turn: "stopped" })
    expect(await session.post("promise-fail").done).toMatchObject({ status: 204 })
  })
})

describe.concurrent("hooks", () => {
  it("fire on an idle session, in its own directory only", async () => {
    const session = await host.session(other)
    expect(await session.stop("close")).toEqual({ heard: false })
    expect(await session.hooks()).toEqual(onceEach("close"))
  })

  it("fire when another client deletes an idle session", async () => {
    const session = await host.session(other)
    await session.remove()
    await host.settled()
    expect(await session.hooks()).toEqual(onceEach("delete"))
  })

  it("fire when another client deletes a session that no plugin has seen", async () => {
    const source = await host.session(other)
    await source.prompt(host.model.script(["Done"]).marker)
    await source.wait()
    // A fork has no event of creation.
    const { data } = await host.server.api<{ data: { id: string } }>("POST", `/api/session/${source.id}/fork`, {})
    await host.server.api("DELETE", `/api/session/${data.id}`)
    await host.settled()
    const notes = await host.rpc<Array<string>>("probe", "read", { sessionID: data.id }, other)
    expect(notes).toEqual(expect.arrayContaining(onceEach("delete")))
  })

  it("fire once for the host's delete", async () => {
    const { session } = await atWork("effect")
    await session.stop("delete")
    await session.remove()
    await host.settled()
    expect(await session.hooks()).toEqual(onceEach("delete"))
  })

  it("fire again when another client interrupts the next prompt", async () => {
    const session = await host.session()
    const script = host.hanging()
    await session.announce("close", false)
    await session.prompt(script.marker, {})
    await script.request()
    await session.interrupt()
    await host.settled()
    expect(await session.hooks()).toEqual([...onceEach("cancel"), ...onceEach("close")].sort())
  })

  it("do not fire for a plugin's own interrupt", async () => {
    const session = await host.session()
    const script = host.hanging()
    await session.prompt(script.marker)
    await script.request()
    await session.post("effect-interrupt").done
    await session.wait()
    await host.settled()
    expect(await session.hooks()).toEqual([])
  })

  it("do not fire for the subagent of a stopped session", async () => {
    const session = await host.session()
    const child = host.hanging()
    const input = { agent: "general", description: "Child", prompt: child.marker }
    await session.prompt(host.model.script([{ tool: "subagent", input }]).marker)
    await child.request()
    const created = await host.events.waitFor(({ data }) => data.parentID === session.id)
    await session.stop()
    await session.wait()
    await host.settled()
    expect(await host.rpc("probe", "read", { sessionID: created.data.sessionID })).toEqual([])
  })
})

describe.concurrent("a wrapped plugin with one-argument callbacks", () => {
  const start = async (name: string) => {
    const { session, script, command } = await inGap(name)
    return { session, script, command, finish: () => session.open().then(() => session.until("end")) }
  }

  it("works unchanged, also after a disconnect", async () => {
    const { script, command, finish } = await start("plain-prompt")
    command.drop()
    await host.settled()
    await finish()
    expect(script.requests).toHaveLength(2)
  })

  it.each(["plain-prompt", "plain-synthetic"])("cannot reach the model from %s after Cancel", async (name) => {
    const { session, script, command, finish } = await start(name)
    await session.stop()
    expect(await command.done).toMatchObject({ status: 204 })
    await finish()
    expect(script.requests).toHaveLength(0)
  })

  it("takes onDisconnect from the options", async () => {
    const { session, script, command, finish } = await start("plain-synthetic")
    command.drop()
    await host.settled()
    // Only a run that outlived the disconnect can still be cancelled.
    await session.stop()
    await finish()
    expect(script.requests).toHaveLength(0)
  })
})

it("offers the commands and hooks of the services", async () => {
  expect(await host.commands()).toContainEqual({ name: "service", description: "Registered with the service" })
  const session = await host.session()
  const from = host.events.entries.length
  const command = await session.command("service", "été")
  await session.until("text été")
  await host.events.waitFor(({ type }) => type === "command.updated", from)
  expect(await host.commands()).toContainEqual({ name: "service-later" })
  expect(await session.stop()).toEqual({ heard: true })
  expect(await command.done).toMatchObject({ status: 204 })
  expect(await session.notes()).toContain("service cancel")
})

describe("a reload under a running command", () => {
  it("leaves the old instance within reach of Cancel", async () => {
    const { session, command } = await inGap("promise")
    await host.server.api("POST", "/api/location/reload")
    await host.rpc(rpcId, "hello", {})
    expect(await session.stop()).toEqual({ heard: true })
    expect(await command.done).toMatchObject({ status: 204 })
    expect(await session.notes()).toContain("abort cancel")
    expect(await session.hooks()).toEqual(onceEach("cancel"))
  })

  it("ends it with an error when its plugin is unloaded", async () => {
    const directory = join(host.sandbox.root, "edited")
    const entry = join(directory, ".opencode", "plugins", "edited.ts")
    const source = (id: string) =>
      `import plugin from ${JSON.stringify(join(fixture("edited"), "index.ts"))}\nexport default plugin("${id}")\n`
    await host.sandbox.write(entry, source("before"))
    const { session, command } = await inGap("edited", directory)
    await host.sandbox.write(entry, source("after"))
    const { status, body } = await command.done
    expect(status).toBe(500)
    expect(body).toContain("The plugin before was unloaded while /edited was running")
    expect(await session.notes()).toEqual(["gap", "abort disconnect"])
  })
})
