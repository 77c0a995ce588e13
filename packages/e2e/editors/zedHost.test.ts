/** In the real Zed, with the README's setting: start a command, press New Thread, work in another project, and come back. */
import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { scriptedTitle } from "../src/index.ts"
import { linesOf, runCommand } from "../test/cliSupport.ts"
import { startRig } from "./rig.ts"
import { configureZed, startZed } from "./zed.ts"

it("goes on after New Thread and quitting, with its own project's variables, and asks its question of the next Zed", async () => {
  await using resources = new AsyncDisposableStack()
  const plugins = [join(import.meta.dirname, "..", "test", "host", "plugin")]
  const rig = await startRig(resources, { plugins, usesHost: true })
  // Zed drops keys until it has drawn the file, whose line is long enough to reach the part of the screen that is read.
  const file = await rig.sandbox.write("notes.txt", "groceries ".repeat(12))
  const otherFile = await rig.sandbox.write("../blog/notes.txt", "groceries ".repeat(12))
  const [ofShop, ofBlog] = [{ DATABASE_URL: "shop-db" }, { DATABASE_URL: "blog-db" }]
  const folder = join(rig.sandbox.root, "job")
  mkdirSync(folder)
  const remove = { tool: "shell", input: { command: "rm -f old.txt; printenv DATABASE_URL" } }
  const replies = ["Apples are done.", "Pears are done.", remove, "Plums are done."]
  const script = rig.model.script(replies, { marker: folder })
  const sessions = async (): Promise<unknown> => JSON.parse((await runCommand(rig.sandbox, ["ps", "--json"])).stdout)

  await configureZed(rig, resources)
  const first = await startZed(rig, resources, file, ofShop)
  await first.see("groceries")
  await first.press("ctrl+b")
  await first.newThread()
  await first.send(`/job ${folder}`)
  await first.see("Apples are done")
  await first.newThread()
  await first.quit()
  writeFileSync(join(folder, "go"), "")
  await expect
    .poll(sessions)
    .toContainEqual(expect.objectContaining({ title: scriptedTitle, state: "waiting", clients: 0 }))

  const blogScript = rig.model.script([
    { tool: "shell", input: { command: "printenv DATABASE_URL" } },
    "Figs are done.",
  ])
  const blog = await startZed(rig, resources, otherFile, ofBlog)
  await blog.see("groceries")
  await blog.press("ctrl+b")
  await blog.newThread()
  await blog.send(blogScript.marker)
  await blog.see("Figs are done")
  expect(blogScript.requests[1]?.last).toContain("blog-db")
  await blog.quit()

  const second = await startZed(rig, resources, file, ofShop)
  await second.see("groceries")
  await second.newThread()
  await second.press("ctrl+shift+h")
  // The empty thread lists the title too, in another place, until the history has replaced it.
  await second.see("History")
  await second.click(scriptedTitle)
  await second.see("Allow once")
  await second.screenshot("host")
  await second.click("Allow once")
  const screen = await second.see("Plums are done")
  expect(screen.match(/\w+ are done/g)).toEqual(["Apples are done", "Pears are done", "Plums are done"])
  expect(script.requests).toHaveLength(replies.length)
  expect(script.requests.at(-1)?.last).toContain("shop-db")
  await expect.poll(() => linesOf(join(folder, "notes"))).toEqual(["start", "gap", "end"])
})
