/** The built command on the real OpenCode, driven by the SDK's own v2 client. */
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { createWebSocketStream } from "@agentclientprotocol/sdk/experimental/ws-client"
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest"
import { WebSocket } from "ws"
import { builtCommand, choose, Editor, Latch, Log, spawnLines } from "../../src/index.ts"
import { isRunning, linesOf, listen } from "../cliSupport.ts"
import { jobText, kill, said, soon, startWorld, type World } from "../host/support.ts"
import { type Client, launchV2, overSdkStream } from "./client.ts"

let world: World
beforeAll(async () => {
  world = await startWorld()
})
afterAll(() => world.close())

const jobReplies = ["One a.One b.", "Two.", "Three a.Three b."]
const stateOf = (client: Client, id: string) => client.view(id)?.state?.state

it("loads the code of v2, and the SDK's, only when a client asks for that version", async () => {
  const record = join(world.sandbox.root, "loaded")
  const hook = `import { appendFileSync } from "node:fs"; import { registerHooks } from "node:module"
    registerHooks({ load: (url, context, next) => (appendFileSync(${JSON.stringify(record)}, url + "\\n"), next(url, context)) })`
  await using server = await listen(() => {})
  const launch = world.launch([])
  const args = [
    "--import",
    `data:text/javascript,${encodeURIComponent(hook)}`,
    builtCommand,
    "opencode",
    "--ephemeral",
    "--server",
    server.url,
  ]
  await using editor = new Editor({ ...launch, args })
  /** The first name is only in the agent's code for v2. The SDK's has the second too. */
  const loaded = () => {
    const files = linesOf(record).filter((url) => url.startsWith("file:"))
    const code = files.map((url) => readFileSync(new URL(url), "utf8")).join()
    return ["local-commands", "replay_complete"].map((name) => code.includes(name))
  }
  await editor.initialize()
  expect(loaded()).toEqual([false, false])
  await editor.request("initialize", { protocolVersion: 2, info: { name: "test", version: "1" } })
  expect(loaded()).toEqual([true, true])
})

describe("on stdio", () => {
  let client: Client
  beforeAll(async () => {
    client = await launchV2(world.launch([]))
  })
  afterAll(() => client[Symbol.asyncDispose]())

  it("shows a thought, an edit, a shell and a failure, and replays the same", async () => {
    const id = await client.newSession()
    const path = await world.sandbox.write("notes.txt", "one\ntwo\n")
    const script = world.model.script([
      [{ reasoning: "Hm" }, { tool: "edit", input: { path, oldString: "two", newString: "2" } }],
      { tool: "shell", input: { command: "echo é; exit 3" } },
      "Done.",
      { status: 400, body: { error: { message: "No such model" } } },
    ])
    const first = await client.prompt(id, script.marker)
    expect(await client.idleAfter(id, first)).toMatchObject({ stopReason: "end_turn", usage: { totalTokens: 45 } })
    expect(await client.idleAfter(id, await client.prompt(id, "Again"))).toMatchObject({
      stopReason: "error",
      error: { message: expect.stringContaining("No such model") },
    })
    const shown = (from: number) => {
      const ended = client
        .updates(id)
        .slice(from)
        .filter((update) => Object(update).status === "completed")
      const [edit, shell] = ended.map((update) => Object(update).content)
      return [client.chat(id), edit.at(-1), client.view(id)?.terminal(shell[0].terminalId)]
    }
    const live = shown(0)
    expect(live).toMatchObject([
      [`> ${script.marker}`, "Hm", "Done.", "> Again"],
      { changes: [{ operation: "modify", path }], patch: { text: expect.stringContaining("-two\n+2\n") } },
      { output: "é\n", exitStatus: { exitCode: 3 } },
    ])
    const before = client.updates(id).length
    await client.resume(id, "replay")
    const [chat, ...calls] = live
    expect(shown(before)).toEqual([[...chat, expect.stringMatching(/^The turn failed.*No such model/)], ...calls])
  })

  it("lists shells and subagents in the background, spares them in a Cancel, stops one at a time, and the rest on close", async () => {
    const id = await client.newSession()
    const file = (name: string) => join(world.sandbox.root, name)
    const shell = (name: string) => {
      const wait = `while [ ! -e ${file(`${name}.end`)} ]; do sleep 0.05; done`
      const command = `echo $$ > ${file(name)}; echo ${name} is up; ${wait}; echo bye; exit 3`
      return { tool: "shell", input: { command, background: true } }
    }
    const children = [0, 1].map(() => world.model.script([["Looking.", { hold: new Latch() }]]))
    const subagents = children.map(({ marker }) => ({
      tool: "subagent",
      input: { agent: "general", description: marker, prompt: marker, background: true },
    }))
    const steps = [shell("ends"), shell("stopped"), shell("left"), ...subagents, ["Waiting.", { hold: new Latch() }]]
    const script = world.model.script((_request, index) => steps[index] ?? "Noted.")
    const messageId = await client.prompt(id, script.marker)
    await client.until(() => client.chat(id).includes("Waiting."))
    await client.agent.notify("session/cancel", { sessionId: id })
    expect((await client.idleAfter(id, messageId)).stopReason).toBe("cancelled")

    const [ends = "", stopped = "", left = "", firstChild = "", secondChild = ""] = client.listed(id)
    const terminal = (terminalId: string) => client.view(id)?.terminal(terminalId)
    await client.until(() => [ends, stopped, left].every((each) => terminal(each)?.output.endsWith(" is up\n")))
    await client.until(() => [firstChild, secondChild].every((each) => client.chat(each).includes("Looking.")))
    const isAlive = (name: string) => isRunning(Number(readFileSync(file(name), "utf8")))
    expect(["ends", "stopped", "left"].map(isAlive)).toEqual([true, true, true])
    const rests = (...listed: Array<string>) =>
      client.until(() => stateOf(client, id) === "idle" && client.listed(id).join() === listed.join())

    await client.agent.request("terminal/cancel", { sessionId: id, terminalId: stopped })
    await rests(ends, left, firstChild, secondChild)
    await expect.poll(() => isAlive("stopped"), soon).toBe(false)

    await client.agent.notify("session/cancel", { sessionId: firstChild })
    await rests(ends, left, secondChild)
    expect([client.states(firstChild).at(-1), await (await children[0]!.request()).outcome]).toEqual([
      "cancelled",
      "aborted",
    ])

    writeFileSync(file("ends.end"), "")
    await rests(left, secondChild)
    expect(terminal(ends)).toEqual({ output: "ends is up\nbye\n", exitStatus: { exitCode: 3 } })

    await client.resume(id, "replay")
    expect([client.listed(id), stateOf(client, secondChild), isAlive("left")]).toEqual([
      [left, secondChild],
      "running",
      true,
    ])
    await client.agent.request("session/close", { sessionId: id })
    expect(await (await children[1]!.request()).outcome).toBe("aborted")
    await expect.poll(() => isAlive("left"), soon).toBe(false)
  })

  it("runs a command as one span, lets a prompt steer it, and knows their keys after a restart", async () => {
    const id = await client.newSession()
    const hello = world.model.script(["Hi."])
    const held = new Latch()
    const steer = world.model.script([["So ", { hold: held }, "far."], "Steered."])
    const job = world.job("asking")
    const sent = [hello.marker, job.prompt, steer.marker, "Use tabs"]
    const send = (index: number) => client.prompt(id, sent[index]!, `key ${index}`)
    const ids: Array<string> = []
    for (const index of [0, 1]) {
      ids.push(await send(index))
      await client.idleAfter(id, ids[index]!)
    }
    ids.push(await send(2))
    await held.reached
    const steering = send(3)
    await client.agent.request("session/list", {})
    held.open()
    ids.push(await steering)
    await client.idleAfter(id, ids[3]!)
    const chat = [
      `> ${sent[0]}`,
      "Hi.",
      `> ${sent[1]}`,
      ...jobReplies,
      `> ${sent[2]}`,
      "So far.",
      "> Use tabs",
      "Steered.",
    ]
    expect(client.chat(id)).toEqual(chat)
    expect(client.states(id).slice(2, 6)).toEqual(["running", "requires_action", "running", "end_turn"])

    const calls = world.model.requests.length
    await client[Symbol.asyncDispose]()
    client = await launchV2(world.launch([]))
    await client.resume(id, "state only")
    for (const index of ids.keys()) expect(await send(index)).toBe(ids[index])
    expect([client.chat(id), client.states(id)]).toEqual([[], ["idle"]])
    await client.resume(id, "replay")
    const users = [...client.view(id)!.messages.values()].filter(({ role }) => role === "user")
    expect([client.chat(id), users.map(({ messageId }) => messageId)]).toEqual([chat, ids])
    expect([world.model.requests.length, job.notes()]).toEqual([calls, ["start", "gap", "end"]])
  })
})

it("with --persist, shows the next editor that a command waits for the user, and says `unknown` when the host dies", async () => {
  const launch = world.launch(["--persist"])
  const first = await launchV2(launch, { shared: true, beforeAllowing: () => new Promise(() => {}) })
  const id = await first.newSession()
  const job = world.job("asking")
  const messageId = await first.prompt(id, job.prompt, "key")
  await first.until(() => stateOf(first, id) === "requires_action")
  await kill(first)
  await first.verify()

  await using second = await launchV2(launch, { shared: true })
  await second.resume(id, "replay")
  expect(await second.prompt(id, job.prompt, "key")).toBe(messageId)
  await second.idleAfter(id, messageId)
  expect(second.states(id)).toEqual(["requires_action", "running", "end_turn"])
  expect([second.chat(id), job.toolRuns()]).toEqual([[`> ${job.prompt}`, ...jobReplies], 1])

  const cut = world.model.script((_request, index) => (index === 0 ? ["Cut", { hold: new Latch() }] : "Resumed."))
  const cutId = await second.prompt(id, cut.marker, "other key")
  await second.until(() => second.chat(id).includes("Cut"))
  process.kill(world.hostPids().at(-1)!, "SIGKILL")
  await second.until(() => second.updates(id).some(({ sessionUpdate }) => sessionUpdate === "notice"))
  expect(second.states(id).slice(3, 5)).toEqual(["running", "unknown"])
  await second.until(() => stateOf(second, id) === "idle")
  expect(await second.prompt(id, cut.marker, "other key")).toBe(cutId)
  const after = world.model.script(["After."])
  await second.idleAfter(id, await second.prompt(id, after.marker))
  expect(second.chat(id).slice(-2)).toEqual([`> ${after.marker}`, "After."])
  await world.command("shutdown", "--force")
})

it("with --listen, shares one session between v2 on a WebSocket, v2 through `connect`, and v1", async () => {
  const lines = new Log<string>()
  const env = { ACP_LIFETIME_TOKEN: "a token for this test alone, and a long one" }
  const host = spawnLines(world.launch(["--listen", "127.0.0.1:0"], env), (line) => lines.push(line))
  void host.exited.then(() => lines.end(new Error(host.stderr())))
  onTestFinished(async () => {
    await world.closeEditors()
    host.signal("SIGTERM")
    await host.reap()
  })
  const url = await lines.waitFor(() => true)
  const never = { shared: true, beforeAllowing: () => new Promise(() => {}) }
  const stream = createWebSocketStream(url, {
    WebSocket,
    headers: { Authorization: `Bearer ${env.ACP_LIFETIME_TOKEN}` },
  })
  await using direct = await launchV2(overSdkStream(stream, world.sandbox.project), never)
  await using bridged = await launchV2(world.launch(["connect", url], env), never)
  const v1 = world.editor(["connect", url], env)
  await v1.initialize()
  const id = await direct.newSession()
  await Promise.all([bridged.resume(id, "replay"), v1.loadSession(id)])

  const blocked = () =>
    Promise.all([direct, bridged].map((each) => each.until(() => stateOf(each, id) === "requires_action")))
  v1.onPermission(async (...request) => (await blocked(), choose("allow_once")(...request)))
  const job = world.job("asking")
  await bridged.idleAfter(id, await bridged.prompt(id, job.prompt))
  const held = world.model.script([["Held.", { hold: new Latch() }]])
  const answer = v1.prompt(id, held.marker)
  await direct.until(() => direct.chat(id).includes("Held."))
  await direct.agent.notify("session/cancel", { sessionId: id })
  expect(await answer).toMatchObject({ stopReason: "cancelled" })

  for (const each of [direct, bridged]) {
    await each.until(() => each.states(id).includes("cancelled"))
    expect(each.chat(id)).toEqual([`> ${job.prompt}`, ...jobReplies, `> ${held.marker}`, "Held."])
    expect(each.states(id).slice(-6)).toEqual([
      "running",
      "requires_action",
      "running",
      "end_turn",
      "running",
      "cancelled",
    ])
  }
  expect(said(v1, id)).toBe(`${jobText}Held.`)
  expect(v1.updates(id, "user_message_chunk")).toMatchObject([{ content: { text: job.prompt } }])
})
