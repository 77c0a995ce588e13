import { delimiter, dirname } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import manifest from "../../../package.json" with { type: "json" }
import { createSandbox, Editor, type Sandbox, type ScriptedModel, startModel } from "../src/index.ts"
import { connect, runCommand, writeScript } from "./cliSupport.ts"

let model: ScriptedModel
let sandbox: Sandbox

beforeAll(async () => {
  model = await startModel()
  sandbox = await createSandbox({ model })
})

afterAll(() => Promise.all([sandbox.close(), model.close()]))

describe("the command line", () => {
  it("has --version and --help", async () => {
    expect(await runCommand(sandbox, ["--version"])).toMatchObject({
      code: 0,
      stdout: `acp-lifetime v${manifest.version}\n`,
    })
    const { code, stdout } = await runCommand(sandbox, ["opencode", "--help"])
    for (const flag of ["--server", "--service", "--opencode-bin", "--budget", "--login", "--log-level"])
      expect(stdout).toContain(flag)
    expect(code).toBe(0)
  })

  it.each([
    [["opencode", "--server", "localhost:1", "--service"], "only one"],
    [["doctor", "--server", "ftp://me:hunter2@localhost"], "not an HTTP address"],
    [["opencode", "--sever", "http://me:hunter2@localhost"], "--sever"],
    [["opencode", "http://me:hunter2@localhost"], "localhost"],
    [["opencode", "--log-level", "loud"], "loud"],
    [["opencod"], "opencod"],
    [["opencode", "--budget", "200k"], "has no unit"],
    [["opencode", "--budget", "2 USD", "--budget", "10m", "--budget", "$3"], '"2 USD" and "$3" cap the same thing'],
    [["opencode", "--budget", ""], "A shell expands $2"],
  ])("refuses %j in one line on stderr", async (args, cause) => {
    const outcome = await runCommand(sandbox, args)
    expect(outcome).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(/^acp-lifetime: error: .*\n$/) })
    expect(outcome.stderr).toContain(cause)
    expect(outcome.stderr).not.toContain("hunter2")
  })

  it("logs nothing with --log-level none", async () => {
    await using editor = await connect(sandbox, ["--opencode-bin", "./none", "--log-level", "none"])
    await expect(editor.newSession()).rejects.toThrow("was not found")
    await editor.close()
    expect(editor.process.stderr()).toBe("")
  })
})

describe("logging in", () => {
  it("runs OpenCode's login for --login, and passes on its exit code", async () => {
    const binary = await writeScript(sandbox, "login/opencode", 'echo "$*"; exit 7')
    const outcome = await runCommand(sandbox, ["opencode", "--opencode-bin", binary, "--login"])
    expect(outcome).toEqual({ code: 7, stdout: "auth login\n", stderr: "" })
  })

  it("is offered in the forms that the editor can run", async () => {
    await using editor = await connect(sandbox, ["--opencode-bin", "./none"])
    const { authMethods } = await editor.initialize({ auth: { terminal: true }, _meta: { "terminal-auth": true } })
    const command = `${sandbox.project}/none`
    expect(authMethods).toMatchObject([
      {
        id: "opencode-login",
        type: "terminal",
        args: ["--login"],
        _meta: { "terminal-auth": { command, args: ["auth", "login"] } },
      },
    ])
    expect(await editor.request("authenticate", { methodId: "opencode-login" })).toEqual({})
  })
})

describe("doctor", () => {
  it("passes a private server, and prints a setting that starts the agent without PATH", async () => {
    const PATH = `${sandbox.home}${delimiter}${dirname(sandbox.binary)}`
    const { code, stdout, stderr } = await runCommand(sandbox, ["doctor"], { PATH })
    expect(stdout).toMatch(/^ok +binary .*\nok +server .*a private server\.\nok +fence .*\nnote +kit .*\nok +model /)
    expect(stdout).toContain("acp-lifetime run 'What does this project do?'")
    expect([code, stderr]).toEqual([0, ""])

    const setting = JSON.parse(stdout.slice(stdout.indexOf("\n{"))) as {
      agent_servers: { "acp-lifetime": { command: string; args: Array<string> } }
    }
    await using editor = new Editor({
      ...setting.agent_servers["acp-lifetime"],
      cwd: sandbox.project,
      env: { ...sandbox.env, PATH: "" },
    })
    await editor.initialize()
    expect(await editor.newSession()).toHaveProperty("sessionId")
  })

  it("fails on a missing binary", async () => {
    const outcome = await runCommand(sandbox, ["doctor", "--opencode-bin", "./none"])
    expect(outcome).toMatchObject({ code: 1, stdout: expect.stringMatching(/^FAIL +binary .*was not found.*\n\nMend/) })
  })

  it("fails on OpenCode 1.x", async () => {
    const binary = await writeScript(sandbox, "old/opencode", "echo 1.19.6")
    const outcome = await runCommand(sandbox, ["doctor", "--opencode-bin", binary])
    expect(outcome).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/^FAIL +binary .*1\.19\.6.*too old.*\n\nMend/),
    })
  })

  // The companion must not displace a plugin of the user's, wherever that is listed.
  it("fails on each of the user's plugins that does not load", async () => {
    const broken = async (id: string) => {
      await sandbox.write(`${id}/index.js`, `export default { id: "${id}", setup() { throw new Error("No luck") } }`)
      return `${sandbox.project}/${id}`
    }
    const file = await sandbox.write("extra.json", JSON.stringify({ plugins: [await broken("from-file")] }))
    await sandbox.write("no-import/index.js", 'import "./missing.js"')
    const plugins = [await broken("from-content"), `${sandbox.project}/no-import`]
    const content = { plugins, plugin: [await broken("from-old-key")] }
    const { code, stdout } = await runCommand(sandbox, ["doctor", "--opencode-bin", sandbox.binary], {
      OPENCODE_CONFIG: file,
      OPENCODE_CONFIG_CONTENT: JSON.stringify(content),
    })
    expect(stdout).toMatch(/ok +fence/)
    for (const id of ["from-file", "from-content", "from-old-key"])
      expect(stdout).toMatch(RegExp(`${id} failed: .*No luck`))
    expect(stdout).toMatch(/no-import failed: .*The cause is in OpenCode's log/)
    expect(code).toBe(1)
  })
})
