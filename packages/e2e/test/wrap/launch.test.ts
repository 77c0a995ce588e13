/** What the editor is told if the command cannot start a user's program. */
import { symlink, writeFile } from "node:fs/promises"
import { join } from "node:path"
import { expect, it } from "vitest"
import { builtCommand } from "../../src/index.ts"
import { startWorld } from "./support.ts"

it.each([
  ["under a file", "script/agent", /a part of its path is a file/],
  ["in a loop of links", "loop", /symbolic links form a loop/],
  ["with CRLF after its interpreter", "script", /needs an interpreter that was not found/],
])("gives the editor the cause for an agent %s", async (_, name, cause) => {
  const world = await startWorld()
  await writeFile(join(world.root, "script"), "#!/bin/sh\r\n", { mode: 0o755 })
  await symlink("loop", join(world.root, "loop"))
  for (const flags of [[], ["--ephemeral"]]) {
    const editor = world.editor(flags, { command: join(world.root, name), args: [] })
    await expect(editor.initialize()).rejects.toThrow(cause)
    await expect(editor.initialize()).rejects.toThrow(cause)
  }
})

it("gives the editor the cause for an OpenCode binary under a file", async () => {
  const world = await startWorld()
  const args = [builtCommand, "opencode", "--opencode-bin", join(builtCommand, "opencode")]
  const editor = world.editorOn(world.launchOf({ command: process.execPath, args }))
  await editor.initialize()
  await expect(editor.newSession()).rejects.toThrow(/The OpenCode binary .* cannot be run: .*ENOTDIR/)
})
