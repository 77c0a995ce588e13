/** Runs the programs and the test of docs/guides/build-a-host.md, as they are written there. */
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { delimiter, dirname, join } from "node:path"
import { choose, createSandbox, Editor, type Sandbox, startModel } from "@acp-lifetime/e2e"
import { afterAll, describe, expect, it } from "@effect/vitest"
import { Limits } from "acp-lifetime"
import { Effect } from "effect"
import { root } from "../../../scripts/entries.ts"
import { editedAgent, readPage, savedFiles } from "../../e2e/test/pages.ts"
import { emptyDirectory, run } from "./support.ts"

// Inside the checkout, so that the programs find its packages.
mkdirSync(join(root, ".cache"), { recursive: true })
const folder = mkdtempSync(join(root, ".cache", "docs-"))
afterAll(() => rmSync(folder, { recursive: true }))

const files = savedFiles("guides/build-a-host").set("edited.ts", editedAgent())
for (const [name, code] of files) writeFileSync(join(folder, name), code)

/** Runs a program of the guide in the sandbox's project, with its OpenCode in `PATH`, and gives what it printed. */
async function outputOf({ binary, env, project }: Sandbox, name: string, ...args: Array<string>): Promise<string> {
  const PATH = [dirname(binary), dirname(process.execPath), env.PATH].join(delimiter)
  const launch = { command: process.execPath, args: [join(folder, name), ...args], cwd: project, env: { ...env, PATH } }
  const lines: Array<string> = []
  const program = run(launch, (line) => lines.push(line))
  expect((await program.exited).code, program.stderr()).toBe(0)
  return lines.join("\n")
}

/** The scripted model finds its script by a marker, so this adds one to the prompt that a program has in its code. */
const markPrompt = (name: string, start: string, marker: string): void =>
  writeFileSync(join(folder, name), (files.get(name) ?? "").replace(`"${start}`, `"${marker} ${start}`))

it("the first host allows its one command, and rejects another", async () => {
  await using model = await startModel()
  await using sandbox = await createSandbox({ model })
  const shell = (command: string) => ({ tool: "shell", input: { command } })

  const allowed = model.script([shell("node --version"), "It is new."])
  expect(await outputOf(sandbox, "host.ts", allowed.marker)).toBe("{ _tag: 'Completed' } It is new.")
  expect(allowed.requests[1]?.last).toContain(process.version)

  const rejected = model.script([shell("node --version && touch touched")])
  expect(await outputOf(sandbox, "host.ts", rejected.marker)).toContain("declined")
  expect(existsSync(join(sandbox.project, "touched"))).toBe(false)
})

it("the job repeats until its check passes, and the conversation allows an edit", async () => {
  await using model = await startModel()
  await using sandbox = await createSandbox({ model })
  const path = join(sandbox.project, "hello.js")
  const write = (content: string) => ({ tool: "write", input: { path, content } })

  markPrompt("job.ts", "Write", model.script(["Not yet.", write("console.log('Hi')"), "Written."]).marker)
  expect(await outputOf(sandbox, "job.ts")).toBe("done Written.")

  markPrompt("chat.ts", "Add", model.script([write("// A comment"), "Added."]).marker)
  expect(await outputOf(sandbox, "chat.ts")).toBe("Added.")
  expect(readFileSync(path, "utf8")).toBe("// A comment")
})

it("the first agent answers, and runs its command", async () => {
  await using editor = new Editor({ command: process.execPath, args: [join(folder, "agent.ts")], cwd: folder, env: {} })
  await editor.initialize()
  const { sessionId } = await editor.newSession()
  await editor.prompt(sessionId, "Hello")
  await editor.prompt(sessionId, "/count")
  expect(editor.text(sessionId)).toBe("You said: Hello\nYou said: one\nYou said: two\nYou said: three\n")
})

it("the agent with a model asks before it reads, delegates, and keeps its history", async () => {
  await using model = await startModel()
  const cwd = await emptyDirectory()
  writeFileSync(join(cwd, "notes.txt"), "Buy milk")
  const env = { MODEL_URL: model.url, MODEL: "m", MODEL_KEY: "key" }
  const launch = { command: process.execPath, args: [join(folder, "edited.ts")], cwd, env }
  await using editor = new Editor(launch)
  await editor.initialize()
  const { sessionId } = await editor.newSession()
  const read = (path: string) => ({ tool: "read_file", input: { path } })

  editor.onPermission(choose("allow_once"))
  const allowed = model.script([read("missing.txt"), read("notes.txt"), "Milk."])
  expect((await editor.prompt(sessionId, allowed.marker)).stopReason).toBe("end_turn")
  expect(allowed.requests[1]?.last).toContain("ENOENT")
  expect(allowed.requests[2]?.last).toBe("Buy milk")

  editor.onPermission(choose("reject_once"))
  const rejected = model.script([read("notes.txt")])
  expect((await editor.prompt(sessionId, rejected.marker)).stopReason).toBe("cancelled")
  expect(rejected.requests).toHaveLength(1)

  const acting = model.script(["Mended."])
  const reviewing = model.script([`Fault A. ${acting.marker}`, "Fault B."])
  expect((await editor.prompt(sessionId, `/review ${reviewing.marker}`)).stopReason).toBe("end_turn")
  expect(acting.requests[0]?.last).toContain("Fault A.")
  expect(acting.requests[0]?.last).toContain("Fault B.")

  await editor.close()
  await using later = new Editor(launch)
  await later.initialize()
  await later.loadSession(sessionId)
  expect(later.text(sessionId)).toMatch(/Milk\.[^]*Mended\./)
})

describe("the guide's test", async () => {
  await import(join(folder, "hourly.test.ts"))
})

it.effect("the reference gives every limit's default", () =>
  Effect.gen(function* () {
    const page = readPage("reference/limits").replace(/ +/g, " ")
    for (const [name, value] of Object.entries(yield* Limits.Limits))
      expect(page).toContain(`| \`${name}\` | ${value} |`)
  }),
)
