import { delimiter, dirname, join } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { createSandbox, type Sandbox, type ScriptedModel, startModel } from "../src/index.ts"
import {
  addKitPlugin,
  connect,
  eventually,
  expectRefusal,
  expectTurn,
  isRunning,
  linesOf,
  recordedBinary,
  writeScript,
} from "./cliSupport.ts"

let model: ScriptedModel
let sandbox: Sandbox

beforeAll(async () => {
  model = await startModel()
  sandbox = await createSandbox({ model })
  await addKitPlugin(sandbox)
})

afterAll(() => Promise.all([sandbox.close(), model.close()]))

describe("a private server", () => {
  it("comes from PATH, keeps its password to itself, and is restarted for the same session", async () => {
    const binary = await recordedBinary(sandbox, "on path/opencode")
    await using editor = await connect(sandbox, ["--log-level", "debug"], {
      PATH: `${dirname(binary.path)}${delimiter}${sandbox.env.PATH}`,
    })
    const sessionId = await expectTurn(editor, model)
    const url = /http:\/\/127\.0\.0\.1:\d+/.exec(editor.process.stderr())?.[0]
    expect((await fetch(`${url}/api/info`)).status).toBe(401)

    process.kill(binary.starts()[0]!.pid, "SIGKILL")
    await expect.poll(() => editor.process.stderr(), eventually).toContain("The OpenCode server was killed")
    await expectTurn(editor, model, sessionId)

    const starts = binary.starts()
    expect(starts.map(({ args }) => args)).toEqual(Array(2).fill("serve --stdio --hostname 127.0.0.1 --port 0"))
    expect(new Set([sandbox.password, ...starts.map(({ password }) => password)]).size).toBe(3)
    for (const { password } of starts) {
      expect(editor.process.stderr() + JSON.stringify(editor.frames)).not.toContain(password)
    }
  })

  it("has the user's configuration, plugins and environment, and keeps its password from tools", async () => {
    // As an editor on Windows saves it.
    const jsonc = (config: object) => `\uFEFF// Mine\r\n${JSON.stringify(config).replace(/}$/, ",\r\n}")}\r\n`
    const command = (name: string) => ({ commands: { [name]: { template: "Hello" } } })
    await sandbox.write(join(sandbox.home, ".config", "opencode", "opencode.json"), jsonc(command("global")))
    await sandbox.write("opencode.jsonc", jsonc(command("project")))
    const binary = await recordedBinary(sandbox, "configured/opencode")
    await using editor = await connect(sandbox, ["--opencode-bin", binary.path], {
      OPENCODE_CONFIG_CONTENT: jsonc({ ...JSON.parse(sandbox.env.OPENCODE_CONFIG_CONTENT!), ...command("content") }),
      GREETING: "grüß dich",
    })
    const { sessionId } = await editor.newSession()
    const { availableCommands } = await editor.waitForUpdate(sessionId, "available_commands_update")
    expect(availableCommands.map(({ name }) => name)).toEqual(
      expect.arrayContaining(["global", "project", "content", "hold"]),
    )

    const script = model.script([{ tool: "shell", input: { command: "env" } }, "Done"])
    await editor.prompt(sessionId, script.marker)
    const { last: environment } = await script.request(1)
    expect(environment).toContain("GREETING=grüß dich")
    expect(environment).toContain("OPENCODE_CLIENT=acp")
    expect(environment).not.toContain(binary.starts()[0]!.password)
  })

  it.each(["closed stdin", "SIGTERM", "SIGINT", "SIGHUP", "SIGKILL"] as const)(
    "ends with the agent on %s, with its tools, after telling a running command of the disconnect",
    async (how) => {
      const binary = await recordedBinary(sandbox, `${how}/opencode`)
      const record = join(sandbox.root, `${how}.log`)
      const command = `echo $$ > '${record}.pid'; exec sleep 600`
      model.script([{ tool: "shell", input: { command } }], { marker: record })
      await using editor = await connect(sandbox, ["--opencode-bin", binary.path])
      const { sessionId } = await editor.newSession()
      void editor.prompt(sessionId, `/hold ${record}`)
      await expect.poll(() => linesOf(`${record}.pid`), eventually).toHaveLength(1)

      if (how === "closed stdin") editor.process.closeStdin()
      else editor.process.signal(how)
      const exit = await editor.process.exited

      expect(binary.starts()).toHaveLength(1)
      const { pid } = binary.starts()[0]!
      if (how === "SIGKILL") await expect.poll(() => isRunning(pid), eventually).toBe(false)
      else expect([exit.code, isRunning(pid)]).toEqual([how === "closed stdin" ? 0 : 130, false])
      await expect.poll(() => isRunning(Number(linesOf(`${record}.pid`)[0])), eventually).toBe(false)
      expect(linesOf(record)).toEqual(["signal disconnect"])
      expect(editor.process.stderr()).toBe("")
    },
  )

  it("that is frozen leaves no process behind when the editor quits, nor one that its shell tool started", async () => {
    const binary = await recordedBinary(sandbox, "frozen/opencode")
    const pids = join(sandbox.root, "frozen.pids")
    const script = model.script([
      { tool: "shell", input: { command: `sleep 600 & printf '%s\\n' $$ $! > '${pids}'; wait` } },
    ])
    await using editor = await connect(sandbox, ["--opencode-bin", binary.path])
    void editor.prompt((await editor.newSession()).sessionId, script.marker)
    await expect.poll(() => linesOf(pids), eventually).toHaveLength(2)
    const { pid } = binary.starts()[0]!
    process.kill(pid, "SIGSTOP")
    await editor.close()
    await expect.poll(() => [pid, ...linesOf(pids).map(Number)].filter(isRunning), eventually).toEqual([])
  })

  it("starts before it is needed, and holds up neither initialize nor the exit", async () => {
    const binary = await writeScript(sandbox, "slow/opencode", 'echo $$ > "$0.pid"; exec sleep 600')
    await using editor = await connect(sandbox, ["--opencode-bin", binary])
    await expect.poll(() => linesOf(`${binary}.pid`), eventually).toHaveLength(1)
    void editor.newSession()
    expect(await editor.close()).toEqual({ code: 0, signal: null })
    expect(isRunning(Number(linesOf(`${binary}.pid`)[0]))).toBe(false)
  })
})

describe("a private server that cannot start", () => {
  it("is tried again once the missing binary is there", async () => {
    await using editor = await connect(sandbox, ["--opencode-bin", "~/my tööls/opencode"])
    await expectRefusal(editor, /my tööls\/opencode" was not found\. Install OpenCode 2/)
    await recordedBinary(sandbox, join(sandbox.home, "my tööls", "opencode"))
    await expectTurn(editor, model)
  })

  it("names OpenCode 1.x", async () => {
    // As 1.19.6 does: it knows no `--stdio`, and prints its usage.
    await writeScript(
      sandbox,
      "old one/opencode",
      '[ "$1" = --version ] && echo 1.19.6 && exit; echo usage >&2; exit 1',
    )
    await using editor = await connect(sandbox, ["--opencode-bin", "old one/opencode"])
    await expectRefusal(editor, /is OpenCode 1\.19\.6, which is too old\. Install OpenCode 2/)
  })

  it("passes on the server's last words, without the password", async () => {
    const body =
      '[ "$1" = --version ] && echo opencode v2.2.5 && exit; echo "no disk for $OPENCODE_PASSWORD" >&2; exit 3'
    await using editor = await connect(sandbox, ["--opencode-bin", await writeScript(sandbox, "crash/opencode", body)])
    await expectRefusal(editor, /exited with code 3 while starting \(no disk for <redacted>\)/)
  })

  it("names the opencode that PATH lacks", async () => {
    await using editor = await connect(sandbox, [], { PATH: sandbox.home })
    await expectRefusal(editor, /binary "opencode" was not found\. Install OpenCode 2/)
  })

  it("names a file that is not executable", async () => {
    const file = await sandbox.write("plain", "")
    await using editor = await connect(sandbox, ["--opencode-bin", file])
    await expectRefusal(editor, /it is not an executable file/)
  })

  it("names bad OPENCODE_CONFIG_CONTENT", async () => {
    await using editor = await connect(sandbox, ["--opencode-bin", sandbox.binary], {
      OPENCODE_CONFIG_CONTENT: "{ oops",
    })
    await expectRefusal(editor, /OPENCODE_CONFIG_CONTENT must be a JSON or JSONC object/)
  })
})
