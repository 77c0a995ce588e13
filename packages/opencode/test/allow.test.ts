/** The options of `Sessions.create`, and the wait for a goal, on the real OpenCode, which `OpenCodeServer` starts. */
import { execFileSync } from "node:child_process"
import { existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { Backend, History, Lifetime, Sessions } from "@acp-lifetime/core"
import { createSandbox, type Reply, type Sandbox, type ScriptedModel, startModel, startServer } from "@acp-lifetime/e2e"
import { OpenCodeBackend, OpenCodeServer } from "@acp-lifetime/opencode"
import { Budgets, Goals } from "@acp-lifetime/unattended"
import { afterAll, beforeAll, expect, it } from "@effect/vitest"
import { Effect, Layer, ManagedRuntime, Redacted, Result } from "effect"
import { FetchHttpClient } from "effect/http"

let model: ScriptedModel
let sandbox: Sandbox
let directory: string

const startHost = () =>
  ManagedRuntime.make(
    Layer.suspend(() => {
      const unset = Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined]))
      const server = OpenCodeServer.layer({ binary: sandbox.binary, env: { ...unset, ...sandbox.env } })
      return Layer.provideMerge(Lifetime.layer, server)
    }),
  )
let host = startHost()

beforeAll(async () => {
  model = await startModel()
  sandbox = await createSandbox({
    model,
    models: { other: {} },
    plugins: [join(import.meta.dirname, "fixtures", "careless")],
    permissions: [
      { action: "shell", resource: "touch denied*", effect: "deny" },
      { action: "edit", resource: "*denied*", effect: "deny" },
      { action: "edit", resource: "*guarded*", effect: "ask" },
    ],
  })
  execFileSync("git", ["init", "--quiet", sandbox.project])
  directory = join(sandbox.project, "app")
  mkdirSync(directory)
  symlinkSync(sandbox.home, join(directory, "link"))
  await sandbox.write("app/readme.txt", "Hello")
})
afterAll(async () => {
  await host.dispose()
  await model.close()
  await sandbox.close()
})

const create = (setup: Omit<Sessions.CreateOptions, "directory">) =>
  host.runPromise(Sessions.Sessions.use((sessions) => sessions.create({ directory, ...setup })))

const write = (path: string) => ({ tool: "write", input: { path, content: "x" } })
const shell = (command: string) => ({ tool: "shell", input: { command } })
const exists = (name: string) => existsSync(join(directory, name))

/** It lets the model go on. */
const refusal: Backend.Answer = { _tag: "Dismiss", message: "No." }

/** Has the model make these calls, and gives each request the same answer. */
const requestsFor = Effect.fnUntraced(function* (id: string, calls: ReadonlyArray<Reply>, answer = refusal) {
  const asked: Array<string> = []
  const session: Sessions.Attachment = yield* (yield* Sessions.Sessions).attach(id, {
    onUpdate: (update) => {
      if (update._tag !== "PermissionAsked") return Effect.void
      asked.push(`${update.action} ${update.resources.join()}`)
      return Effect.ignore(session.answer(update.requestId, answer))
    },
  })
  const { outcome } = yield* session.prompt({ content: model.script([...calls, "Done"]).marker })
  return { asked, outcome }
}, Effect.scoped)

async function askedFor(id: string, ...calls: ReadonlyArray<Reply>) {
  const { asked, outcome } = await host.runPromise(requestsFor(id, calls))
  expect(outcome).toMatchObject({ _tag: "Completed" })
  return asked
}

it("read asks for all but reading, also in a subagent, and what the configuration denies is not even asked", async () => {
  const { id } = await create({ allow: "read" })
  const prompt = model.script([write("child.txt"), "Done"]).marker
  const asked = await askedFor(
    id,
    { tool: "read", input: { path: "readme.txt" } },
    { tool: "grep", input: { pattern: "Hello" } },
    write("a.txt"),
    shell("touch b"),
    write("denied.txt"),
    shell("touch denied"),
    { tool: "subagent", input: { agent: "general", description: "Write", prompt } },
  )
  expect(asked).toEqual(["edit a.txt", "shell touch b", "edit child.txt"])
  expect(["a.txt", "b", "denied.txt", "denied", "child.txt"].filter(exists)).toEqual([])
})

it("edit writes in the session's directory, and asks for the rest", async () => {
  const { id } = await create({ allow: "edit" })
  const move = `return await tools.opencode.session_move({ directory: ${JSON.stringify(sandbox.home)} })`
  const asked = await askedFor(
    id,
    ...["c.txt", "guarded.txt", "denied.txt", "../up.txt", "link/out.txt", "opencode.json"].map(write),
    shell("touch d"),
    { tool: "execute", input: { code: move } },
  )
  expect(asked).toEqual([
    "edit ../up.txt",
    "edit link/out.txt",
    "edit opencode.json",
    "shell touch d",
    expect.stringContaining("session_move"),
  ])
  expect(["c.txt", "guarded.txt", "denied.txt"].filter(exists)).toEqual(["c.txt", "guarded.txt"])
})

it("all asks nothing, and lifts no deny rule of the configuration or of the plan mode", async () => {
  expect(await askedFor((await create({ allow: "all" })).id, shell("touch e"), shell("touch denied"))).toEqual([])
  const planner = await create({ allow: "all", options: { mode: "plan" } })
  expect(await askedFor(planner.id, write("planned.txt"))).toEqual([])
  expect(["e", "denied", "planned.txt"].filter(exists)).toEqual(["e"])
})

it("an always holds in its own session, and does not widen the level of another", async () => {
  const calls = [shell("mkdir one"), shell("mkdir two")]
  const always = { _tag: "Permission", decision: "always" } as const
  const { asked } = await host.runPromise(requestsFor((await create({ allow: "read" })).id, calls, always))
  expect([asked, exists("two")]).toEqual([["shell mkdir one"], true])
  expect(await askedFor((await create({ allow: "read" })).id, shell("mkdir three"))).toEqual(["shell mkdir three"])
})

it("leaves no session behind if an option is refused", async () => {
  const list = () => host.runPromise(Backend.BackendSessions.use(({ list }) => list({ directory })))
  const before = (await list()).sessions.length
  await expect(create({ options: { model: "fake/none" } })).rejects.toThrow("model not found: fake/none")
  expect((await list()).sessions).toHaveLength(before)
})

it("keeps the title, the model and the level after a restart and in a fork", async () => {
  const { id } = await create({ title: "Mine", allow: "read", options: { model: "fake/other" } })
  await askedFor(id)
  expect(model.requests.at(-1)?.body.model).toBe("other")
  await host.dispose()
  host = startHost()
  const fork = await host.runPromise(History.History.use((history) => history.fork(id)))
  for (const each of [id, fork.id]) expect(await askedFor(each, write("f.txt"))).toEqual(["edit f.txt"])
  const { session } = await host.runPromise(Backend.Backend.use(({ snapshot }) => snapshot(id, { after: 0 })))
  expect(session).toMatchObject({ title: "Mine", allow: "read" })
})

it.each(["metadata", "permissions"])("keeps the level if a plugin replaces the session's %s", async (part) => {
  const { id } = await create({ allow: "read" })
  await askedFor(id, { tool: "read", input: { path: `replace-${part}.txt` } })
  const fork = await host.runPromise(History.History.use((history) => history.fork(id, { permissions: [] })))
  const prompt = model.script([write("child.txt"), "Done"]).marker
  const subagent = { tool: "subagent", input: { agent: "general", description: "Write", prompt } }
  expect(await askedFor(id, write("h.txt"), subagent)).toEqual(["edit h.txt", "edit child.txt"])
  expect(await askedFor(fork.id, write("h.txt"))).toEqual(["edit h.txt"])
  const { session } = await host.runPromise(Backend.Backend.use(({ snapshot }) => snapshot(id, { after: 0 })))
  expect(session).toMatchObject({ title: `Replaced ${part}`, allow: "read" })
})

it("waits for OpenCode's own goal through its rounds", async () => {
  const { id } = await create({})
  const { marker, requests } = model.script(["One.", "Two."])
  const reviews = ["continue", "done"].map((verdict) =>
    JSON.stringify({ verdict, reason: verdict, next_step: "Go on" }),
  )
  model.script(reviews, { when: ({ last }) => last.includes('"verdict"') })
  const goal = await Effect.gen(function* () {
    yield* (yield* Sessions.Sessions).attach(id)
    const goals = yield* Goals.Goals
    yield* goals.control(id, { action: "set", objective: marker })
    return yield* goals.wait(id)
  }).pipe(Effect.scoped, Effect.provide(Goals.layer()), host.runPromise)
  expect([goal?.status, requests.length]).toEqual(["complete", 2])
})

it("a cap counts what was spent while the session was not open", async () => {
  const { id } = await create({ title: "Capped" })
  const inBudgets = Effect.provide(Budgets.layer())
  const open = Effect.andThen(
    Sessions.Sessions.use(({ attach }) => attach(id)),
    Budgets.Budgets,
  )
  const cap = { unit: "tokens", value: 1e6 } as const
  await Effect.flatMap(open, ({ set }) => set(id, cap)).pipe(Effect.scoped, inBudgets, host.runPromise)
  await askedFor(id)
  const budget = await Effect.flatMap(open, ({ get }) => get(id)).pipe(Effect.scoped, inBudgets, host.runPromise)
  expect(budget?.spent).toBe(15)
})

it("starts the server again after a crash, and ends it with the Layer", async () => {
  const { id } = await create({ allow: "all" })
  const isAlive = (pid: number) => Result.isSuccess(Result.try(() => process.kill(pid, 0)))
  const serverPid = async () => {
    await askedFor(id, shell("echo $PPID > pid"))
    return Number(readFileSync(join(directory, "pid"), "utf8"))
  }
  const first = await serverPid()
  process.kill(first, "SIGKILL")
  await expect.poll(() => isAlive(first), { timeout: 20_000 }).toBe(false)
  const second = await serverPid()
  expect(isAlive(second)).toBe(true)
  await host.dispose()
  host = startHost()
  expect(isAlive(second)).toBe(false)
})

it("a server without the companion refuses a level, and the prompts of a session that has one", async () => {
  const { id } = await create({ allow: "read" })
  await using server = await startServer(sandbox)
  const backend = OpenCodeBackend.layer({ server: { url: server.url, password: Redacted.make(sandbox.password) } })
  const reason = expect.stringContaining('cannot be held to allow "read"')
  await Effect.gen(function* () {
    const error = yield* Effect.flip((yield* Sessions.Sessions).create({ directory, allow: "read" }))
    expect(error).toMatchObject({ reason: "invalid", message: reason })
    expect((yield* requestsFor(id, [write("g.txt")])).outcome).toMatchObject({ failure: { message: reason } })
  }).pipe(
    Effect.provide(Lifetime.layer.pipe(Layer.provide(backend), Layer.provide(FetchHttpClient.layer))),
    Effect.runPromise,
  )
  expect(exists("g.txt")).toBe(false)
})
