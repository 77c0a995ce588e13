/** Two projects with their own variables, on one host. */
import { mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { choose, Editor, RpcError, wrapped } from "../../src/index.ts"
import * as Wrap from "../wrap/support.ts"
import { startWorld } from "./support.ts"

/** All that the files beneath a directory hold. */
const contentsOf = (directory: string): string =>
  readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), "utf8"))
    .join()

it("runs each project's commands with its own variables and cap, and shares an agent between two windows", async () => {
  const world = await startWorld()
  onTestFinished(() => world.close())
  async function open(name: string, env: object, flags: ReadonlyArray<string> = []) {
    const cwd = join(world.sandbox.root, name)
    mkdirSync(cwd, { recursive: true })
    const editor = new Editor({ ...world.launch(flags, env), cwd })
    onTestFinished(() => editor.close().then(() => {}))
    editor.onPermission(choose("allow_once"))
    await editor.initialize()
    const { sessionId } = await editor.newSession()
    return {
      async variables() {
        const shell = { tool: "shell", input: { command: 'echo "[$DATABASE_URL|$STRIPE_SECRET_KEY]"' } }
        const script = world.model.script([shell, "Done."])
        await editor.prompt(sessionId, script.marker)
        return script.requests[1]?.last
      },
      status: () => editor.prompt(sessionId, "/status").then(() => editor.text(sessionId)),
    }
  }
  const ofShop = { DATABASE_URL: "shop-value", STRIPE_SECRET_KEY: "stripe-value" }
  const shop = await open("shop", { ...ofShop, TMUX_PANE: "%1" }, ["--budget", "1m tokens"])
  const blog = await open("blog", { DATABASE_URL: "blog-value" })
  const shopAgain = await open("shop", { ...ofShop, TMUX_PANE: "%2" })
  for (const window of [shop, shopAgain]) expect(await window.variables()).toContain("[shop-value|stripe-value]")
  expect(await shop.status()).toContain("of 1,000,000")
  expect(await shopAgain.status()).not.toContain("of 1,000,000")

  // The host and the blog's agent do not depend on the project that started the host.
  rmSync(join(world.sandbox.root, "shop"), { recursive: true })
  expect(await blog.variables()).toContain("[blog-value|]")
  expect([world.hostPids().length, world.binary.starts().length]).toEqual([1, 2])
  expect(contentsOf(world.stateDirectory)).not.toMatch(/(shop|blog|stripe)-value/)
})

it("gives each wrapped agent exactly its editor's variables, and keeps none in the host or on the disk", async () => {
  const world = await Wrap.startWorld()
  const { command, args } = world.agent.command()
  const launch = wrapped(world.launchOf({ command, args }))
  const variablesOf = (pid: number) =>
    readFileSync(`/proc/${pid}/environ`, "utf8").split("\0").filter(Boolean).toSorted()
  // A shell between the bridge and the agent would change `OPTIND` and drop `app.mode`.
  for (const own of [{ CODEX_HOME: "first-value", OPTIND: "7", "app.mode": "test" }, { CODEX_HOME: "second-value" }]) {
    const env = { ...launch.env, ...own }
    const editor = world.editorOn({ ...launch, env: { ...env, ACP_LIFETIME_TOKEN: "token-value" } })
    await editor.initialize()
    const { run } = await world.turn(editor, (await editor.newSession()).sessionId, "Hello")
    expect(variablesOf(run.pid)).toEqual(
      Object.entries(env)
        .map((each) => each.join("="))
        .toSorted(),
    )
  }
  const kept = [variablesOf(await Wrap.hostPid(world.root)), contentsOf(join(world.root, "state"))]
  expect(kept.join()).not.toMatch(/(first|second|token)-value/)
})

it("names the likely cause when an agent with another home folder cannot open a session", async () => {
  const world = await Wrap.startWorld()
  const { editor: first, id } = await world.open([])
  await world.turn(first, id, "Hello")
  await first.close()
  for (const method of ["session/load", "session/resume"]) {
    world.agent.handle(method, () => {
      throw new RpcError({ code: -32603, message: "Internal error" })
    })
  }
  const launch = wrapped(world.launchOf(world.agent.command()))
  const second = world.editorOn({ ...launch, env: { ...launch.env, CODEX_HOME: "another" } })
  await second.initialize()
  await expect(second.loadSession(id)).rejects.toThrow(/Internal error\. .* another CODEX_HOME/)
})
