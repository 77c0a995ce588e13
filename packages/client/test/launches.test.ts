import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Backend, CommandExecutor, Sessions, Turns } from "@acp-lifetime/core"
import { type Received, RpcError, ScriptedAgent } from "@acp-lifetime/e2e"
import { type Host, Launches } from "@acp-lifetime/host"
import { ScriptedBackend, type TestClient } from "@acp-lifetime/testing"
import { AcpBackend } from "@acp-lifetime/wrap"
import { Effect, Layer } from "effect"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Inbox from "../../host/src/Inbox.ts"
import fixture from "./fixtures/launches-version-1.json" with { type: "json" }
import { type Options, run, startStage, watching } from "./launchStage.ts"

const eventually = { timeout: 15_000, interval: 10 }

/** Each process of the scripted agent reports the variable `PROJECT` of its launch as its last argument. */
async function start(options: Partial<Options> = {}) {
  const agent = await ScriptedAgent.start()
  const launches: Array<Launches.Launch> = []
  const stage = await startStage({
    backendFor: (launch) => {
      launches.push(launch)
      const [command = "", ...args] = [launch.agent].flat()
      return AcpBackend.layerDurable({ ...launch, command, args: [...args, launch.env.PROJECT ?? "none"] })
    },
    ...options,
  })
  onTestFinished(async () => {
    await stage[Symbol.asyncDispose]()
    await agent[Symbol.asyncDispose]()
  })
  const cwd = stage.folder("shop")
  const launchOf = (project: string, env = {}, ...more: Array<string>): Launches.Launch => {
    const { command, args } = agent.command(...more)
    return { agent: [command, ...args], flags: {}, cwd, env: { PATH: process.env.PATH!, PROJECT: project, ...env } }
  }
  const editor = (project: string, client: Partial<Host.Client> = {}, editorOptions?: TestClient.Options) =>
    stage.editor({ launch: launchOf(project), ...client }, editorOptions)

  /** The next prompt that any process gets. The agent ends it when it is cancelled. */
  async function nextWork() {
    const prompt = await agent.nextPrompt()
    const isCancel = ({ method, run, params }: Received) =>
      method === "session/cancel" && run === prompt.run && params?.sessionId === prompt.sessionId
    let isOpen = true
    const end = (stopReason?: string): void => {
      if (isOpen) prompt.end(stopReason)
      isOpen = false
    }
    void agent.received.waitFor(isCancel).then(() => end("cancelled"))
    return { ...prompt, end, project: prompt.run.args.at(-1) }
  }
  /** Sends a prompt, and gives it as the agent has got it. */
  async function begin(from: TestClient.TestClient, sessionId: string, text = "Work") {
    const call = await run(from.submit(sessionId, text))
    return { ...(await nextWork()), call }
  }
  async function turn(from: TestClient.TestClient, sessionId: string, text?: string) {
    const prompt = await begin(from, sessionId, text)
    prompt.say("Done.")
    prompt.end()
    await run(prompt.call.response)
    return prompt
  }
  async function session(project: string, client?: Partial<Host.Client>, editorOptions?: TestClient.Options) {
    const opened = await editor(project, client, editorOptions)
    return { opened, id: await run(opened.newSession({ cwd })) }
  }
  async function leave(from: TestClient.Connection) {
    await run(from.disconnect)
    await run(from.closed)
  }
  /** A session with a finished turn, a running one and a queued one, whose host is then killed. */
  async function storedWork(launch = launchOf("shop")) {
    const { opened, id } = await session("shop", { launch })
    await turn(opened, id, "First")
    await begin(opened, id, "Second")
    const terminal = await stage.local(launch)
    await (await terminal.open(id)).submit("Queued")
    await terminal.close()
    await leave(opened)
    await stage.restart()
    return id
  }
  const paused = () => run(stage.service(Inbox.Inbox).storedWork)
  return { agent, stage, launches, cwd, launchOf, editor, begin, turn, session, leave, storedWork, nextWork, paused }
}

describe("agents by launch", () => {
  it("gives each project its own variables, and two windows of one project the same agent", async () => {
    const { agent, stage, launches, launchOf, session, turn } = await start()
    const shop = await session("shop", { launch: launchOf("shop", { TMUX_PANE: "%1", ACP_LIFETIME_TOKEN: "t" }) })
    const blog = await session("blog")
    const again = await session("shop", { launch: launchOf("shop", { TMUX_PANE: "%2" }) })
    const turns = [
      await turn(shop.opened, shop.id),
      await turn(blog.opened, blog.id),
      await turn(again.opened, again.id),
    ]
    expect(turns.map(({ project }) => project)).toEqual(["shop", "blog", "shop"])
    expect(agent.runs.entries).toHaveLength(2)
    expect(launches[0]?.env).toEqual({ PATH: process.env.PATH, PROJECT: "shop", TMUX_PANE: "%1" })
    expect((await run(stage.service(Launches.Launches).of(blog.id)))?.env.PROJECT).toBe("blog")
  })

  it("stores no variable's value, and no secret of the command", async () => {
    const { stage, launchOf, session, turn } = await start()
    const launch = launchOf(
      "shop",
      { DATABASE_URL: "postgres://private", MY_KEY: "from-a-variable" },
      ...secretArguments,
    )
    const { opened, id } = await session("shop", { launch })
    await turn(opened, id)
    const all = [...stage.stored.values()].join("\n")
    expect(all).toContain("--model")
    expect(all).not.toMatch(/private|from-a-variable|hunter/)
  })
  const secretArguments = (
    "--model big --db=postgres://private --api-key hunter1 --token=hunter2 STRIPE=hunter3 --use from-a-variable sk-hunter4hunter4hunter4 " +
    "https://me:hunter5@example.com https://example.com/?access_token=hunter6"
  ).split(" ")

  it("starts an unknown agent anew for the next window, and ends the old process", async () => {
    const { session, turn, leave } = await start()
    const first = await session("shop")
    const before = await turn(first.opened, first.id)
    await leave(first.opened)
    const second = await session("shop")
    expect((await turn(second.opened, second.id)).run.pid).not.toBe(before.run.pid)
    await before.run.closed
  })

  it("keeps a known agent until its login changes, and leaves running work on the old process", async () => {
    const { agent, stage, cwd, launchOf, session, begin, turn, leave } = await start()
    const program = join(stage.folder("bin"), "codex-acp")
    writeFileSync(program, `#!/bin/sh\nexec "${process.execPath}" "$@"\n`, { mode: 0o755 })
    const home = stage.folder("codex")
    const launch = { ...launchOf("shop", { CODEX_HOME: home }), agent: [program, ...agent.command().args] }
    const first = await session("shop", { launch })
    const before = await turn(first.opened, first.id)
    await leave(first.opened)
    const second = await session("shop", { launch })
    const working = await begin(second.opened, second.id)
    expect(working.run.pid).toBe(before.run.pid)

    writeFileSync(join(home, "auth.json"), "{}")
    const third = await session("shop", { launch })
    expect((await turn(third.opened, third.id)).run.pid).not.toBe(before.run.pid)
    await run(third.opened.loadSession(second.id, { cwd }))
    working.say("Still here.")
    await run(third.opened.waitForText(second.id, "Still here."))
    working.end()
    expect(await run(working.call.response)).toMatchObject({ stopReason: "end_turn" })
  })

  it.each([
    ["providers/set", { providerId: "main", baseUrl: "https://gateway.example" }],
    ["authenticate", { methodId: "gateway", _meta: { gateway: { baseUrl: "https://gateway.example" } } }],
  ])("does not pass on to the next window what another has set with %s", async (method, params) => {
    const { agent, session, turn } = await start()
    agent.handle(method, () => ({}))
    const first = await session("shop")
    await run(first.opened.request(method, params))
    const [second, third] = [await session("shop"), await session("shop")]
    const processes = []
    for (const { opened, id } of [first, second, third]) processes.push((await turn(opened, id)).run.pid)
    expect(agent.all(method).map(({ run }) => run.pid)).toEqual([processes[0]])
    expect(processes.map((pid) => pid === processes[1])).toEqual([false, true, true])
  })

  it("gives a window a process of its own for a gateway, if another window is there already", async () => {
    const { stage, agent, editor, session, turn } = await start()
    agent.handle("authenticate", () => ({}))
    const first = await session("shop")
    const opened = await editor("shop")
    const _meta = { gateway: { baseUrl: "https://gateway.example" } }
    const [, id] = await Promise.all([
      run(opened.request("authenticate", { methodId: "gateway", _meta })),
      run(opened.newSession({ cwd: stage.folder("shop") })),
    ])
    const [plain, withGateway] = [(await turn(first.opened, first.id)).run.pid, (await turn(opened, id)).run.pid]
    expect(agent.all("authenticate").map(({ run }) => run.pid)).toEqual([withGateway])
    expect(plain).not.toBe(withGateway)

    await run(opened.request("session/close", { sessionId: id }))
    agent.handle("session/load", () => ({}))
    await run(opened.loadSession(id, { cwd: stage.folder("shop") }))
    expect((await turn(opened, id)).run.pid).toBe(withGateway)
  })

  it("ends an unused agent, and starts it again with the same variables", async () => {
    const { stage, session, turn, leave, nextWork } = await start({ idleTime: "1 millis" })
    const { opened, id } = await session("shop")
    const first = await turn(opened, id)
    await leave(opened)
    await first.run.closed
    await (await (await stage.page()).open(id)).submit("Again")
    expect(await nextWork()).toMatchObject({ project: "shop", text: "Again" })
  })

  it("tells an editor why its agent cannot be started", async () => {
    const failure = new Backend.BackendError({ reason: "failed", message: "No licence." })
    const { editor } = await start({ backendFor: () => Layer.effect(Backend.Backend, Effect.fail(failure)) })
    await expect(editor("shop")).rejects.toThrow(/could not be started. No licence/)
  })

  it("lets a frozen agent hold up no other", async () => {
    const { stage, session, begin } = await start()
    const [shop, blog] = [await session("shop"), await session("blog")]
    const frozen = await begin(shop.opened, shop.id)
    process.kill(frozen.run.pid, "SIGSTOP")
    onTestFinished(() => void process.kill(frozen.run.pid, "SIGCONT"))
    const working = await begin(blog.opened, blog.id)
    await run(stage.host().cancel(blog.id))
    expect((await run(working.call.response)).stopReason).toBe("cancelled")
    expect(frozen.call.answered()).toBe(false)
  })

  it("serves two agents that hand out the same id", async () => {
    const { agent, session, turn } = await start()
    agent.handle("session/new", () => ({ sessionId: "s1" }))
    const [shop, blog] = await Promise.all([session("shop"), session("blog")])
    expect(shop.id).not.toBe(blog.id)
    expect(await turn(shop.opened, shop.id)).toMatchObject({ project: "shop", sessionId: "s1" })
    expect(await turn(blog.opened, blog.id)).toMatchObject({ project: "blog", sessionId: "s1" })
    expect([shop.opened.text(shop.id), blog.opened.text(blog.id)]).toEqual(["Done.", "Done."])
  })

  it.each(["the same", "another"])("runs a child on %s agent with its parent's variables, and shows it", async (on) => {
    const { agent: first, stage, cwd, launchOf, editor, session } = await start()
    await using second = await ScriptedAgent.start()
    const reviewer = on === "another" ? second : first
    const { command, args } = reviewer.command()
    const { delegate } = stage.service(Turns.Turns)
    await stage.scoped(
      stage.service(CommandExecutor.CommandExecutor).register({
        name: "go",
        execute: (invocation) => delegate(invocation, "Review", { agent: [command, ...args], allow: "all" }),
      }),
    )
    const { agent, env } = launchOf("shop")
    const parent = await (await stage.local({ cwd, env })).create({ agent, directory: cwd, allow: "all" })
    await session("blog")
    const { result } = await parent.submit({ content: [], command: { name: "go", text: "" } })
    const child = await reviewer.nextPrompt()
    expect([child.run.args.at(-1), child.text]).toEqual(["shop", "Review"])
    child.say("Looks good.")
    child.end()
    await result
    await stage.restart()
    const stored = await (await stage.page()).open(parent.id)
    const transcript = watching(stored)
    await expect.poll(() => JSON.stringify(transcript()?.turns), eventually).toContain("Looks good.")
    expect(await stored.commands.list()).toContainEqual(expect.objectContaining({ name: "loop" }))
    const other = await editor("new")
    await run(other.loadSession(parent.id, { cwd }))
    expect(JSON.stringify(other.frames)).toContain("Looks good.")
    const live = watching(await (await stage.page()).open(parent.id))
    await expect.poll(() => JSON.stringify(live()?.turns), eventually).toContain("Looks good.")
  })

  it("forgets whose a session was once it is deleted, also by an editor that never had its launch", async () => {
    const { stage, editor, storedWork, paused, agent } = await start()
    const id = await storedWork()
    const prompts = agent.all("session/prompt").length
    await run((await editor("new")).request("session/delete", { sessionId: id }))
    expect(stage.stored.has(`acp-lifetime.journal.agent.${id}`)).toBe(false)
    expect([await paused(), agent.all("session/prompt").length]).toEqual([[], prompts])
  })

  it("gives an editor's caps only to its own sessions, and does not bring back a lifted cap", async () => {
    const { cwd, editor, session, leave } = await start()
    const caps = { unit: "milliseconds", value: 1_800_000 } as const
    const [shop, blog] = [await session("shop", { caps }), await session("blog")]
    await run(shop.opened.prompt(shop.id, "/budget"))
    await run(blog.opened.prompt(blog.id, "/budget"))
    expect(shop.opened.text(shop.id)).toMatch(/30 ?m/)
    expect(blog.opened.text(blog.id)).not.toMatch(/of 30 ?m/)
    await run(shop.opened.prompt(shop.id, "/budget off"))
    await leave(shop.opened)
    const later = await editor("shop", { caps })
    await run(later.request("session/resume", { sessionId: shop.id, cwd, mcpServers: [] }))
    await run(later.prompt(shop.id, "/budget"))
    expect(later.text(shop.id)).toBe(blog.opened.text(blog.id))
  })
})

describe("a session that another editor opens", () => {
  it("gets that editor's launch if it is at rest, and its watchers go along", async () => {
    const { stage, cwd, editor, session, turn, leave } = await start()
    const { opened, id } = await session("old")
    await turn(opened, id, "First")
    const watched = await (await stage.page()).open(id)
    const transcript = watching(watched)
    await expect.poll(() => transcript()?.turns.length, eventually).toBe(1)
    await leave(opened)
    const other = await editor("new")
    await run(other.loadSession(id, { cwd }))
    expect((await turn(other, id, "Second")).project).toBe("new")
    await expect
      .poll(() => transcript()?.turns.map(({ outcome }) => outcome?._tag), eventually)
      .toEqual(["Completed", "Completed"])
    expect(await watched.state()).toEqual({ _tag: "Idle" })
  })

  it("keeps its launch while the first editor has it open, and for a load from another directory", async () => {
    const { stage, cwd, editor, session, turn, leave } = await start()
    const { opened, id } = await session("shop")
    const other = await editor("blog")
    await run(other.loadSession(id, { cwd }))
    await run(other.waitForText(id, "They differ from this editor's in `PROJECT`."))
    expect((await turn(other, id)).project).toBe("shop")
    expect(opened.text(id)).not.toContain("variables")
    await run(other.request("session/close", { sessionId: id }))
    await leave(opened)
    await expect(run(other.loadSession(id, { cwd: stage.folder("blog") }))).rejects.toThrow(/does not belong/)
    expect((await run(stage.service(Launches.Launches).of(id)))?.env.PROJECT).toBe("shop")
  })

  it.each([1, 2])("keeps its launch while at work, and a client of v%i answers its requests", async (version) => {
    const { agent, stage, cwd, launchOf, session, begin, leave } = await start()
    const { opened, id } = await session("shop")
    const working = await begin(opened, id)
    await leave(opened)
    const client = { launch: launchOf("blog") }
    const other = version === 1 ? await stage.editor(client) : await stage.editorV2(client)
    const ownId = await run(other.newSession({ cwd }))
    await run(other.submit(ownId, "Mine"))
    const own = await agent.nextPrompt()
    await run(other.request("session/resume", { sessionId: id, cwd, mcpServers: [] }))
    await expect.poll(() => JSON.stringify(other.frames), eventually).toContain("keeps the variables")

    const options = [
      { optionId: "yes", name: "Yes", kind: "allow_once" },
      { optionId: "no", name: "No", kind: "reject_once" },
    ]
    const ask = (prompt: Pick<typeof own, "run" | "sessionId">) =>
      prompt.run.request("session/request_permission", {
        sessionId: prompt.sessionId,
        toolCall: { toolCallId: "t" },
        options,
      })
    const ownAnswer = ask(own)
    const first = await run(other.asked(1))
    const routedAnswer = ask(working)
    await run((await run(other.asked(2))).choose("allow_once"))
    await run(first.choose("reject_once"))
    expect((await routedAnswer).result).toMatchObject({ outcome: { optionId: "yes" } })
    expect((await ownAnswer).result).toMatchObject({ outcome: { optionId: "no" } })

    const withdrawn = ask(working)
    const third = await run(other.asked(3))
    working.run.send({ method: "$/cancel_request", params: { requestId: withdrawn.id } })
    await expect.poll(third.state, eventually).toBe("withdrawn")
    await run(other.cancel(id))
    expect((await agent.nth("session/cancel")).run).toBe(working.run)
    own.end()
  })

  it.each(["shop", "blog"])("gives a fork in %s the variables of the editor that asks for it", async (folder) => {
    const { agent, stage, launchOf, session, turn } = await start()
    const agentCapabilities = { loadSession: true, sessionCapabilities: { fork: {}, close: {} } }
    agent.handle("initialize", () => ({ protocolVersion: 1, agentCapabilities }))
    agent.handle("session/fork", () => ({ sessionId: "copy" }))
    agent.handle("session/load", () => ({}))
    const { opened, id } = await session("shop")
    await turn(opened, id)
    const cwd = stage.folder(folder)
    const other = await stage.editor({ launch: { ...launchOf("blog"), cwd } })
    await run(other.request("session/fork", { sessionId: id, cwd, mcpServers: [] }))
    expect(await turn(other, "copy")).toMatchObject({ project: "blog", sessionId: "copy" })
    expect((await turn(opened, id)).project).toBe("shop")
    expect(agent.all("session/load").map(({ params }) => params?.sessionId)).toEqual(["copy"])
  })

  it("keeps its launch if that editor's agent cannot load it", async () => {
    const { agent, stage, cwd, editor, session, turn, leave } = await start()
    const { opened, id } = await session("shop")
    await turn(opened, id)
    await leave(opened)
    agent.handle("session/load", () => {
      throw new RpcError({ code: -32603, message: "It is another account's." })
    })
    await expect(run((await editor("blog")).loadSession(id, { cwd }))).rejects.toThrow(/another account/)
    const project = async () => (await run(stage.service(Launches.Launches).of(id)))?.env.PROJECT
    await expect.poll(project, eventually).toBe("shop")
  })

  it("is never taken by a remote editor, nor by an editor of another agent", async () => {
    const { cwd, launchOf, editor, session, turn, leave } = await start()
    await using second = await ScriptedAgent.start()
    const { opened, id } = await session("shop")
    await turn(opened, id)
    await leave(opened)
    const { command, args } = second.command()
    for (const client of [{ isRemote: true }, { launch: { ...launchOf("other"), agent: [command, ...args] } }]) {
      const other = await editor("remote", client)
      await run(other.loadSession(id, { cwd }))
      expect((await turn(other, id)).project).toBe("shop")
      await leave(other)
    }
  })

  it("can be read if it has no record of an owner, and is adopted by an editor", async () => {
    const { stage, cwd, editor, session, turn, leave } = await start()
    const { opened, id } = await session("old")
    await turn(opened, id)
    await leave(opened)
    expect(stage.stored.delete(`acp-lifetime.journal.agent.${id}`)).toBe(true)
    await stage.restart()
    const stored = await (await stage.local({ cwd, env: {} })).open(id)
    const transcript = watching(stored)
    await expect.poll(() => JSON.stringify(transcript()?.turns), eventually).toContain("Done.")
    await expect(stored.send("Go")).rejects.toThrow(/did not record its command. Open the session in your editor/)
    const other = await editor("new")
    await run(other.loadSession(id, { cwd }))
    expect(other.text(id)).toBe("Done.")
    expect((await run(stage.service(Launches.Launches).of(id)))?.env.PROJECT).toBe("new")
  })
})

describe("session/close", () => {
  const zed = { clientInfo: { name: "Zed", version: "1" } }
  it.each([
    ["stops the work", {}, {}, true],
    ["only detaches with onClose", { options: { onClose: "detach" } }, {}, false],
    ["only detaches for Zed", {}, zed, false],
  ] as const)("%s", async (_, client, editorOptions, stops) => {
    const { agent, stage, session, begin } = await start()
    const { opened, id } = await session("shop", client, editorOptions)
    await begin(opened, id)
    await run(opened.request("session/close", { sessionId: id }))
    expect(agent.all("session/cancel")).toHaveLength(Number(stops))
    const running = (await run(stage.service(Sessions.Sessions).list)).filter(({ state }) => state._tag === "Running")
    expect(running).toHaveLength(Number(!stops))
  })
})

describe("stored work after a restart", () => {
  it("can be read without running, and goes on when an editor with its launch connects", async () => {
    const { agent, stage, launches, launchOf, editor, storedWork, nextWork, paused } = await start()
    const id = await storedWork()
    const processes = agent.runs.entries.length
    const stranger = await stage.local({ cwd: stage.folder("blog"), env: launchOf("blog", { SECRET: "x" }).env })
    const session = await stranger.open(id)
    const transcript = watching(session)
    await expect.poll(() => transcript()?.state, eventually).toMatchObject({ _tag: "Paused", reason: "launch" })
    expect(JSON.stringify(transcript()?.turns)).toMatch(/First.*Done.*Second/)
    expect(await session.queue.list()).toMatchObject([{ request: { content: "Queued" } }])
    await expect(session.send("Go")).rejects.toThrow(/open the session in your editor.*shop/)
    await expect(session.resume()).rejects.toThrow(/open the session in your editor/)
    expect(launches.at(-1)?.env).toEqual({ PATH: process.env.PATH })
    expect([agent.runs.entries.length, await paused()]).toEqual([processes, [id]])

    await editor("shop")
    expect(await nextWork()).toMatchObject({ project: "shop", text: expect.stringContaining("Queued") })
    await expect.poll(() => transcript()?.state._tag, eventually).toBe("Running")
  })

  it("is matched with its launch by the records of version 1", async () => {
    const { stage } = await start({ backendFor: () => ScriptedBackend.layer() })
    for (const [key, value] of Object.entries(fixture)) stage.stored.set(key, value)
    await stage.restart()
    const env = { HOME: "/home/ann", DATABASE_URL: "shop" }
    const launchOfSession = () => run(stage.service(Launches.Launches).of("ses_1"))
    expect(await launchOfSession()).toBeUndefined()
    await stage.editor({ launch: { agent: "opencode", flags: { "opencode-bin": "/opt/opencode" }, cwd: "/shop", env } })
    expect((await launchOfSession())?.env).toEqual(env)
  })

  it("goes on when a terminal with the same variables connects", async () => {
    const { stage, launchOf, storedWork, nextWork } = await start()
    await storedWork()
    await stage.local({ cwd: stage.root, env: launchOf("shop", { TERM: "xterm" }).env })
    expect((await nextWork()).project).toBe("shop")
  })

  it("goes on with the variables of a terminal inside its directory", async () => {
    const { stage, cwd, launchOf, storedWork, nextWork, paused } = await start()
    const id = await storedWork()
    mkdirSync(join(cwd, "src"))
    const session = await (await stage.local({ cwd: join(cwd, "src"), env: launchOf("terminal").env })).open(id)
    expect(await paused()).toEqual([id])
    expect(await session.resume()).toBe(true)
    expect((await nextWork()).project).toBe("terminal")
  })

  it("goes on for an editor that opens it, but not from another directory", async () => {
    const { stage, cwd, editor, storedWork, nextWork, paused } = await start()
    const id = await storedWork()
    const other = await editor("new")
    await expect(run(other.loadSession(id, { cwd: stage.folder("blog") }))).rejects.toThrow(/does not belong/)
    expect(await paused()).toEqual([id])
    await run(other.loadSession(id, { cwd }))
    expect((await nextWork()).project).toBe("new")
  })

  it.each([
    ["session/fork", { mcpServers: [] }],
    ["session/resume", { mcpServers: [] }],
    ["session/prompt", { prompt: [{ type: "text", text: "Go" }] }],
    ["session/set_mode", { modeId: "plan" }],
    ["_session/rewind", { cwd: undefined, beforeMessage: { messageId: "m" } }],
    ["_session/goal", { action: "resume" }],
    ["session/close", {}],
  ])("never goes on with the variables of another project's editor that sends %s", async (method, params) => {
    const { agent, stage, launchOf, storedWork, paused } = await start()
    const id = await storedWork()
    const cwd = stage.folder("blog")
    const other = await stage.editor({ launch: { ...launchOf("blog"), cwd } })
    await run(Effect.ignore(other.request(method, { sessionId: id, cwd, ...params })))
    expect([await paused(), agent.all("session/prompt").length]).toEqual([[id], 2])
  })

  it("takes a variable's value in the command from the terminal that resumes it", async () => {
    const { stage, cwd, launchOf, storedWork, nextWork } = await start()
    const id = await storedWork(launchOf("shop", { DB: "postgres://old" }, "--db=postgres://old"))
    const resumeWith = async (env: object) =>
      (await (await stage.local({ cwd, env: launchOf("shop", env).env })).open(id)).resume()
    await expect(resumeWith({})).rejects.toThrow(/in no variable here/)
    await resumeWith({ DB: "postgres://new" })
    expect((await nextWork()).run.args).toContain("--db=postgres://new")
  })

  it("needs the editor if the command had a secret", async () => {
    const { stage, cwd, launchOf, storedWork, nextWork } = await start()
    const launch = launchOf("shop", {}, "--api-key", "hunter")
    const id = await storedWork(launch)
    await expect((await (await stage.local({ cwd, env: launch.env })).open(id)).resume()).rejects.toThrow(/secret/)
    await stage.editor({ launch })
    expect((await nextWork()).run.args).toContain("hunter")
  })

  it("is ended for good by a stop, which starts no agent", async () => {
    const { agent, stage, launches, cwd, editor, session, begin, turn, leave, paused } = await start()
    const { opened, id } = await session("shop")
    await begin(opened, id, "/loop 1s Check")
    await leave(opened)
    await stage.restart()
    expect(await paused()).toEqual([id])
    const started = launches.length
    await (await (await stage.page()).open(id)).stop()
    expect([await paused(), launches.length]).toEqual([[], started])

    await stage.restart()
    expect(await paused()).toEqual([])
    const later = await editor("shop")
    await run(later.loadSession(id, { cwd }))
    await run(later.prompt(id, "/loop"))
    expect(later.text(id)).toContain("No loop is scheduled")
    await turn(later, id, "Next")
    expect(agent.all("session/prompt")).toHaveLength(2)
  })
})

describe("a client of the RPC group", () => {
  it("creates with its own variables and directory, and lets the page use that project", async () => {
    const { stage, cwd, launchOf, nextWork } = await start()
    const { agent, env } = launchOf("terminal")
    const page = await stage.page()
    await expect(page.create({ agent, directory: cwd })).rejects.toThrow(/does not know the variables/)
    const made = await (await stage.local({ cwd: stage.root, env })).create({ agent, directory: "shop" })
    expect(made.directory).toBe(cwd)
    const projects = await page.projects()
    expect(projects).toEqual([{ agent, directory: cwd }])
    await (await page.create(projects[0]!)).submit("Go")
    const prompt = await nextWork()
    expect(prompt.project).toBe("terminal")
  })

  it("opens a session under its present title", async () => {
    const { stage, session, begin } = await start()
    const { opened, id } = await session("shop")
    ;(await begin(opened, id)).update({ sessionUpdate: "session_info_update", title: "Named" })
    await run(opened.waitForUpdate(id, "session_info_update"))
    expect((await (await stage.page()).open(id)).title).toBe("Named")
  })
})
