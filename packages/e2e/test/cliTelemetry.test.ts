import { json, text } from "node:stream/consumers"
import { join } from "node:path"
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest"
import manifest from "../../../package.json" with { type: "json" }
import {
  createSandbox,
  Latch,
  type OpenCodeServer,
  type Sandbox,
  type ScriptedModel,
  startModel,
  startServer,
} from "../src/index.ts"
import { startProxy } from "../src/proxy.ts"
import { addKitPlugin, connect, eventually, expectTurn, listen } from "./cliSupport.ts"

type Attributes = ReadonlyArray<{ readonly key: string; readonly value: { readonly stringValue?: string } }>

interface Span {
  readonly name: string
  readonly spanId: string
  readonly parentSpanId?: string
  readonly attributes: Attributes
  readonly status: { readonly code: number }
}

interface Points {
  readonly dataPoints: ReadonlyArray<{ readonly attributes: Attributes; readonly asDouble: number }>
}

interface Export {
  readonly resourceSpans?: ReadonlyArray<{ readonly scopeSpans: ReadonlyArray<{ readonly spans: Array<Span> }> }>
  readonly resourceMetrics?: ReadonlyArray<{
    readonly scopeMetrics: ReadonlyArray<{ readonly metrics: Array<{ name: string; sum?: Points; gauge?: Points }> }>
  }>
}

const fieldsOf = (attributes: Attributes): Record<string, unknown> =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, value.stringValue]))

let model: ScriptedModel
let sandbox: Sandbox
let server: OpenCodeServer

beforeAll(async () => {
  model = await startModel()
  sandbox = await createSandbox({ model })
  await addKitPlugin(sandbox)
  server = await startServer(sandbox)
})

afterAll(() => server.close().finally(() => Promise.all([sandbox.close(), model.close()])))

describe("what a session exports", () => {
  const exports: Array<Export> = []
  const depths: Array<number> = []
  let sessionId: string

  /** Spans of one name in the order of their ends, each with the name of its parent. */
  function spans(wanted: string): Array<object> {
    const all = exports.flatMap((it) => it.resourceSpans ?? []).flatMap((it) => it.scopeSpans.flatMap((it) => it.spans))
    return all
      .filter(({ name }) => name === wanted)
      .map(({ attributes, parentSpanId, status }) => ({
        ...fieldsOf(attributes),
        parent: all.find(({ spanId }) => spanId === parentSpanId)?.name,
        error: status.code === 2,
      }))
  }

  /** A metric's points in the latest export. */
  function points(wanted: string): Array<{ value: number }> {
    const latest = exports.findLast((it) => it.resourceMetrics)?.resourceMetrics ?? []
    return latest
      .flatMap((it) => it.scopeMetrics.flatMap((it) => it.metrics))
      .flatMap(({ name, sum, gauge }) => (name === wanted ? ((sum ?? gauge)?.dataPoints ?? []) : []))
      .map(({ attributes, asDouble }) => ({ ...fieldsOf(attributes), value: asDouble }))
  }

  // A prompt with another queued behind it, a lost event stream, a command that fails, a cancelled one and a dropped one.
  beforeAll(async () => {
    await using receiver = await listen((request, response) => {
      void json(request).then((body) => {
        exports.push(body as Export)
        depths.push(points("acp_lifetime.queue.depth")[0]?.value ?? 0)
        response.end("{}")
      })
    })
    await using proxy = await startProxy(server)
    await using editor = await connect(sandbox, ["--server", proxy.url, "--log-level", "debug"], {
      OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
      OTEL_EXPORTER_OTLP_TIMEOUT: "10000",
      OTEL_METRIC_EXPORT_INTERVAL: "200",
    })
    sessionId = (await editor.newSession()).sessionId

    const hold = new Latch()
    const first = editor.prompt(sessionId, model.script([["Private reply", { hold }]]).marker)
    await editor.waitForText(sessionId, "Private reply")
    const refusal = { status: 400, body: { error: { message: "Private refusal" } } }
    const second = editor.prompt(sessionId, model.script([refusal]).marker)
    await vi.waitUntil(() => depths.includes(1), eventually)
    hold.open()
    await first
    await expect(second).rejects.toThrow("Private refusal")

    proxy.cut()
    await vi.waitUntil(() => points("acp_lifetime.reconnects").length > 0, eventually)
    await expect(editor.prompt(sessionId, "/fail Private words")).rejects.toThrow("Cannot do Private words")

    const run = async (name: string) => {
      const { marker } = model.script([[name, { hold: new Latch() }]], { marker: join(sandbox.root, name) })
      const answer = editor.prompt(sessionId, `/hold ${marker}`)
      await editor.waitForText(sessionId, name)
      return { answer }
    }
    const { answer } = await run("Private cancel")
    editor.cancel(sessionId)
    await answer
    await run("Private disconnect")
  })

  it("has a span for each turn, with its outcome and intent", () => {
    const turn = { "session.id": sessionId, error: false }
    expect(spans("turn")).toEqual([
      { ...turn, "turn.kind": "prompt", outcome: "completed" },
      { ...turn, "turn.kind": "prompt", outcome: "failed", "error.type": "provider.invalid-request", error: true },
      { ...turn, "turn.kind": "command", outcome: "failed", "error.type": "command", error: true },
      { ...turn, "turn.kind": "command", outcome: "stopped", intent: "cancel" },
      { ...turn, "turn.kind": "command", outcome: "stopped", intent: "disconnect" },
    ])
  })

  it("has a span for each command, within its turn", () => {
    const command = { "session.id": sessionId, parent: "turn", error: false }
    expect(spans("command")).toEqual([
      { ...command, "command.name": "fail", outcome: "failed", error: true },
      { ...command, "command.name": "hold", outcome: "stopped", intent: "cancel" },
      { ...command, "command.name": "hold", outcome: "stopped", intent: "disconnect" },
    ])
  })

  it("has a span for each cycle, within its turn", () => {
    const cycle = { "session.id": sessionId, parent: "turn", error: false }
    expect(spans("cycle")).toEqual([
      { ...cycle, outcome: "completed" },
      { ...cycle, outcome: "failed", "error.type": "provider.invalid-request", error: true },
      { ...cycle, outcome: "stopped", intent: "cancel" },
      { ...cycle, outcome: "stopped", intent: "disconnect" },
    ])
  })

  it("counts turns, waiting prompts and reconnects", () => {
    expect(points("acp_lifetime.turns")).toEqual([
      { kind: "prompt", outcome: "completed", value: 1 },
      { kind: "prompt", outcome: "failed", "error.type": "provider.invalid-request", value: 1 },
      { kind: "command", outcome: "failed", "error.type": "command", value: 1 },
      { kind: "command", outcome: "stopped", intent: "cancel", value: 1 },
      { kind: "command", outcome: "stopped", intent: "disconnect", value: 1 },
    ])
    expect([Math.max(...depths), depths.at(-1)]).toEqual([1, 0])
    expect(points("acp_lifetime.reconnects")).toEqual([{ value: 1 }])
  })

  it("names the agent, and holds no prompt, reply, error message, path or password", () => {
    const all = JSON.stringify(exports)
    for (const part of ['"acp-lifetime"', manifest.version]) expect(all).toContain(part)
    const basic = btoa(`opencode:${sandbox.password}`)
    for (const part of ["script-", "Private", sandbox.password, basic, "/api/", sandbox.root]) {
      expect(all).not.toContain(part)
    }
  })
})

describe("the export", () => {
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
