import { readFile } from "node:fs/promises"
import { json, text } from "node:stream/consumers"
import { join } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import manifest from "../../../package.json" with { type: "json" }
import { installAcpx } from "../../../scripts/install-acpx.ts"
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
} from "./cli-support.ts"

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

describe("telemetry", () => {
  interface Span {
    readonly name: string
    readonly status: { readonly code: number }
  }
  interface Export {
    readonly resourceSpans?: ReadonlyArray<{ readonly scopeSpans: ReadonlyArray<{ readonly spans: Array<Span> }> }>
  }

  it("exports spans and metrics, and nothing private", async () => {
    const exports: Array<Export> = []
    await using receiver = await listen((request, response) => {
      void json(request).then((body) => (exports.push(body as Export), response.end("{}")))
    })
    await using editor = await connect(sandbox, ["--server", server.url], {
      OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
      OTEL_EXPORTER_OTLP_TIMEOUT: "10000",
    })
    const sessionId = await expectTurn(editor, model)
    await expect(editor.prompt(sessionId, "/fail private words")).rejects.toThrow("Cannot do private words")
    await editor.close()

    const spans = exports
      .flatMap((it) => it.resourceSpans ?? [])
      .flatMap((it) => it.scopeSpans.flatMap((it) => it.spans))
    expect([...new Set(spans.map(({ name }) => name))].toSorted()).toEqual(["command", "cycle", "turn"])
    expect(spans.find(({ name }) => name === "command")?.status.code).toBe(2)
    const all = JSON.stringify(exports)
    for (const part of ["acp_lifetime.turns", '"acp-lifetime"', manifest.version, sessionId])
      expect(all).toContain(part)
    const basic = btoa(`opencode:${sandbox.password}`)
    for (const part of ["script-", "private words", sandbox.password, basic, "/api/", sandbox.project]) {
      expect(all).not.toContain(part)
    }
  })

  it("speaks protobuf by default, with the given headers and name, for the signal that is asked for", async () => {
    const received: Array<object> = []
    await using receiver = await listen((request, response) => {
      const { url, headers } = request
      void text(request).then((body) => (received.push({ url, body, ...headers }), response.end()))
    })
    await using editor = await connect(sandbox, ["--server", server.url], {
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${receiver.url}/spans`,
      OTEL_EXPORTER_OTLP_HEADERS: "x-team=red",
      OTEL_EXPORTER_OTLP_TIMEOUT: "10000",
      OTEL_RESOURCE_ATTRIBUTES: "service.name=my-agent",
    })
    await expectTurn(editor, model)
    await editor.close()

    expect(received).not.toEqual([])
    const body = expect.stringContaining("my-agent")
    for (const request of received) {
      expect(request).toMatchObject({ url: "/spans", "content-type": "application/x-protobuf", "x-team": "red", body })
    }
  })

  it("lets the agent work and exit when the receiver never answers", async () => {
    await using receiver = await listen(() => {})
    await using editor = await connect(sandbox, ["--server", server.url], { OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url })
    await expectTurn(editor, model)
    expect(await editor.close()).toEqual({ code: 0, signal: null })
  })

  it("is turned off, with a warning, by a protocol that it lacks", async () => {
    await using receiver = await listen((_, response) => response.end())
    await using editor = await connect(sandbox, ["--server", server.url], {
      OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: "grpc",
    })
    await expectTurn(editor, model)
    expect(editor.process.stderr()).toContain("Telemetry is off: OTEL_EXPORTER_OTLP_PROTOCOL")
  })
})

describe("acpx", () => {
  let acpx: string
  beforeAll(async () => void (acpx = await installAcpx()))

  function exec(prompt: string, ...flags: Array<string>) {
    const agent = `'${process.execPath}' '${builtCommand}' opencode --server ${server.url}`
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
