/** How the command starts a user's program: with which variables, and what the editor is told if it cannot. */
import { readdir, readFile, symlink, writeFile } from "node:fs/promises"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { builtCommand, wrapped } from "../../src/index.ts"
import { startWorld } from "./support.ts"

it("--persist refuses an editor with other variables, and neither shows nor stores their values", async () => {
  const world = await startWorld()
  const launch = wrapped(world.launchOf(world.agent.command()), ["--persist"])
  onTestFinished(() => world.command("shutdown", "--force").then(() => {}))
  const editorWith = (env: object) => world.editorOn({ ...launch, env: { ...launch.env, ...env } })
  // A shell between the bridge and the host would change the last two.
  const own = { DATABASE_URL: "first-secret", OPTIND: "7", "app.mode": "test" }
  await editorWith({ ...own, PWD: "/a", TMUX_PANE: "%1" }).initialize()
  await editorWith({ ...own, PWD: "/b", TMUX_PANE: "%2" }).initialize()

  const other = editorWith({ ...own, DATABASE_URL: "second-secret", VIRTUAL_ENV: "/b/.venv" })
  const refusal = await other.initialize().then(String, String)
  expect(refusal).toMatch(/other settings: DATABASE_URL, VIRTUAL_ENV\..*set ACP_LIFETIME_STATE_DIR/)
  const stored = await readdir(join(world.root, "state"), { recursive: true, withFileTypes: true })
  const texts = stored.filter((each) => each.isFile()).map((each) => readFile(join(each.parentPath, each.name), "utf8"))
  expect([refusal, other.process.stderr(), ...(await Promise.all(texts))].join()).not.toContain("-secret")
})

it.each([
  ["under a file", "script/agent", /a part of its path is a file/],
  ["in a loop of links", "loop", /symbolic links form a loop/],
  ["with CRLF after its interpreter", "script", /needs an interpreter that was not found/],
])("gives the editor the cause for an agent %s", async (_, name, cause) => {
  const world = await startWorld()
  await writeFile(join(world.root, "script"), "#!/bin/sh\r\n", { mode: 0o755 })
  await symlink("loop", join(world.root, "loop"))
  const editor = world.editor(undefined, { command: join(world.root, name), args: [] })
  await expect(editor.initialize()).rejects.toThrow(cause)
  await expect(editor.initialize()).rejects.toThrow(cause)
})

it("gives the editor the cause for an OpenCode binary under a file", async () => {
  const world = await startWorld()
  const args = [builtCommand, "opencode", "--ephemeral", "--opencode-bin", join(builtCommand, "opencode")]
  const editor = world.editorOn(world.launchOf({ command: process.execPath, args }))
  await editor.initialize()
  await expect(editor.newSession()).rejects.toThrow(/The OpenCode binary .* cannot be run: .*ENOTDIR/)
})
