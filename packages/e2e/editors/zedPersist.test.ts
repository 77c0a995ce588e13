/** In the real Zed, with `--persist`: start a command, press New Thread, quit, and come back. */
import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { scriptedTitle } from "../src/index.ts"
import { linesOf, runCommand } from "../test/cliSupport.ts"
import { startRig } from "./rig.ts"
import { configureZed, startZed } from "./zed.ts"

it("goes on after New Thread and quitting, and asks its question of the next Zed", async () => {
  await using resources = new AsyncDisposableStack()
  const plugins = [join(import.meta.dirname, "..", "test", "host", "plugin")]
  const rig = await startRig(resources, { plugins, persist: true })
  // Zed drops keys until it has drawn the file, whose line is long enough to reach the part of the screen that is read.
  const file = await rig.sandbox.write("notes.txt", "groceries ".repeat(12))
  const folder = join(rig.sandbox.root, "job")
  mkdirSync(folder)
  const remove = { tool: "shell", input: { command: "rm -f old.txt" } }
  const replies = ["Apples are done.", "Pears are done.", remove, "Plums are done."]
  const script = rig.model.script(replies, { marker: folder })
  const sessions = async (): Promise<unknown> => JSON.parse((await runCommand(rig.sandbox, ["ps", "--json"])).stdout)

  await configureZed(rig, resources)
  const first = await startZed(rig, resources, file)
  await first.see("groceries")
  await first.press("ctrl+b")
  await first.newThread()
  await first.send(`/job ${folder}`)
  await first.see("Apples are done")
  await first.newThread()
  await first.quit()
  writeFileSync(join(folder, "go"), "")
  await expect.poll(sessions).toMatchObject([{ title: scriptedTitle, state: "waiting", clients: 0 }])

  const second = await startZed(rig, resources, file)
  await second.see("groceries")
  await second.newThread()
  await second.press("ctrl+shift+h")
  // The empty thread lists the title too, in another place, until the history has replaced it.
  await second.see("History")
  await second.click(scriptedTitle)
  await second.see("Allow once")
  await second.screenshot("persist")
  await second.click("Allow once")
  const screen = await second.see("Plums are done")
  expect(screen.match(/\w+ are done/g)).toEqual(["Apples are done", "Pears are done", "Plums are done"])
  expect(script.requests).toHaveLength(replies.length)
  await expect.poll(() => linesOf(join(folder, "notes"))).toEqual(["start", "gap", "end"])
})
