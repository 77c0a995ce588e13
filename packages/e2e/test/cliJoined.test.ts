import { readFile } from "node:fs/promises"
import { join } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { installAcpx } from "../../../scripts/installAcpx.ts"
import {
  builtCommand,
  createSandbox,
  Latch,
  type OpenCodeServer,
  type Sandbox,
  type ScriptedModel,
  startModel,
  startServer,
} from "../src/index.ts"
import {
  addKitPlugin,
  connect,
  eventually,
  expectRefusal,
  expectTurn,
  freePort,
  linesOf,
  listen,
  runCommand,
  runNode,
} from "./cliSupport.ts"

let model: ScriptedModel
let sandbox: Sandbox
let server: OpenCodeServer

beforeAll(async () => {
  model = await startModel()
  sandbox = await createSandbox({ model, permissions: [{ action: "edit", resource: "*", effect: "ask" }] })
  await addKitPlugin(sandbox)
  server = await startServer(sandbox)
})

afterAll(() => server.close().finally(() => Promise.all([sandbox.close(), model.close()])))

describe("--server", () => {
  it("takes the password from OPENCODE_SERVER_PASSWORD too, as OpenCode does", async () => {
    const { OPENCODE_PASSWORD: _, ...env } = sandbox.env
    await using editor = await connect({ ...sandbox, env }, ["--server", server.url], {
      OPENCODE_SERVER_PASSWORD: sandbox.password,
    })
    expect(await editor.newSession()).toHaveProperty("sessionId")
  })

  it("takes an address and a password as they were pasted", async () => {
    const address = ` ${new URL(server.url).host}/ `
    await using editor = await connect(sandbox, ["--server", address], { OPENCODE_PASSWORD: `${sandbox.password}\r\n` })
    await expectTurn(editor, model)
  })

  it("takes the password from the address", async () => {
    const address = server.url.replace("//", `//opencode:${sandbox.password}@`)
    await using editor = await connect(sandbox, ["--server", address], { OPENCODE_PASSWORD: "" })
    await expectTurn(editor, model)
  })

  it("names a wrong password without showing it", async () => {
    await using editor = await connect(sandbox, ["--server", server.url.replace("//", "//opencode:hunter2@")])
    await expectRefusal(editor, /refused the password\. Set OPENCODE_PASSWORD/)
    expect(editor.process.stderr() + JSON.stringify(editor.frames)).not.toContain("hunter2")
  })

  it("names a missing password", async () => {
    await using editor = await connect(sandbox, ["--server", server.url], { OPENCODE_PASSWORD: "" })
    await expectRefusal(editor, /needs a password\. Set OPENCODE_PASSWORD/)
  })

  it("names a server that is not OpenCode 2", async () => {
    await using other = await listen((_, response) => response.end("<!doctype html>"))
    await using editor = await connect(sandbox, ["--server", other.url])
    await expectRefusal(editor, /is not an OpenCode 2 server/)
  })

  it("names an unreachable server, before its start and after its end", async () => {
    const port = await freePort()
    const unreachable = /Cannot reach OpenCode at http:\/\/127\.0\.0\.1:\d+ \(ECONNREFUSED\)\. Start it/
    await using editor = await connect(sandbox, ["--server", String(port)])
    await expectRefusal(editor, unreachable)
    {
      await using _late = await startServer(sandbox, { port })
      await expectTurn(editor, model)
    }
    await expect.poll(() => editor.newSession().catch(String), eventually).toMatch(unreachable)
  })

  it.each(["closed stdin", "SIGTERM", "SIGINT", "SIGHUP"] as const)("interrupts nothing on %s", async (how) => {
    const record = join(sandbox.root, `${how}.log`)
    const hold = new Latch()
    const script = model.script([["Working", { hold }, " on"]], { marker: record })
    await using editor = await connect(sandbox, ["--server", server.url])
    const { sessionId } = await editor.newSession()
    void editor.prompt(sessionId, `/hold ${record}`)
    await editor.waitForText(sessionId, "Working")

    if (how === "closed stdin") editor.process.closeStdin()
    else editor.process.signal(how)
    await editor.process.exited

    await expect.poll(() => linesOf(record), eventually).toEqual(["signal disconnect"])
    hold.open()
    expect(await (await script.request()).outcome).toBe("completed")
    await server.api("POST", `/api/experimental/session/${sessionId}/wait`)
    expect(await server.api("GET", `/api/session/${sessionId}`)).toMatchObject({ data: { outcome: "succeeded" } })
  })
})

describe("doctor", () => {
  it("passes a joined server without the fence, and prints no password", async () => {
    const address = server.url.replace("//", `//opencode:${sandbox.password}@`)
    const { code, stdout } = await runCommand(sandbox, ["doctor", "--server", address])
    expect(stdout).toMatch(/^ok +server .*a joined server\.\nnote +fence +Off.*\nok +kit +Used by test\.hold\./)
    expect(stdout).not.toContain(sandbox.password)
    expect(code).toBe(0)
  })

  it("fails on a wrong password", async () => {
    const outcome = await runCommand(sandbox, ["doctor", "--server", server.url], { OPENCODE_PASSWORD: "wrong" })
    expect(outcome).toEqual({
      code: 1,
      stdout: expect.stringMatching(/^FAIL +server .*refused the password/),
      stderr: "",
    })
  })
})

describe("acpx", () => {
  let acpx: string
  beforeAll(async () => void (acpx = await installAcpx()))

  function exec(prompt: string, ...flags: Array<string>) {
    const agent = `'${process.execPath}' '${builtCommand}' opencode --ephemeral --server ${server.url}`
    return runNode(sandbox, [acpx, "--agent", agent, ...flags, "exec", prompt])
  }

  it("runs a turn with a tool call that it approves", async () => {
    const script = model.script([{ tool: "write", input: { path: "acpx.txt", content: "approved" } }, "Written."])
    const outcome = await exec(script.marker, "--approve-all")
    expect(outcome).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/request_permission[^]*Written\.[^]*end_turn/),
    })
    expect(await readFile(join(sandbox.project, "acpx.txt"), "utf8")).toBe("approved")
  })

  it("shows the cycle of a command", async () => {
    const script = model.script(["Reviewed."])
    expect(await exec(`/review ${script.marker}`, "--format", "quiet")).toMatchObject({
      code: 0,
      stdout: "Reviewed.\n",
    })
  })
})
