/** Runs the programs and tests that the docs show, as they are written there. */
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { choose, Editor, startModel } from "@acp-lifetime/e2e"
import { afterAll, describe, expect, it } from "@effect/vitest"
import { Limits } from "acp-lifetime"
import { Effect } from "effect"
import { root } from "../../../scripts/entries.ts"
import { emptyDirectory } from "./support.ts"

// Inside the checkout, so that the snippets find its packages.
mkdirSync(join(root, ".cache"), { recursive: true })
const folder = mkdtempSync(join(root, ".cache", "docs-"))
afterAll(() => rmSync(folder, { recursive: true }))

/** Writes each TypeScript fence of a page to a file, and returns the paths. */
const snippets = (page: string): Array<string> =>
  [...readFileSync(join(root, "docs", `${page}.md`), "utf8").matchAll(/^```ts\r?\n([^]*?)^```/gm)].map(
    (match, index) => {
      const file = join(folder, `${page}-${index}.ts`)
      writeFileSync(file, match[1] ?? "")
      return file
    },
  )

const [echo = "", complete = ""] = snippets("tutorial")

it("the tutorial's first agent answers, and runs its command", async () => {
  await using editor = new Editor({ command: process.execPath, args: [echo], cwd: folder, env: {} })
  await editor.initialize()
  const { sessionId } = await editor.newSession()
  await editor.prompt(sessionId, "Hello")
  await editor.prompt(sessionId, "/count")
  expect(editor.text(sessionId)).toBe("You said: Hello\nYou said: one\nYou said: two\nYou said: three\n")
})

it("the tutorial's second agent asks before it reads, and stops at a rejection", async () => {
  await using model = await startModel()
  const cwd = await emptyDirectory()
  writeFileSync(join(cwd, "notes.txt"), "Buy milk")
  const env = { MODEL_URL: model.url, MODEL: "m", MODEL_KEY: "key" }
  await using editor = new Editor({ command: process.execPath, args: [complete], cwd, env })
  await editor.initialize()
  const { sessionId } = await editor.newSession()
  const read = (path: string) => ({ tool: "read_file", input: { path } })

  editor.onPermission(choose("allow_once"))
  const allowed = model.script([read("missing.txt"), read("notes.txt"), "A", "B", "C"])
  expect((await editor.prompt(sessionId, `/refine ${allowed.marker}`)).stopReason).toBe("end_turn")
  expect(allowed.requests[1]?.last).toContain("ENOENT")
  expect(allowed.requests[2]?.last).toBe("Buy milk")
  expect(editor.text(sessionId)).toBe("ABC")

  editor.onPermission(choose("reject_once"))
  const rejected = model.script([read("notes.txt")])
  expect((await editor.prompt(sessionId, `/refine ${rejected.marker}`)).stopReason).toBe("cancelled")
  expect(rejected.requests).toHaveLength(1)
})

describe("docs/testing.md", async () => {
  for (const file of snippets("testing")) await import(file)
})

it.effect("the reference gives every limit's default", () =>
  Effect.gen(function* () {
    const page = readFileSync(join(root, "docs", "reference.md"), "utf8").replace(/ +/g, " ")
    for (const [name, value] of Object.entries(yield* Limits.Limits))
      expect(page).toContain(`| \`${name}\` | ${value} |`)
  }),
)
