/** The examples of `acp-lifetime/client`, on the real OpenCode and the real Codex. */
import { existsSync } from "node:fs"
import { delimiter, dirname, join } from "node:path"
import { Latch, prepareAgent, type RealAgent, startModel, type Step } from "@acp-lifetime/e2e"
import { describe, expect, it } from "@effect/vitest"
import { example, run } from "./support.ts"

/** The sandbox is set up for both agents. */
function start(name: string, codex: RealAgent, args: ReadonlyArray<string>, env = {}) {
  const { project, binary } = codex.sandbox
  const PATH = [dirname(binary), dirname(process.execPath), codex.launch.env.PATH].join(delimiter)
  const launch = example(name, project, { ...codex.launch.env, PATH, npm_config_update_notifier: "false", ...env })
  const lines: Array<string> = []
  const serving = Promise.withResolvers<void>()
  const program = run({ ...launch, args: [...launch.args, ...args] }, (line) =>
    line.startsWith("Serving") ? serving.resolve() : lines.push(line),
  )
  return { program, lines, serving: Promise.race([serving.promise, program.exited]) }
}

const commandOf = ({ launch }: RealAgent) => [launch.command, ...launch.args]

describe.each(["opencode", "codex"] as const)("the CI job on %s", { timeout: 180_000 }, (name) => {
  const write = (path: string): Step =>
    name === "opencode"
      ? { tool: "write", input: { path, content: "x" } }
      : {
          tool: "exec_command",
          input: { cmd: `apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: ${path}\n+x\n*** End Patch\nEOF` },
        }

  it("edits until the tests pass, and is refused a command", async () => {
    await using model = await startModel()
    await using codex = await prepareAgent("codex", model)
    const { project } = codex.sandbox
    await codex.sandbox.write("package.json", JSON.stringify({ scripts: { test: "cat fixed.txt" } }))
    const agent = name === "codex" ? commandOf(codex) : []

    const script = model.script(["Nothing to do.", write(join(project, "fixed.txt")), "Fixed."])
    const job = start("ci-job", codex, [script.marker, ...agent])
    expect((await job.program.exited).code, job.program.stderr()).toBe(0)
    expect(job.lines).toEqual(["done: Fixed."])
    expect(script.requests[1]?.last).toContain("fixed.txt")

    await codex.sandbox.write("package.json", JSON.stringify({ scripts: { test: "cat touched" } }))
    const command = "touch touched"
    const shell = name === "codex" ? codex.shell(command) : { tool: "shell", input: { command } }
    const refused = start("ci-job", codex, [model.script([shell]).marker, ...agent])
    expect((await refused.program.exited).code).toBe(1)
    expect(refused.lines.join()).toMatch(/^refused: Nobody allowed this: .*touch touched/)
    expect(existsSync(join(project, "touched"))).toBe(false)
  })

  it("is cancelled by Ctrl+C", async () => {
    await using model = await startModel()
    await using codex = await prepareAgent("codex", model)
    const script = model.script([["Working", { hold: new Latch() }]])
    const job = start("ci-job", codex, [script.marker, ...(name === "codex" ? commandOf(codex) : [])])
    await expect.poll(() => script.requests.length, { timeout: 60_000 }).toBe(1)
    job.program.signal("SIGINT")
    expect((await job.program.exited).code).toBe(1)
    expect(job.lines).toEqual(["cancelled: The work was cancelled."])
  })
})

it("the app server shows two agents to a second client, and keeps their sessions through a restart", async () => {
  await using model = await startModel()
  await using codex = await prepareAgent("codex", model)
  const script = model.script(["One", "Two", "Three", "Four"])
  async function serve(env = {}) {
    const { program, lines, serving } = start("app-server", codex, [script.marker, ...commandOf(codex)], env)
    await serving
    program.signal("SIGINT")
    expect((await program.exited).code, program.stderr()).toBe(0)
    return lines
  }

  const first = await serve()
  const [onOpenCode, onCodex] = first.map((line) => line.split(": ")[0])
  expect(first).toEqual([`${onOpenCode}: One`, `${onCodex}: Two`])
  expect([onOpenCode, onCodex].map((id) => id?.startsWith("ses_"))).toEqual([true, false])
  const second = await serve({ SESSIONS: `${onOpenCode} ${onCodex}` })
  expect(second).toEqual([`${onOpenCode}: One / Three`, `${onCodex}: Two / Four`])
}, 180_000)
