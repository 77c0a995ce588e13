/** What would be started on Windows. Only the platform's name is faked, so nothing here shows that `cmd.exe` runs it. */
import { execFileSync } from "node:child_process"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"

/** Runs a script where `PATH` has only `tool.cmd`, and where a program that prints its arguments stands in for `cmd.exe`. */
function asOnWindows(script: string): string {
  const folder = mkdtempSync(join(tmpdir(), "acp-lifetime-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  writeFileSync(join(folder, "tool.cmd"), "@echo off\r\n", { mode: 0o755 })
  const code = `Object.defineProperty(process, "platform", { value: "win32" })\n${script}`
  const env = { PATH: folder, PATHEXT: ".exe;.cmd", comspec: "/bin/echo" }
  return execFileSync(process.execPath, ["--input-type=module", "-e", code], {
    cwd: import.meta.dirname,
    env,
  }).toString()
}

it("starts a wrapped agent's .cmd file through cmd.exe", () => {
  const output = asOnWindows(`
    const { start } = await import("../../wrap/src/AgentProcess.ts")
    start({ command: "tool", args: ["--acp"] }).stdout.pipe(process.stdout)`)
  expect(output).toMatch(/\/c ".*tool\.cmd.* .*--acp/)
})

it("starts OpenCode's .cmd file through cmd.exe, and leaves a missing program for Node to report", () => {
  const output = asOnWindows(`
    const { commandFor } = await import("../src/process/spawn.ts")
    const commands = ["tool", "missing"].map((name) => commandFor(name, ["serve"], {}))
    console.log(JSON.stringify(commands.map(({ command, args, options }) => [command, args, options.shell])))`)
  expect(JSON.parse(output)).toEqual([
    [expect.stringMatching(/tool\.cmd.* .*serve/), [], "/bin/echo"],
    ["missing", ["serve"], null],
  ])
})
