/** Follows the README and the guide for users word for word, on the built package. */
import { execFile } from "node:child_process"
import { chmod, mkdir, mkdtemp, readFile, rm, symlink, writeFile } from "node:fs/promises"
import { delimiter, dirname, join } from "node:path"
import { promisify } from "node:util"
import { builtCommand, createSandbox, type Sandbox, startModel } from "@acp-lifetime/e2e"
import { expect, it, onTestFinished } from "vitest"
import { root } from "../../../scripts/entries.ts"

const exec = promisify(execFile)

/** The code blocks of one language in the section of a page that has this heading. */
async function fences(page: string, heading: string, language: string): Promise<Array<string>> {
  const sections = (await readFile(join(root, page), "utf8")).replaceAll("\r\n", "\n").split(/^## /m)
  const section = sections.find((text) => text.startsWith(`${heading}\n`)) ?? ""
  const blocks = [...section.matchAll(new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\``, "gm"))]
  if (blocks.length === 0) throw new Error(`${page} has no ${language} block under "${heading}"`)
  return blocks.map(([, code = ""]) => code)
}

/** Saves a program inside the checkout, so that it finds the packages, and returns its path. */
async function save(code: string): Promise<string> {
  await mkdir(join(root, ".cache"), { recursive: true })
  const folder = await mkdtemp(join(root, ".cache", "readme-"))
  onTestFinished(() => rm(folder, { recursive: true }))
  await writeFile(join(folder, "host.ts"), code)
  return join(folder, "host.ts")
}

/** Puts `acp-lifetime` and `opencode` on the sandbox's `PATH`, and returns the options for a process in its project. */
async function install(sandbox: Sandbox): Promise<{ cwd: string; env: Record<string, string> }> {
  const command = await sandbox.write(
    "../bin/acp-lifetime",
    `#!/bin/sh\nexec "${process.execPath}" "${builtCommand}" "$@"\n`,
  )
  await chmod(command, 0o755)
  await symlink(sandbox.binary, join(dirname(command), "opencode"))
  return { cwd: sandbox.project, env: { ...sandbox.env, PATH: dirname(command) + delimiter + sandbox.env.PATH } }
}

it("the README's Effect program prints what the README shows, with no variable set", async () => {
  const [program = ""] = await fences("README.md", "In an Effect host", "ts")
  const [output] = await fences("README.md", "In an Effect host", "text")
  const { stdout, stderr } = await exec(process.execPath, [await save(program)], { env: {} })
  expect({ stdout, stderr }).toEqual({ stdout: output, stderr: "" })
})

it("the README's Promise program prints OpenCode's reply", async () => {
  await using model = await startModel()
  await using sandbox = await createSandbox({ model })
  model.script(["It is empty."], { marker: "Explain this project" })
  const [program = ""] = await fences("README.md", "Other ways in", "ts")
  const { stdout } = await exec(process.execPath, [await save(program)], await install(sandbox))
  expect(stdout).toBe("It is empty.\n")
})

it("the guide's first job asks, is listed, is answered and ends", async () => {
  await using model = await startModel()
  await using sandbox = await createSandbox({ model })
  model.script([{ tool: "shell", input: { command: "echo Hello, reader > hello.txt" } }, "I wrote it."], {
    marker: "Write hello to hello.txt",
  })
  const blocks = await fences("docs/guides/use-an-agent.md", "Run your first job", "sh")
  const { stdout } = await exec("sh", ["-c", `exec 2>&1\n${blocks.join("")}`], await install(sandbox))
  expect(stdout).toMatch(/echo Hello.*\bwaiting\b.*Allow once.*\nI wrote it\.\nHello, reader\n$/s)
})
