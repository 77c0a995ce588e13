import { writeFile } from "node:fs/promises"
import { join } from "node:path"
import { Editor } from "@acp-lifetime/e2e"
import { expect, it } from "@effect/vitest"
import { emptyDirectory, example } from "./support.ts"

it("tells a Cancel, a cancelled request and a closed editor apart", async () => {
  const directory = await emptyDirectory()
  const file = join(directory, "my notes.txt")
  await writeFile(file, "")
  await using editor = new Editor(example("own-server", directory))
  await editor.initialize()
  const watch = async () => {
    const { sessionId } = await editor.newSession()
    const prompt = editor.prompt(sessionId, ` /watch ${file}\r\n`)
    await editor.waitForText(sessionId, "Watching")
    return { sessionId, prompt }
  }
  const [first, second, third] = [await watch(), await watch(), await watch()]

  editor.cancel(first.sessionId)
  expect(await first.prompt).toEqual({ stopReason: "cancelled" })
  editor.cancelRequest(second.prompt)
  expect(await second.prompt).toEqual({ stopReason: "cancelled" })
  await writeFile(file, "new")
  await editor.waitForText(third.sessionId, "Changed")
  expect(editor.text(first.sessionId) + editor.text(second.sessionId)).not.toContain("Changed")

  await expect(editor.prompt(first.sessionId, "/watch nothing.txt")).rejects.toThrow("ENOENT")
  await expect(editor.prompt(first.sessionId, "Hello")).rejects.toThrow("Use /watch <file>")

  expect(await editor.close()).toEqual({ code: 0, signal: null })
  await expect
    .poll(() => editor.process.stderr().trim().split("\n"))
    .toEqual([
      "watch stopped: cancel",
      "the user asked to stop: cancel",
      "watch stopped: request-cancel",
      "the user asked to stop: request-cancel",
      "watch stopped: disconnect",
    ])
})
