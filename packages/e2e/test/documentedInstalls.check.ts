/** Follows each install of the docs word for word in an empty folder, and compiles the page's examples there. */
import { globSync } from "node:fs"
import { copyFile, mkdir, mkdtemp, readFile, realpath, rm, writeFile } from "node:fs/promises"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { root } from "../../../scripts/entries.ts"
import { createSandbox, Editor, lifetimeAgent, startModel } from "../src/index.ts"
import { repository, run, tarball } from "./consumer.ts"
import { editedAgent, fences, savedFiles } from "./pages.ts"

const hostGuide = "guides/build-a-host"
const pluginGuide = "guides/write-a-plugin"

let temp: string
let packed: string

beforeAll(async () => {
  temp = await realpath(await mkdtemp(join(tmpdir(), "acp-lifetime-docs-")))
  packed = await tarball(join(temp, "tarball"))
}, 600_000)
afterAll(() => rm(temp, { recursive: true, force: true }))

/** Runs, on the Node that the docs ask for, each block of a page's commands that begins as `start` says. */
async function follow(folder: string, page: string, start: RegExp, variables = ""): Promise<string> {
  const blocks = fences(page, "sh").filter((block) => start.test(block))
  expect(blocks).not.toEqual([])
  const script = blocks.join("").replace(/\/path\/to\/acp-lifetime-[\d.]+\.tgz/g, '"$2"')
  const settings = 'export PATH="$1:$PATH" NO_COLOR=1 npm_config_prefer_offline=true npm_config_audit=false'
  return run(folder, "sh", "-ec", `${settings} ${variables}\n${script}`, "sh", dirname(process.execPath), packed)
}

const installs = /^npm (init|install)/

const copiesOfEffect = (cwd: string) => globSync("**/node_modules/effect/package.json", { cwd })

describe.concurrent("the docs' commands", { timeout: 600_000 }, () => {
  it("set up a plugin whose examples compile, pass their test and run in OpenCode", async () => {
    const folder = join(temp, "twice")
    await mkdir(folder)
    await follow(folder, pluginGuide, installs)
    expect(copiesOfEffect(folder)).toHaveLength(1)
    expect(await readFile(join(folder, "node_modules", "effect", "package.json"), "utf8")).toContain(
      '"version": "4.0.6"',
    )

    const [promisePlugin = "", effectPlugin = "", test = "", ...others] = fences(pluginGuide, "ts")
    expect(others).toEqual([])
    await writeFile(join(folder, "index.ts"), promisePlugin)
    await writeFile(join(folder, "nap.ts"), effectPlugin)
    await writeFile(join(folder, "plugin.test.ts"), test)
    expect(await follow(folder, pluginGuide, /^npx tsc/)).toBe("")

    const recipes = [...fences(pluginGuide, "js"), ...fences("reference/api", "js")].filter((code) =>
      code.includes("effect3"),
    )
    for (const [index, recipe] of recipes.entries()) await writeFile(join(folder, `recipe-${index}.js`), recipe)
    await copyFile(join(import.meta.dirname, "fixtures", "effect3.js"), join(folder, "effect3.test.js"))
    expect(await follow(folder, pluginGuide, /^npx vitest/)).toMatch(/Test Files +2 passed/)

    await mkdir(join(folder, "later"))
    await copyFile(join(folder, "recipe-0.js"), join(folder, "later", "index.js"))
    await using model = await startModel()
    await using sandbox = await createSandbox({ model, plugins: [folder, join(folder, "later")] })
    await using editor = new Editor(lifetimeAgent(sandbox))
    await editor.initialize()
    const { sessionId } = await editor.newSession()
    for (const command of ["twice", "later"]) {
      const answer = editor.prompt(sessionId, `/${command} ${model.script([`Ran ${command}.`]).marker}`)
      await editor.waitForText(sessionId, `Ran ${command}.`)
      editor.cancel(sessionId)
      expect(await answer).toMatchObject({ stopReason: "cancelled" })
    }
  })

  it("install the command from a clone, as the README says, and it answers a prompt", async () => {
    const [clone, prefix] = [join(temp, "clone"), join(temp, "global")]
    await repository(clone)
    const [, install] = /(npm install --global [^`#\n]+)/.exec(await readFile(join(root, "README.md"), "utf8")) ?? []
    expect(install).toBeDefined()
    const settings = 'export npm_config_prefix="$1" npm_config_prefer_offline=true npm_config_audit=false'
    await run(clone, "sh", "-ec", `${settings}\nnpm ci\n${install}`, "sh", prefix)
    await rm(clone, { recursive: true })

    await using model = await startModel()
    await using sandbox = await createSandbox({ model })
    const args = ["opencode", "--opencode-bin", sandbox.binary]
    await using editor = new Editor({ ...lifetimeAgent(sandbox), command: join(prefix, "bin", "acp-lifetime"), args })
    await editor.initialize()
    const { sessionId } = await editor.newSession()
    await editor.prompt(sessionId, model.script(["Installed."]).marker)
    expect(editor.text(sessionId)).toBe("Installed.")
  })

  it("set up a host whose files compile, pass their test and answer acpx", async () => {
    const folder = join(temp, "host")
    await mkdir(folder)
    await follow(folder, hostGuide, installs)
    expect(copiesOfEffect(folder)).toHaveLength(1)

    const files = savedFiles(hostGuide).set("edited.ts", editedAgent())
    for (const [name, code] of files) await writeFile(join(folder, name), code)
    const tsc = join(root, "node_modules", "typescript", "bin", "tsc")
    const types = ["--typeRoots", join(root, "node_modules", "@types"), "--types", "node"]
    const options = "--noEmit --strict --skipLibCheck --module nodenext --allowImportingTsExtensions".split(" ")
    expect(await run(folder, process.execPath, tsc, ...options, ...types, ...files.keys())).toBe("")

    expect(await follow(folder, hostGuide, /^npx vitest/)).toMatch(/Test Files +1 passed/)
    // acpx keeps its settings and records in the home folder.
    const counted = await follow(folder, hostGuide, /^npx acpx/, 'HOME="$PWD"')
    expect(counted).toContain("You said: one\nYou said: two\nYou said: three")
  })
})
