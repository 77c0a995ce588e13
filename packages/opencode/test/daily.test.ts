/** Cost, permissions, skills, links and MCP servers, from an ACP client to the real server. */
import { existsSync } from "node:fs"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { Backend } from "@acp-lifetime/core"
import { Latch, opencodeVersion, type Reply } from "@acp-lifetime/e2e"
import type { TestClient } from "@acp-lifetime/testing"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Context, Effect, Fiber } from "effect"
import { startEditor } from "./editor.ts"
import { scriptOn } from "./host.ts"
import { execute, isAlive, mcpServer, toolResult } from "./mcp.ts"
import { startWorld, type World } from "./world.ts"

const limit = { context: 200_000, output: 8000 }
const docs = mcpServer("docs", "")

let world: World
let cwd: string
beforeAll(async () => {
  world = await startWorld(opencodeVersion, {
    // A step of 10 tokens in and 5 out costs 2 cents, and so does a title.
    models: { m: { limit, cost: { input: 1000, output: 2000 } }, small: { limit: { ...limit, context: 50_000 } } },
    permissions: [
      { action: "shell", resource: "*", effect: "ask" },
      { action: "shell", resource: "rm precious*", effect: "deny" },
      { action: "external_directory", resource: "*", effect: "ask" },
      { action: "read", resource: "*notes*", effect: "ask" },
      { action: "edit", resource: "*notes*", effect: "ask" },
    ],
    config: {
      mcp: {
        servers: {
          docs: { type: "local", command: [docs.command, ...docs.args], environment: { SECRET: "configured" } },
        },
      },
      experimental: { subagent_depth: 3 },
      agents: { general: { permissions: [{ action: "subagent", resource: "*", effect: "allow" }] } },
    },
  })
  cwd = world.sandbox.project
  const skill = (id: string) => `---\nname: ${id}\ndescription: How to ${id}\n---\nThe steps to ${id}.`
  for (const id of ["deploy", "review", "undo"]) await world.sandbox.write(`.opencode/skills/${id}/SKILL.md`, skill(id))
})
afterAll(() => world[Symbol.asyncDispose]())

const subagent = (replies: ReadonlyArray<Reply>, input: object = {}) => ({
  tool: "subagent",
  input: { agent: "general", description: "Helper", prompt: world.model.script(replies).marker, ...input },
})

describe("the cost", () => {
  const costs = (amount: number) => (update: { cost?: { amount: number } | null }) =>
    Math.abs((update.cost?.amount ?? 0) - amount) < 1e-6

  it.live("includes subagents at every depth, while they work and for an agent that opens the session later", () =>
    Effect.gen(function* () {
      const { client, turn, quit } = yield* startEditor(world)
      const id = yield* client.newSession({ cwd })
      const hold = new Latch()
      const inner = subagent([["Inner", { usage: { input: 1000, output: 0 } }]])
      const running = yield* Effect.forkChild(
        turn(id, [subagent([inner, [{ hold }, "Outer"]]), ["Done", { usage: { input: 30, output: 5 } }]]),
      )
      yield* client.waitForUpdate(id, "usage_update", ({ cost }) => (cost?.amount ?? 0) >= 1)
      hold.open()
      const { answer } = yield* Fiber.join(running)
      expect(answer).toMatchObject({ stopReason: "end_turn", usage: { inputTokens: 1060, outputTokens: 20 } })
      // The root has two steps and a title, the child two steps, and the grandchild one.
      const cost = 0.02 + 0.04 + 0.02 + 2 * 0.02 + 1
      expect(yield* client.waitForUpdate(id, "usage_update", costs(cost))).toMatchObject({ used: 35, size: 200_000 })
      yield* quit

      const later = yield* startEditor(world)
      yield* later.client.request("session/resume", { sessionId: id, cwd })
      expect(yield* later.client.waitForUpdate(id, "usage_update")).toMatchObject({
        used: 35,
        cost: { amount: expect.closeTo(cost) },
      })
      const { usage } = yield* Context.get(later.services, Backend.BackendUsage).read({ id, directory: cwd })
      expect(usage).toMatchObject({ input: 1070, output: 25 })

      const small = { sessionId: id, configId: "model", value: "fake/small" }
      yield* later.client.request("session/set_config_option", small)
      expect(yield* later.client.waitForUpdate(id, "usage_update", ({ size }) => size === 50_000)).toMatchObject({
        used: 35,
      })
    }),
  )
})

describe("a permission request", () => {
  const shell = (command: string) => ({ tool: "shell", input: { command } })
  const write = (path: string) => Effect.promise(() => world.sandbox.write(path, "text"))
  const exists = (path: string) => existsSync(join(cwd, path))
  const asks = ({ frames }: TestClient.Connection) =>
    frames.filter(({ method }) => method === "session/request_permission")

  /** Chooses an option of the client's `count`th request, and returns that request. */
  const choose = Effect.fnUntraced(function* (client: TestClient.Connection, count: number, optionId: string) {
    const ask = yield* client.asked(count)
    yield* ask.respond({ outcome: { outcome: "selected", optionId } })
    return ask.params as Acp.RequestPermissionRequest
  })

  it.live("names the pattern that `always` saves, and can be rejected without ending the turn", () =>
    Effect.gen(function* () {
      const { client, turn } = yield* startEditor(world)
      const id = yield* client.newSession({ cwd })
      const [first, { options }] = yield* Effect.all(
        [turn(id, [shell("touch refused | cat -n"), "Went on"]), choose(client, 1, "continue")],
        { concurrency: 2 },
      )
      expect(options).toEqual([
        { optionId: "once", kind: "allow_once", name: "Allow once" },
        { optionId: "always", kind: "allow_always", name: 'Always allow shell "touch *", "cat *" in this project' },
        { optionId: "session", kind: "allow_always", name: 'Allow shell "touch *", "cat *" for this session' },
        { optionId: "reject", kind: "reject_once", name: "Reject" },
        { optionId: "continue", kind: "reject_once", name: "Reject and carry on" },
      ])
      expect([first.answer.stopReason, client.text(id), exists("refused")]).toEqual(["end_turn", "Went on", false])
      expect(first.requests[1]?.last).toContain("The user rejected this action")

      yield* Effect.all([turn(id, [shell("mkdir made"), "Done"]), choose(client, 2, "always")], { concurrency: 2 })
      expect(yield* Effect.promise(() => world.server.api("GET", "/api/permission/saved"))).toMatchObject({
        data: [{ action: "shell", resource: "mkdir *" }],
      })
    }),
  )

  it.live(
    "allowed for the session covers its subagents and outlasts the agent, but no deny rule and no other session",
    () =>
      Effect.gen(function* () {
        yield* Effect.forEach(["a", "b", "c", "d", "e", "precious"], write)
        const first = yield* startEditor(world)
        const id = yield* first.client.newSession({ cwd })
        const replies = [
          [shell("rm a"), shell("rm b")],
          subagent([shell("rm c"), "Gone"]),
          shell("rm precious"),
          "Done",
        ]
        yield* Effect.all([first.turn(id, replies), choose(first.client, 1, "session")], { concurrency: 2 })
        expect(["a", "b", "c", "precious"].filter(exists)).toEqual(["precious"])
        expect(asks(first.client)).toHaveLength(1)
        yield* first.quit

        const { client, turn } = yield* startEditor(world)
        yield* client.loadSession(id, { cwd })
        yield* turn(id, [shell("rm d"), "Done"])
        expect([exists("d"), asks(client)]).toEqual([false, []])

        const fork = yield* client.request<Acp.ForkSessionResponse>("session/fork", { sessionId: id, cwd })
        const stillAsked = [
          [id, "rm e; touch f"],
          [fork.sessionId, "rm e"],
          [yield* client.newSession({ cwd }), "rm e"],
        ] as const
        for (const [index, [sessionId, command]] of stillAsked.entries()) {
          const rejected = choose(client, index + 1, "continue")
          yield* Effect.all([turn(sessionId, [shell(command), "Done"]), rejected], { concurrency: 2 })
        }
        expect(exists("e")).toBe(true)
      }),
  )

  it.live.each(["continue", "session"])("that the answer %s to another has settled is never shown", (optionId) =>
    Effect.gen(function* () {
      const events = yield* Effect.promise(() => world.server.events())
      const { client, turn } = yield* startEditor(world)
      const id = yield* client.newSession({ cwd })
      const bothAsked = Effect.promise(() =>
        events.waitFor(() => events.entries.filter(({ type }) => type === "permission.asked").length === 2),
      )
      const answered = Effect.andThen(Effect.andThen(bothAsked, client.asked()), choose(client, 1, optionId))
      yield* Effect.all([turn(id, [[shell("true 1"), shell("true 2")], "Done"]), answered], { concurrency: 2 })
      expect([asks(client).length, client.text(id)]).toEqual([1, "Done"])
    }),
  )

  it.live("has a title that tells leaving the project, reading and editing apart", () =>
    Effect.gen(function* () {
      const { client, turn } = yield* startEditor(world)
      const id = yield* client.newSession({ cwd })
      const path = yield* write(join(world.sandbox.home, "notes.txt"))
      const replies = [{ tool: "read", input: { path } }, { tool: "write", input: { path, content: "new" } }, "Done"]
      const chosen = Effect.forEach([1, 2, 3, 4], (count) => choose(client, count, "once"))
      const [, requests] = yield* Effect.all([turn(id, replies), chosen], { concurrency: 2 })
      const leave = `Leave the project for ${world.sandbox.home}/*: ${path}`
      expect(requests.map(({ toolCall }) => toolCall.title)).toEqual([leave, `Read ${path}`, leave, path])
    }),
  )
})

it.live("a skill is a command that sends its text with the request, and loads as it was typed", () =>
  Effect.gen(function* () {
    const { client, turn } = yield* startEditor(world)
    const id = yield* client.newSession({ cwd })
    const { availableCommands } = yield* client.waitForUpdate(id, "available_commands_update")
    expect(availableCommands).toContainEqual(expect.objectContaining({ name: "deploy", description: "How to deploy" }))

    const deploy = yield* turn(id, ["Deployed"], "/deploy to staging")
    expect(deploy.requests[0]?.last).toMatch(/The steps to deploy\..*to staging/s)
    // OpenCode has a command `/review`, which keeps its name.
    const review = yield* turn(id, ["Reviewed"], "/skill:review")
    expect(review.requests[0]?.last).toContain("The steps to review.")
    expect(client.text(id)).toBe("DeployedReviewed")

    yield* client.loadSession(id, { cwd })
    expect(client.updates(id, "user_message_chunk").map(({ content }) => content)).toMatchObject([
      { text: `/deploy to staging ${deploy.marker}` },
      { text: `/skill:review ${review.marker}` },
    ])

    expect(availableCommands).toContainEqual(
      expect.objectContaining({ name: "skill:undo", description: "How to undo" }),
    )
    yield* client.prompt(id, "/undo")
    expect(client.text(id)).toContain("Undid the last turn")
  }),
)

it.live("a link with a line range attaches those lines, in each spelling, and loads as it was sent", () =>
  Effect.gen(function* () {
    const lines = Array.from({ length: 200 }, (_, index) => `<${index + 1}>`)
    const path = yield* Effect.promise(() => world.sandbox.write("é a.ts", lines.join("\r\n")))
    const file = pathToFileURL(path).href
    const links = new Map([
      [`${file}#L20:21`, "<20><21>"],
      [`${file}#L22-23`, "<22><23>"],
      [`${file}#L24-L25`, "<24><25>"],
      [`${file}#l26`, "<26>"],
      [`${file}#27-28`, "<27><28>"],
      [`${file}#L29C3-L30C7`, "<29><30>"],
      [`${file}#L31,3-32,7`, "<31><32>"],
      [`${file}?symbol=main#L34%3A33`, "<33><34>"],
      [`${file}#L35:3-36:7`, "<35><36>"],
      [`${file}#L200:300`, "<200>"],
      [`zed://file?path=${encodeURIComponent(path)}#L40:41`, "<40><41>"],
    ])
    const missing = `${pathToFileURL(join(cwd, "missing.ts")).href}#L1:2`
    const { client } = yield* startEditor(world)
    const id = yield* client.newSession({ cwd })
    for (const start of ["", "/say "]) {
      const script = scriptOn(world, ["Read"])
      yield* client.prompt(id, [
        { type: "text", text: start + script.marker },
        ...[...links.keys(), missing].map((uri) => ({ type: "resource_link" as const, uri, name: "a.ts" })),
      ])
      const sent = script.requests[0]?.last
      expect(sent?.match(/<\d+>/g)?.join("")).toBe([...links.values()].join(""))
      expect(sent).toContain("lines 20 to 21")
      expect(sent).toContain(`[a.ts](${missing})`)
    }

    yield* client.loadSession(id, { cwd })
    const loaded = client
      .updates(id, "user_message_chunk")
      .flatMap(({ content }) => ("uri" in content ? content.uri : []))
    expect(loaded.slice(0, links.size - 1)).toEqual([...links.keys()].slice(0, -1))
  }),
)

describe("an editor's MCP server", () => {
  type Editor = Effect.Success<ReturnType<typeof startEditor>>
  const forms = { capabilities: { elicitation: { form: {} } } }
  const result = ({ turn }: Editor, id: string, expression: string) =>
    Effect.map(turn(id, [execute(expression), "Done"]), ({ requests }) => toolResult(requests[1]))
  const close = ({ client }: Editor, sessionId: string) => client.request("session/close", { sessionId })
  const api = <A>(path: string) =>
    Effect.promise(() => world.server.api<{ data: A }>("GET", `/api${path}?location[directory]=${cwd}`))

  it.live("is hidden from other sessions, is shared by those that pass it, and ends with the last of them", () =>
    Effect.gen(function* () {
      const editor = yield* startEditor(world)
      const { client, turn } = editor
      // This session is in the middle of a turn when the server is added.
      const bare = yield* client.newSession({ cwd })
      const hold = new Latch()
      const child = world.model.script([execute("tools.ide.who({})"), "Done"])
      const read = execute(`tools.opencode.read_mcp_resource({ server: "ide", uri: "note://one" })`)
      const helper = { tool: "subagent", input: { agent: "general", description: "Helper", prompt: child.marker } }
      const running = yield* Effect.forkChild(
        turn(bare, [[{ hold }, read], execute("tools.ide.who({})"), helper, "Done"]),
      )
      yield* Effect.promise(() => hold.reached)
      const mcpServers = [mcpServer("ide", "A")]
      const [first, second] = [
        yield* client.newSession({ cwd, mcpServers }),
        yield* client.newSession({ cwd, mcpServers }),
      ]
      hold.open()
      const { requests } = yield* Fiber.join(running)
      expect([requests.length, child.requests.length]).toEqual([4, 2])
      expect(JSON.stringify([requests, child.requests])).not.toContain("secret A")

      const reply = yield* result(editor, first, "tools.ide.who({})")
      expect(reply).toContain("secret A")
      const commands = Context.get(editor.services, Backend.BackendCommands)
      const hasPrompt = (id: string) =>
        Effect.map(commands.list({ id, directory: cwd }), (all) => all.some(({ name }) => name === "ide:brief"))
      expect([yield* hasPrompt(first), yield* hasPrompt(bare)]).toEqual([true, false])

      yield* close(editor, first)
      expect(yield* result(editor, second, "tools.ide.who({})")).toBe(reply)
      yield* close(editor, second)
      expect(isAlive(reply)).toBe(false)
      // The next prompt must not bring it back, and no rule for it is left behind.
      yield* turn(bare, ["Done"])
      expect((yield* api<Array<{ name: string }>>("/mcp")).data.map(({ name }) => name)).toEqual(["docs"])
      expect((yield* api<{ permissions?: unknown }>(`/session/${bare}`)).data.permissions ?? []).toEqual([])
    }),
  )

  it.live("gets another name if its own is taken, and leaves the configured server running", () =>
    Effect.gen(function* () {
      const editor = yield* startEditor(world)
      const first = yield* editor.client.newSession({ cwd, mcpServers: [mcpServer("ide", "A")] })
      const mcpServers = [mcpServer("ide", "B"), mcpServer("ide_2", "C"), mcpServer("docs", "D")]
      const second = yield* editor.client.newSession({ cwd, mcpServers })
      const secrets = Effect.fnUntraced(function* (id: string) {
        const names = (yield* api<Array<{ name: string }>>("/mcp")).data.map(({ name }) => name)
        const attempts = names.map((name) => `(async () => { try { return await tools.${name}.who({}) } catch {} })()`)
        const reply = yield* result(editor, id, `Promise.all([${attempts.join()}])`)
        return reply?.match(/(?<=secret )\w+/g)?.toSorted()
      })
      expect(yield* secrets(first)).toEqual(["A", "configured"])
      expect(yield* secrets(second)).toEqual(["B", "C", "D", "configured"])

      yield* editor.client.request("session/resume", { sessionId: second, cwd, mcpServers: mcpServers.slice(0, 1) })
      expect(yield* secrets(second)).toEqual(["B", "configured"])
      yield* editor.quit
      expect((yield* api("/mcp")).data).toMatchObject([{ name: "docs", status: { status: "connected" } }])
    }),
  )

  it.live("follows a session that moves, and outlasts its client until the running cycle is over", () =>
    Effect.gen(function* () {
      const editor = yield* startEditor(world)
      const id = yield* editor.client.newSession({ cwd, mcpServers: [mcpServer("ide", "A")] })
      const before = yield* result(editor, id, "tools.ide.who({})")
      yield* result(editor, id, `tools.opencode.session_move({ directory: ${JSON.stringify(world.sandbox.home)} })`)

      const hold = new Latch()
      const script = scriptOn(world, [[{ hold }, execute("tools.ide.who({})")], "Done"])
      yield* editor.client.submit(id, script.marker)
      yield* script.asked(0)
      yield* Effect.andThen(editor.client.disconnect, editor.client.closed)
      hold.open()
      const last = toolResult(yield* script.asked(1))
      expect([last, isAlive(before)]).toEqual([expect.stringContaining("secret A"), false])
      yield* Effect.promise(() => expect.poll(() => isAlive(last), { timeout: 30_000 }).toBe(false))
    }),
  )

  it.live("puts its question to the session that called it, again after a load, and is told of a Cancel", () =>
    Effect.gen(function* () {
      const mcpServers = [mcpServer("ide", "A")]
      const editor = yield* startEditor(world, forms)
      const { client } = editor
      const id = yield* client.newSession({ cwd, mcpServers })
      yield* client.newSession({ cwd, mcpServers })
      const replying = yield* Effect.forkChild(result(editor, id, "tools.ide.ask({})"))
      const { toolCallId } = yield* client.waitForUpdate(id, "tool_call")
      const question = { sessionId: id, toolCallId, message: "ide: Deploy where?" }
      expect((yield* client.asked(1)).params).toMatchObject({ ...question, requestedSchema: { required: ["stage"] } })

      const other = yield* startEditor(world, { ...forms, background: true })
      yield* other.client.loadSession(id, { cwd })
      const again = yield* other.client.asked()
      expect(again.params).toMatchObject(question)
      yield* again.respond({ action: "accept", content: { stage: "test" } })
      expect(yield* Fiber.join(replying)).toMatch(/accept.*"stage":\s*"test"/s)
      expect((yield* client.asked(1)).state()).toBe("withdrawn")
      yield* other.client.waitForText(id, "Done")
      yield* other.quit

      const cancelled = yield* Effect.forkChild(editor.turn(id, [execute("tools.docs.ask({})")]))
      yield* client.asked(2)
      yield* client.cancel(id)
      expect((yield* Fiber.join(cancelled)).answer.stopReason).toBe("cancelled")
      expect((yield* api("/session/global/form")).data).toEqual([])
    }),
  )

  it.live("has its question cancelled for a client without forms, and the turn goes on", () =>
    Effect.gen(function* () {
      const editor = yield* startEditor(world)
      expect(yield* result(editor, yield* editor.client.newSession({ cwd }), "tools.docs.ask({})")).toContain("cancel")
    }),
  )
})
