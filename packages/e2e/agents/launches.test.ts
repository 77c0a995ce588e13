/** Real agents behind the user's host, with editors that bring their own variables, logins and configuration. */
import { readdirSync, readFileSync, readlinkSync } from "node:fs"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { choose, Editor, prepareAgent, type ScriptedModel, startModel, wrapped } from "../src/index.ts"
import { conversation } from "./subject.ts"

it("bills each CODEX_HOME to itself, and moves a session to other variables and to an edited configuration", async () => {
  await using first = await startModel()
  await using second = await startModel()
  const codex = await prepareAgent("codex", first)
  onTestFinished(() => codex[Symbol.asyncDispose]())
  const { sandbox, launch } = codex
  second.script(() => "A title", { when: ({ body }) => !body.tools?.length })
  const firstConfig = join(sandbox.home, ".codex", "config.toml")
  const forSecond = readFileSync(firstConfig, "utf8").replace(first.url, second.url)
  const secondHome = join(sandbox.home, "second")
  await sandbox.write(join(secondHome, "config.toml"), forSecond)

  async function open(env: Record<string, string>) {
    const editor = new Editor(wrapped({ ...launch, env: { ...launch.env, ...env } }))
    onTestFinished(() => editor.close().then(() => {}))
    editor.onPermission(choose("allow_once"))
    await editor.initialize()
    return editor
  }
  /** Has this model run a command, and gives the whole conversation as the model then sees it. */
  async function turn(editor: Editor, sessionId: string, model: ScriptedModel) {
    const script = model.script([codex.shell('echo "project=$PROJECT"'), "Done."])
    await editor.prompt(sessionId, script.marker)
    return conversation(script.requests[1]!).match(/project=\w+/g)
  }

  const [shop, blog, work] = await Promise.all([
    open({ PROJECT: "shop" }),
    open({ PROJECT: "blog" }),
    open({ PROJECT: "work", CODEX_HOME: secondHome }),
  ])
  const { sessionId } = await shop.newSession()
  expect(await turn(shop, sessionId, first)).toEqual(["project=shop"])
  expect(await turn(work, (await work.newSession()).sessionId, second)).toEqual(["project=work"])

  const fork = await blog.request<{ sessionId: string }>("session/fork", { sessionId, cwd: blog.cwd, mcpServers: [] })
  expect(await turn(blog, fork.sessionId, first)).toEqual(["project=shop", "project=blog"])

  // Codex keeps a session locked after it has closed it.
  await shop.request("session/close", { sessionId })
  await blog.loadSession(sessionId)
  expect(await turn(blog, sessionId, first)).toEqual(["project=shop", "project=blog"])

  expect(blog.text(sessionId)).toBe("Done.Done.")

  await sandbox.write(firstConfig, forSecond)
  const edited = await open({ PROJECT: "blog" })
  expect(await turn(edited, (await edited.newSession()).sessionId, second)).toEqual(["project=blog"])
  await blog.request("session/close", { sessionId })
  await edited.loadSession(sessionId)
  expect(await turn(edited, sessionId, second)).toEqual(["project=shop", "project=blog", "project=blog"])

  // The other CODEX_HOME has no copy of the session.
  await edited.request("session/close", { sessionId })
  await expect(work.loadSession(sessionId)).rejects.toMatchObject({
    data: { details: expect.stringMatching(/rollout/) },
  })
  await edited.loadSession(sessionId)
})

/** The ids of the processes that run this script in this directory. */
const processesOf = (script: string, directory: string): ReadonlyArray<string> =>
  readdirSync("/proc").filter((pid) => {
    try {
      const [, first] = readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0")
      return first === script && readlinkSync(`/proc/${pid}/cwd`) === directory
    } catch {
      return false
    }
  })

it.each([
  ["claude", "home/.claude/settings.json", (value: string) => JSON.stringify({ env: { PROJECT: value } })],
  ["gemini", ".gemini/.env", (value: string) => `PROJECT=${value}\n`],
  ["qwen", ".qwen/.env", (value: string) => `PROJECT=${value}\n`],
] as const)("shares one %s between two windows, and follows an edit of %s", async (name, file, contentOf) => {
  await using model = await startModel()
  const agent = await prepareAgent(name, model)
  onTestFinished(() => agent[Symbol.asyncDispose]())
  const { sandbox, launch } = agent
  const configure = (value: string) => sandbox.write(join(sandbox.root, file), contentOf(value))
  async function useWindow() {
    const editor = new Editor(wrapped(launch))
    onTestFinished(() => editor.close().then(() => {}))
    editor.onPermission(choose("allow_once"))
    await editor.initialize()
    const script = model.script([agent.shell("printenv PROJECT"), "Done."])
    await editor.prompt((await editor.newSession()).sessionId, script.marker)
    const value = /\w+-edit/.exec(conversation(script.requests[1]!))?.[0]
    return { value, processes: processesOf(launch.args[0]!, sandbox.project) }
  }

  await configure("before-edit")
  const first = await useWindow()
  expect(first).toEqual({ value: "before-edit", processes: expect.arrayContaining([expect.any(String)]) })
  expect(await useWindow()).toEqual(first)
  await configure("after-edit")
  expect((await useWindow()).value).toBe("after-edit")
})
