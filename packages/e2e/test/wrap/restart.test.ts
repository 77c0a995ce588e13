/** What a session keeps when its agent, its host or its editor starts anew. */
import { readdir, readFile, writeFile } from "node:fs/promises"
import { basename, join } from "node:path"
import { describe, expect, it } from "vitest"
import { chunkOf, type Editor, RpcError } from "../../src/index.ts"
import { endTurn, killHost, startWorld, type World } from "./support.ts"

const provider = { providerId: "main", apiType: "openai", baseUrl: "http://gateway.test", headers: { key: "s3cret" } }
const login = {
  methodId: "gateway",
  _meta: { gateway: { baseUrl: "http://gateway.test", headers: { key: "s3cret" } } },
}
const settingMethods = ["session/set_mode", "session/set_model", "session/set_config_option"]
const accessMethods = ["authenticate", "logout", "providers/set", "providers/disable"]

async function startAccepting() {
  const world = await startWorld()
  for (const method of [...settingMethods, ...accessMethods]) world.agent.handle(method, () => ({}))
  const options = ["fast", "effort"].map((id) => ({ id, name: id, type: "boolean", currentValue: true }))
  world.agent.handle("session/set_config_option", () => ({ configOptions: options }))
  return world
}

const refuse = (message: string) => () => {
  throw new RpcError({ code: -32602, message })
}

/** Quits the editor, and loads the session in a new one, which has a new wrapper and a new agent. */
async function reopen(world: World, editor: Editor, id: string) {
  await editor.close()
  const next = world.editor()
  await next.initialize()
  await next.loadSession(id)
  return next
}

/** What the agent's latest process has been sent since `initialize`. */
const sentToLatest = ({ agent }: World) =>
  agent.received.entries
    .filter(({ run }) => run === agent.runs.entries.at(-1))
    .map(({ method, params }) => ({ method, params }))
    .slice(1)

describe("what the editor has set", () => {
  it("is set again after the host is killed in a turn, and no secret is on the disk", async () => {
    const world = await startAccepting()
    const { editor, id } = await world.open(["--persist"])
    await editor.request("authenticate", login)
    await editor.request("providers/set", provider)
    await editor.request("session/set_model", { sessionId: id, modelId: "small", _meta: { key: "s3cret" } })
    await editor.request("session/set_config_option", { sessionId: id, configId: "fast", type: "boolean", value: true })
    await world.turn(editor, id, "One")
    const lost = editor.prompt(id, "Two").catch(() => {})
    ;(await world.agent.nextPrompt()).say("Half")
    await editor.waitForText(id, "Half")
    await editor.request("session/set_mode", { sessionId: id, modeId: "read-only" })
    world.agent.handle("session/prompt", () => endTurn)
    await killHost(world.root)
    await lost

    expect(await editor.prompt(id, "Three")).toMatchObject(endTurn)
    const sent = sentToLatest(world)
    expect(sent.slice(0, 2)).toEqual([
      { method: "authenticate", params: login },
      { method: "providers/set", params: provider },
    ])
    expect(sent.slice(2, 7)).toMatchObject([
      { method: "session/load" },
      { params: { modelId: "small" } },
      { params: { configId: "fast", type: "boolean", value: true } },
      { params: { modeId: "read-only" } },
      { method: "session/prompt" },
    ])
    const entries = await readdir(join(world.root, "state"), { recursive: true, withFileTypes: true })
    const files = entries
      .filter((each) => each.isFile())
      .map((each) => readFile(join(each.parentPath, each.name), "utf8"))
    const stored = (await Promise.all(files)).join()
    expect([stored.includes("read-only"), /s3cret|gateway\.test/.test(stored)]).toEqual([true, false])
  })

  it.each([
    { what: "provider", method: "providers/set", params: provider, undo: "providers/disable" },
    { what: "gateway login", method: "authenticate", params: login, undo: "logout" },
  ])("fails the prompt until a new editor has set or given up the $what", async ({ what, method, params, undo }) => {
    const world = await startAccepting()
    const { editor, id } = await world.open()
    await editor.request(method, params)
    await world.turn(editor, id, "One")

    const second = await reopen(world, editor, id)
    await expect(second.prompt(id, "Two")).rejects.toThrow(what)
    await second.request(method, params)
    expect((await world.turn(second, id, "Three")).text).toBe("Three")
    const methods = sentToLatest(world).map((each) => each.method)
    expect(methods).toEqual(["session/load", method, "session/close", "session/load", "session/prompt"])

    const third = await reopen(world, second, id)
    await third.request(undo, { providerId: "main" })
    await world.turn(await reopen(world, third, id), id, "Four")
  })

  it("fails the prompt while a new process refuses the provider", async () => {
    const world = await startAccepting()
    const { editor, id } = await world.open()
    await editor.request("providers/set", provider)
    const lost = editor.prompt(id, "One")
    world.agent.handle("providers/set", refuse("No route."))
    process.kill((await world.agent.nextPrompt()).run.pid, "SIGKILL")
    await expect(lost).rejects.toThrow("SIGKILL")
    await expect(editor.prompt(id, "Two")).rejects.toThrow(/provider "main".*No route\./)
    world.agent.handle("providers/set", () => ({}))
    expect((await world.turn(editor, id, "Three")).text).toBe("Three")
  })

  it("fails each prompt while the agent refuses the mode, until the user has chosen another", async () => {
    const world = await startAccepting()
    const { editor, id } = await world.open()
    await editor.request("session/set_mode", { sessionId: id, modeId: "plan" })
    world.agent.handle("session/set_mode", refuse("No such mode."))
    const next = await reopen(world, editor, id)
    for (const text of ["One", "Two"])
      await expect(next.prompt(id, text)).rejects.toThrow(/mode "plan".*No such mode\./)
    world.agent.handle("session/set_mode", () => ({}))
    await next.request("session/set_mode", { sessionId: id, modeId: "ask" })
    expect((await world.turn(next, id, "Three")).text).toBe("Three")
    expect(world.agent.all("session/set_mode").at(-1)).toMatchObject({ params: { modeId: "ask" } })
  })

  it("fails one prompt for an option that the agent no longer has", async () => {
    const world = await startAccepting()
    const { editor, id } = await world.open()
    await editor.request("session/set_config_option", { sessionId: id, configId: "effort", value: "low" })
    await world.turn(editor, id, "One")
    world.agent.handle("session/load", () => ({ configOptions: [] }))
    world.agent.handle("session/set_config_option", refuse("Unknown."))
    const next = await reopen(world, editor, id)
    await expect(next.prompt(id, "Two")).rejects.toThrow(/effort "low".*no longer has that option/)
    expect((await world.turn(next, id, "Three")).text).toBe("Three")
  })

  it("follows a mode that the agent has changed since, and is set in a fork too", async () => {
    const world = await startAccepting()
    const { agent } = world
    agent.introduction = {
      ...agent.introduction,
      agentCapabilities: { loadSession: true, sessionCapabilities: { fork: {} } },
    }
    agent.handle("session/fork", () => ({ sessionId: "fork" }))
    agent.handle("session/load", ({ sessionId }, run) => {
      run.update(sessionId, { sessionUpdate: "current_mode_update", currentModeId: "default" })
      return {}
    })
    const { editor, id } = await world.open()
    await editor.request("session/set_mode", { sessionId: id, modeId: "full" })
    const answer = editor.prompt(id, "One")
    const open = await agent.nextPrompt()
    open.update({ sessionUpdate: "current_mode_update", currentModeId: "plan" })
    open.end()
    await answer
    const next = await reopen(world, editor, id)
    await next.request("session/fork", { sessionId: id, cwd: world.project })
    expect(agent.all("session/set_mode").slice(1)).toMatchObject([
      { params: { sessionId: id, modeId: "plan" } },
      { params: { sessionId: "fork", modeId: "plan" } },
    ])
  })
})

it("a load shows each turn that was made without the wrapper once, before its answer", async () => {
  const world = await startWorld()
  const { editor, id } = await world.open()
  await world.turn(editor, id, "Go on", "One.")
  const said = (text: string) => ({ sessionUpdate: "user_message_chunk", content: { type: "text", text } })
  const replay = [said("Go on <context>"), chunkOf("One."), said("Go on"), chunkOf("Two."), said("[Interrupted]")]
  world.agent.handle("session/load", (_, run) => (replay.forEach((update) => run.update(id, update)), {}))
  let current = editor
  for (const _ of ["first load", "second load"]) {
    current = await reopen(world, current, id)
    const answered = current.frames.findLastIndex(({ result }) => result !== undefined)
    expect(JSON.stringify(current.frames.slice(0, answered))).toContain("Two.")
    expect([current.text(id, "user_message_chunk"), current.text(id)]).toEqual(["Go onGo on", "One.Two."])
  }
})

it("any string is a session's id, also in a new host", async () => {
  const ids = ["", "x".repeat(3000), "A".repeat(100), ":".repeat(128), "../a/b", "..", "a.0", "sessions", "abc", "ABC"]
  ids.push("é", "e\u0301", "😀", "\ud800", "\ud801", "a\0b\n", "__proto__", "constructor")
  const world = await startAccepting()
  const unused = [...ids]
  world.agent.handle("session/new", () => ({ sessionId: unused.shift() }))
  const editor = world.editor(["--persist"])
  await editor.initialize()
  for (const [index, id] of ids.entries()) {
    expect((await editor.newSession()).sessionId).toBe(id)
    expect((await world.turn(editor, id, "Go", `Reply ${index}.`)).sessionId).toBe(id)
  }
  await editor.request("logout", {})
  expect((await world.agent.nth("logout")).params).toEqual({})
  await editor.close()
  await world.command("shutdown", "--force")

  const next = world.editor(["--persist"])
  await next.initialize()
  const { sessions } = await next.request<{ sessions: Array<{ sessionId: string }> }>("session/list", {})
  expect(sessions.map(({ sessionId }) => sessionId).toSorted()).toEqual(ids.toSorted())
  for (const [index, id] of ids.entries()) {
    await next.loadSession(id)
    expect(next.text(id)).toBe(`Reply ${index}.`)
  }
})

it("a call on a closed session names the agent's present id for it", async () => {
  const world = await startWorld()
  world.agent.handle("_vendor/ask", ({ sessionId }) => ({ sessionId }))
  const { editor, id } = await world.open()
  const next = await reopen(world, editor, id)
  const { sessionId: present } = await world.turn(next, id, "One")
  await next.close()
  const last = world.editor()
  await last.initialize()
  expect(present).not.toBe(id)
  expect(await last.request("_vendor/ask", { sessionId: id })).toEqual({ sessionId: id })
  expect((await world.agent.nth("_vendor/ask")).params).toEqual({ sessionId: present })
  last.notify("_vendor/tell", { sessionId: id })
  expect((await world.agent.nth("_vendor/tell")).params).toEqual({ sessionId: present })
})

it("deletes a session that is not open, in the agent too, without reading its history", async () => {
  const world = await startWorld()
  const { agent } = world
  agent.introduction = { ...agent.introduction, agentCapabilities: { sessionCapabilities: { delete: {} } } }
  agent.handle("session/delete", () => ({}))
  const { editor, id } = await world.open([])
  const { sessionId } = await world.turn(editor, id, "One")
  await editor.close()
  await world.command("shutdown")
  const sessions = join(world.root, "state", "store", "sessions")
  const file = join(
    sessions,
    (await readdir(sessions)).find((name) => name.endsWith(".history"))!,
  )
  // A read of the history would find this damage, and fail.
  await writeFile(file, (await readFile(file, "utf8")).replace('"keep"', '"kept"'))

  const next = world.editor([])
  await next.initialize()
  await next.request("session/delete", { sessionId: id })
  expect(agent.all("session/delete")).toMatchObject([{ params: { sessionId } }])
  expect(await readdir(sessions)).not.toContain(basename(file))
})
