import { rm, symlink } from "node:fs/promises"
import { join } from "node:path"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { describe, expect, it } from "vitest"
import { choose, type Editor, scriptedTitle, startServer } from "../../src/index.ts"
import { serveMcp } from "./mcpServer.ts"
import { differs, reload, settled, type Side, turn, usePair } from "./pair.ts"
import { ask, calling, ofType, permissions, said } from "./scripts.ts"

const limit = { context: 200_000, output: 8000 }
const variants = ["low", "high"].map((reasoningEffort) => ({
  id: `very-${reasoningEffort}`,
  settings: { reasoningEffort },
}))
const pair = usePair({
  permissions: [ask("external_directory")],
  models: { "lab/deep": { name: "Deep", limit, variants } },
})

/** Makes a directory that OpenCode has not loaded yet. */
async function directory({ sandbox }: Side, name: string): Promise<string> {
  await sandbox.write(join(name, "file"), "Text")
  return join(sandbox.project, name)
}

const list = (editor: Editor, params: Acp.ListSessionsRequest) =>
  editor.request<Acp.ListSessionsResponse>("session/list", params)
const setOption = (editor: Editor, sessionId: string, configId: string, value: string) =>
  editor.request<Acp.SetSessionConfigOptionResponse>("session/set_config_option", { sessionId, configId, value })
const values = ({ configOptions }: Acp.LoadSessionResponse) => configOptions?.map(({ currentValue }) => currentValue)

it("initialize offers the same abilities and login", async () => {
  const { result } = await pair.same(async ({ editor, greeting: { agentCapabilities, authMethods } }) => ({
    agentCapabilities,
    authMethods,
    login: await editor.request("authenticate", { methodId: "opencode-login" }),
  }))
  expect(result).toMatchObject({ agentCapabilities: { loadSession: true }, authMethods: [{ id: "opencode-login" }] })
})

describe("a session", () => {
  it("is loaded whole before the answer, past the server's largest page", async () => {
    const { result } = await pair.same(async (side) => {
      const { sessionId } = await turn(side, ["First"])
      // Each switch is stored as a message, at a fraction of the cost of a turn.
      for (let index = 0; index < 200; index++)
        await setOption(side.editor, sessionId, "model", index % 2 ? "fake/m" : "fake/lab/deep")
      await turn(side, ["Last"], sessionId)
      await using server = await startServer(side.sandbox)
      const page = await server.api("GET", `/api/session/${sessionId}/message?limit=200`)
      return {
        fitsOnePage: JSON.stringify(page).includes("First"),
        replay: (await reload(side.editor, sessionId)).items,
      }
    })
    expect(result.fitsOnePage).toBe(false)
    expect(said(result.replay)).toEqual(["script#1", "First", "script#2", "Last"])
  })

  it("takes no prompt once closed, and is resumed without history", async () => {
    const { items, sent, result } = await pair.same(async (side) => {
      const { sessionId } = await turn(side, ["Before"])
      await side.editor.request("session/close", { sessionId })
      const closed = "code" in (await settled(side.editor.prompt(sessionId, "Anyone?")))
      const resumed = await side.editor.request("session/resume", { sessionId, cwd: `${side.sandbox.project}/` })
      await turn(side, ["After"], sessionId)
      return { closed, resumed }
    })
    expect(result.closed).toBe(true)
    expect(said(items)).toEqual(["Before", "After"])
    expect(sent).toHaveLength(3)
  })

  it("is forked whole, with its options, and the two go their own ways", async () => {
    const { result } = await pair.same(async (side) => {
      const { editor } = side
      const { sessionId } = await turn(side, ["Shared"])
      await setOption(editor, sessionId, "model", "fake/lab/deep")
      const fork = await editor.request<Acp.ForkSessionResponse>("session/fork", { sessionId, cwd: editor.cwd })
      await turn(side, ["Forked"], fork.sessionId)
      return { fork, replays: [(await reload(editor, sessionId)).items, (await reload(editor, fork.sessionId)).items] }
    })
    expect(values(result.fork)).toContain("fake/lab/deep")
    expect(result.replays.map((items) => said(ofType(items, "agent_message")))).toEqual([
      ["Shared"],
      ["Shared", "Forked"],
    ])
  })

  differs("More forks", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      const [{ sessionId }, cwd] = [await turn(side, ["Shared"]), await directory(side, "elsewhere")]
      const fork = (sessionId: string, cwd: string) => settled(side.editor.request("session/fork", { sessionId, cwd }))
      const answer = await fork(sessionId, cwd)
      const empty = await fork((await side.editor.newSession()).sessionId, side.editor.cwd)
      return { answer, empty, listed: (await list(side.editor, { cwd })).sessions }
    })
    expect(stock.result).toMatchObject({
      answer: { message: expect.stringContaining("does not belong") },
      empty: { message: expect.stringContaining("empty session") },
      listed: [],
    })
    expect(ours.result.empty).toHaveProperty("sessionId")
    expect(ours.result.listed).toMatchObject([{ cwd: "/sandbox/project/elsewhere" }])
  })

  it("is gone once deleted, and may be deleted again", async () => {
    const { result } = await pair.same(async ({ editor }) => {
      const { sessionId } = await editor.newSession()
      const isListed = async () => (await list(editor, {})).sessions.some((each) => each.sessionId === sessionId)
      const remove = () => editor.request("session/delete", { sessionId })
      return [
        await isListed(),
        await remove(),
        await isListed(),
        await remove(),
        "code" in (await settled(editor.loadSession(sessionId))),
      ]
    })
    expect(result).toMatchObject([true, {}, false, {}, true])
  })

  differs("An unknown session", async () => {
    const { stock, ours } = await pair.each(({ editor }) =>
      Promise.all([settled(editor.loadSession("ses_unknown")), settled(editor.prompt("ses_unknown", "Anyone?"))]),
    )
    expect(stock.result).toMatchObject([{ code: -32602 }, { code: -32602 }])
    expect(ours.result).toMatchObject([{ code: -32002 }, { code: -32002 }])
  })

  it("may use its additional directories, until it is resumed without them", async () => {
    const { items, result } = await pair.same(
      async (side) => {
        const { editor } = side
        const [cwd, extra] = [await directory(side, "inside"), await directory(side, "../à côté")]
        const read = calling("read", { path: join(extra, "file") })
        editor.onPermission(choose("allow_once"))
        const { sessionId } = await editor.newSession({ cwd, additionalDirectories: [`${extra}/`] })
        await turn(side, read, sessionId)
        const { sessions } = await list(editor, { cwd })
        await editor.request("session/resume", { sessionId, cwd })
        await turn(side, read, sessionId)
        return sessions.map(({ additionalDirectories }) => additionalDirectories)
      },
      ["title"],
    )
    expect(result).toEqual([["/sandbox/à côté"]])
    expect(permissions(items)).toMatchObject([{ toolCall: { toolCallId: ofType(items, "tool_call")[1]?.id } }])
  })

  it("keeps a directory that is a link, with spaces and accents", async () => {
    const { items, result } = await pair.same(async (side) => {
      const cwd = join(side.sandbox.project, "mon été #1")
      await symlink(await directory(side, "real"), cwd)
      const { sessionId } = await side.editor.newSession({ cwd: `${cwd}/` })
      await turn(side, calling("read", { path: "file" }), sessionId)
      await side.editor.loadSession(sessionId, { cwd })
      return (await list(side.editor, { cwd })).sessions.map(({ cwd }) => cwd)
    })
    expect(result).toEqual(["/sandbox/project/mon été #1"])
    expect(items[0]).toMatchObject({ status: "completed", locations: [{ path: "/sandbox/project/mon été #1/file" }] })
  })

  differs("Titles", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      const { sessionId } = await turn(side, ["Hello"])
      const listed = async () =>
        (await list(side.editor, {})).sessions.find((each) => each.sessionId === sessionId)?.title
      await expect.poll(listed, { timeout: 30_000 }).toBe(scriptedTitle)
      await turn(side, ["Again"], sessionId)
      return side.editor.updates(sessionId, "session_info_update").map(({ title }) => title)
    })
    expect([stock.result, ours.result]).toEqual([[], [scriptedTitle]])
  })

  differs("Missing directory", async () => {
    const { stock, ours } = await pair.each(({ editor }) =>
      settled(editor.newSession({ cwd: join(editor.cwd, "gone") })),
    )
    expect(stock.result).toMatchObject({ message: "Internal error: Internal service failure" })
    expect(ours.result).toMatchObject({ message: expect.stringContaining("/sandbox/project/gone does not exist") })
  })

  it.each<[string, string, (sessionId: string, cwd: string) => object]>([
    ["a relative cwd", "session/new", () => ({ cwd: "project" })],
    ["a relative additional directory", "session/new", () => ({ additionalDirectories: ["other"] })],
    ["another directory's session", "session/load", (_, cwd) => ({ cwd: join(cwd, "..", "home") })],
    ["an invented cursor", "session/list", () => ({ cursor: "invented" })],
    ["an unknown method of login", "authenticate", () => ({ methodId: "invented" })],
    ["an unknown mode", "session/set_mode", () => ({ modeId: "general" })],
    ["an unknown model", "session/set_config_option", () => ({ configId: "model", value: "fake/none" })],
    ["an unknown effort", "session/set_config_option", () => ({ configId: "effort", value: "none" })],
    ["an unknown option", "session/set_config_option", () => ({ configId: "colour", value: "red" })],
    ["an SSE server", "session/new", () => ({ mcpServers: [{ type: "sse", name: "old", url: "", headers: [] }] })],
  ])("refuses %s in %s", async (_, method, params) => {
    const { result } = await pair.same(async ({ editor }) => {
      const [{ sessionId }, { cwd }] = [await editor.newSession(), editor]
      return settled(editor.request(method, { sessionId, cwd, mcpServers: [], ...params(sessionId, cwd) }))
    })
    // The SDK's own refusal of a malformed request gives no reason.
    expect(result).toMatchObject({ code: -32602, message: expect.stringMatching(/^Invalid params: ./) })
  })
})

describe("the session list", () => {
  it("pages through one directory, latest first", async () => {
    const { result } = await pair.same(async (side) => {
      const cwd = await directory(side, "many")
      const created = []
      for (let index = 0; index < 101; index++) created.push((await side.editor.newSession({ cwd })).sessionId)
      const first = await list(side.editor, { cwd })
      const second = await list(side.editor, { cwd, cursor: first.nextCursor ?? null })
      return { created, pages: [first.sessions, second.sessions] }
    })
    expect(result.pages.map(({ length }) => length)).toEqual([100, 1])
    expect(result.pages.flat().map(({ sessionId }) => sessionId)).toEqual(result.created.toReversed())
  })

  differs("Session list", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      const cwd = await directory(side, "single")
      await side.editor.newSession({ cwd })
      return { plain: await list(side.editor, { cwd }), slashed: await list(side.editor, { cwd: `${cwd}/` }) }
    })
    const { sessions } = stock.result.plain
    expect(sessions).toHaveLength(1)
    expect(stock.result).toEqual({ plain: { sessions, nextCursor: expect.any(String) }, slashed: { sessions: [] } })
    expect(ours.result).toEqual({ plain: { sessions }, slashed: { sessions } })
  })
})

it("model, effort and mode are set, reach the model, and are restored on load", async () => {
  const changes = [
    ["model", "fake/lab/deep"],
    ["effort", "very-low"],
    ["effort", "default"],
    ["model", "fake/lab/deep/very-high"],
    ["mode", "plan"],
  ] as const
  const { result } = await pair.same(async (side) => {
    const { editor, model } = side
    const created = await editor.newSession()
    const { sessionId } = created
    const answers: Array<Acp.LoadSessionResponse> = [created]
    const efforts = []
    for (const [id, value] of changes) {
      answers.push(await setOption(editor, sessionId, id, value))
      await turn(side, ["Done"], sessionId)
      efforts.push(model.requests.at(-1)?.body.reasoning_effort ?? "none")
    }
    answers.push((await reload(editor, sessionId)).response)
    await editor.request("session/set_mode", { sessionId, modeId: "build" })
    answers.push((await reload(editor, sessionId)).response)
    return { answers, efforts, model: model.requests.at(-1)?.body.model }
  })
  expect(result.answers.map((answer) => values(answer)?.join(" "))).toEqual([
    "fake/m default build",
    "fake/lab/deep default build",
    "fake/lab/deep very-low build",
    "fake/lab/deep default build",
    "fake/lab/deep very-high build",
    "fake/lab/deep very-high plan",
    "fake/lab/deep very-high plan",
    "fake/lab/deep very-high build",
  ])
  expect(result).toMatchObject({ model: "lab/deep", efforts: ["none", "low", "none", "high", "high"] })
})

describe("the command list", () => {
  const skills = ["opencode", "report", "browser"]
  const added = ["loop", "budget", "bg", "steer", "stop", "status", "undo", "redo", "fork"]
  const commandsOf = async (
    editor: Editor,
    sessionId: string,
    predicate: (names: Array<string>) => boolean = () => true,
  ) => {
    const update = await editor.waitForUpdate(sessionId, "available_commands_update", ({ availableCommands }) =>
      predicate(availableCommands.map(({ name }) => name)),
    )
    return update.availableCommands
  }

  it("is complete on a cold directory, and follows its files", async () => {
    const { result } = await pair.same(async (side) => {
      const { editor, sandbox } = side
      const write = (name: string) =>
        sandbox.write(`cold/.opencode/commands/${name}.md`, `---\ndescription: Do ${name}\n---\nText`)
      const first = await write("first")
      const { sessionId } = await editor.newSession({ cwd: await directory(side, "cold") })
      const lists = [await commandsOf(editor, sessionId)]
      await write("second")
      lists.push(await commandsOf(editor, sessionId, (names) => names.includes("second")))
      await rm(first)
      lists.push(await commandsOf(editor, sessionId, (names) => !names.includes("first")))
      return lists.map((commands) => commands.filter(({ name }) => ![...added, ...skills].includes(name)))
    })
    expect(result.map((commands) => commands.map(({ name }) => name).join(" "))).toEqual([
      "init review goal first compact",
      "init review goal first second compact",
      "init review goal second compact",
    ])
  })

  differs("Undo, fork and steering", async () => {
    const { stock, ours } = await pair.each(async ({ editor, greeting }) => ({
      flags: Object.keys(greeting._meta ?? {}),
      names: (await commandsOf(editor, (await editor.newSession()).sessionId)).map(({ name }) => name),
    }))
    expect(stock.result.flags).toEqual([])
    const names = ours.result.names.filter((name) => !skills.includes(name))
    expect(ours.result.flags).toEqual(["steering", "jetbrains"])
    expect(names).toEqual([...stock.result.names, ...added])
  })

  differs("Skills", async () => {
    const { stock, ours } = await pair.each(async ({ editor }) =>
      (await commandsOf(editor, (await editor.newSession()).sessionId)).map(({ name }) => name),
    )
    expect([stock, ours].map(({ result }) => result.filter((name) => skills.includes(name)))).toEqual([[], skills])
  })
})

describe("the editor's MCP servers", () => {
  const stdio = {
    name: "local",
    command: process.execPath,
    args: [join(import.meta.dirname, "mcpServer.ts"), "un été"],
    env: [{ name: "SETTING", value: "from env" }],
  }
  const echo = (server: string) => calling("execute", { code: `return await tools.${server}.echo({ text: "Hello" })` })

  /** Runs the turn until the server's tool is there, since stock does not wait for that. */
  async function echoed(side: Side, cwd: string, server: Acp.McpServer) {
    const { sessionId } = await side.editor.newSession({ cwd, mcpServers: [server] })
    const output = async () => {
      await turn(side, echo(server.name), sessionId)
      return side.model.requests.at(-1)?.last
    }
    await expect.poll(output, { timeout: 30_000 }).toMatch(/^Hello/)
    const calls = ofType((await reload(side.editor, sessionId, cwd)).items, "tool_call")
    return { attempts: calls.length, call: { ...calls.at(-1), id: undefined } }
  }

  it("over stdio and HTTP are ready for the first prompt, with their settings", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      using web = await serveMcp()
      const cwd = await directory(side, "mcp")
      const http = {
        type: "http" as const,
        name: "web",
        url: web.url,
        headers: [{ name: "X-Setting", value: "from header" }],
      }
      return [await echoed(side, cwd, stdio), await echoed(side, cwd, http)]
    })
    expect(ours.result.map(({ call }) => call)).toEqual(stock.result.map(({ call }) => call))
    expect(ours.result).toMatchObject(
      ["Hello (un été, from env)", "Hello (from header)"].map((text) => ({
        attempts: 1,
        call: { content: [{ content: { text } }] },
      })),
    )
  })

  it("are not restarted by a further session", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      using web = await serveMcp()
      const cwd = await directory(side, "shared")
      const http = { type: "http" as const, name: "web", url: web.url, headers: [] }
      await side.editor.newSession({ cwd, mcpServers: [http] })
      await echoed(side, cwd, http)
      return web.methods.filter((method) => method === "initialize")
    })
    expect([stock.result, ours.result]).toEqual([["initialize"], ["initialize"]])
  })

  differs("MCP servers", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      const cwd = await directory(side, "owned")
      await echoed(side, cwd, stdio)
      await turn(side, echo(stdio.name), (await side.editor.newSession({ cwd })).sessionId)
      return side.model.requests.at(-1)?.last
    })
    expect([stock, ours].map(({ result }) => result?.startsWith("Hello"))).toEqual([true, false])
  })

  differs("A failed MCP server", async () => {
    const { stock, ours } = await pair.each(async (side) => {
      const mcpServers = [{ ...stdio, command: join(side.sandbox.home, "missing") }]
      return turn(
        side,
        ["Still here"],
        (await side.editor.newSession({ cwd: await directory(side, "broken"), mcpServers })).sessionId,
      )
    })
    expect(said(stock.items)).toEqual(["Still here"])
    expect(said(ours.items)).toEqual([expect.stringContaining('MCP server "local" is not running'), "Still here"])
  })
})
