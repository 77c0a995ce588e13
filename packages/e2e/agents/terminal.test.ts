/** The documented CI job, on the real Codex. */
import { join } from "node:path"
import { expect, it } from "vitest"
import { prepareAgent, startModel } from "../src/index.ts"
import { start } from "../test/terminal/support.ts"

it("has Codex edit files until npm test passes", async () => {
  await using model = await startModel()
  await using codex = await prepareAgent("codex", model)
  const { sandbox, launch } = codex
  await sandbox.write("package.json", JSON.stringify({ scripts: { test: "cat fixed.txt" } }))
  const patch = `*** Begin Patch\n*** Add File: ${join(sandbox.project, "fixed.txt")}\n+x\n*** End Patch`
  const edit = { tool: "exec_command", input: { cmd: `apply_patch <<'EOF'\n${patch}\nEOF` } }
  const script = model.script(["Nothing to do.", edit, "Fixed."], { marker: "Make the tests pass" })
  const env = { ...launch.env, npm_config_update_notifier: "false", ACP_LIFETIME_NOTIFY: "off" }
  const run = (...caps: Array<string>) => {
    const flags = ["--allow", "edit", ...caps.flatMap((cap) => ["--budget", cap]), "--until", "npm test"]
    return start({ project: sandbox.project, env }, [
      "run",
      ...flags,
      script.marker,
      "--",
      launch.command,
      ...launch.args,
    ]).ended
  }
  expect(await run("$1", "10m")).toMatchObject({ code: 2, stderr: expect.stringContaining("Cap tokens or time") })
  expect(await run("500k tokens", "10m")).toEqual({ code: 0, stdout: "Fixed.\n", stderr: "" })
  expect(script.requests[1]?.last).toContain("fixed.txt")
})
