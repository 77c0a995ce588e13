import { once } from "node:events"
import { createServer, type IncomingMessage, type RequestListener } from "node:http"
import type { AddressInfo } from "node:net"
import { text } from "node:stream/consumers"
import { Effect, Metric } from "effect"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { telemetryLayer } from "../src/telemetry/exporter.ts"
import { readSettings } from "../src/telemetry/settings.ts"

/** `~` stands for `EXPORTER_OTLP_` in a variable's name. */
const read = (variables: Record<string, string>) =>
  readSettings(
    Object.fromEntries(
      Object.entries(variables).map(([name, value]) => [`OTEL_${name.replace("~", "EXPORTER_OTLP_")}`, value]),
    ),
    "1.2.3",
  )
const base = { "~ENDPOINT": "http://collector.test" }

describe("the variables", () => {
  it("have the specification's defaults, also when they are empty", () => {
    const names = "~TRACES_ENDPOINT ~PROTOCOL ~HEADERS ~TIMEOUT ~COMPRESSION SDK_DISABLED TRACES_EXPORTER SERVICE_NAME"
    const common = {
      protocol: "http/protobuf",
      headers: {},
      compression: "none",
      timeout: 10_000,
      shutdownTimeout: 1000,
    }
    const expected = {
      traces: { ...common, url: "http://collector.test/v1/traces", exportInterval: 5000, maxBatchSize: 512 },
      metrics: {
        ...common,
        url: "http://collector.test/v1/metrics",
        exportInterval: 60_000,
        temporality: "cumulative",
      },
      resource: { "service.name": "acp-lifetime", "service.version": "1.2.3" },
      warnings: [],
    }
    expect(read(base)).toEqual(expected)
    for (const empty of ["", " "])
      expect(read({ ...base, ...Object.fromEntries(names.split(" ").map((name) => [name, empty])) })).toEqual(expected)
  })

  it.each<[Record<string, string>, string | undefined, string | undefined]>([
    [{}, undefined, undefined],
    [{ "~ENDPOINT": "" }, undefined, undefined],
    [{ "~ENDPOINT": " https://a.test/otlp/\r" }, "https://a.test/otlp/v1/traces", "https://a.test/otlp/v1/metrics"],
    [{ ...base, "~TRACES_ENDPOINT": "http://b.test" }, "http://b.test/", "http://collector.test/v1/metrics"],
    [{ "~METRICS_ENDPOINT": "http://b.test/m?k=1" }, undefined, "http://b.test/m?k=1"],
    [{ TRACES_EXPORTER: "OTLP" }, "http://localhost:4318/v1/traces", undefined],
    [
      { ...base, TRACES_EXPORTER: "None", METRICS_EXPORTER: "console, otlp" },
      undefined,
      "http://collector.test/v1/metrics",
    ],
    [{ ...base, SDK_DISABLED: "TRUE", "~PROTOCOL": "grpc" }, undefined, undefined],
  ])("%j send traces to %s and metrics to %s", (variables, ...urls) => {
    const { traces, metrics, warnings } = read(variables)
    expect([traces?.url, metrics?.url, warnings]).toEqual([...urls, []])
  })

  it("let a signal's own option replace the general one, in any letter case", () => {
    const { traces, metrics } = read({
      ...base,
      "~PROTOCOL": "HTTP/JSON",
      "~TRACES_PROTOCOL": "http/protobuf",
      "~COMPRESSION": "GZip",
      "~TRACES_COMPRESSION": "none",
      "~HEADERS": "a=1",
      "~TRACES_HEADERS": "b=2",
      "~TIMEOUT": "0",
      METRIC_EXPORT_TIMEOUT: "0",
      "~TRACES_TIMEOUT": "250",
      "~METRICS_TEMPORALITY_PREFERENCE": "LowMemory",
    })
    expect(traces).toMatchObject({ protocol: "http/protobuf", compression: "none", timeout: 250, shutdownTimeout: 250 })
    expect(metrics).toMatchObject({
      protocol: "http/json",
      compression: "gzip",
      timeout: Infinity,
      temporality: "delta",
    })
    expect([traces?.headers, metrics?.headers]).toEqual([{ b: "2" }, { a: "1" }])
  })

  it("name the service by OTEL_SERVICE_NAME before the attributes", () => {
    const variables = { ...base, RESOURCE_ATTRIBUTES: "service.name = b, service.version=9,a%3Db=c%2Cd," }
    expect(read(variables).resource).toEqual({ "service.name": "b", "service.version": "9", "a=b": "c,d" })
    expect(read({ ...variables, SERVICE_NAME: "a" }).resource["service.name"]).toBe("a")
  })

  it.each([
    ["SDK_DISABLED", "yes"],
    ["TRACES_EXPORTER", "otpl"],
    ["~PROTOCOL", "thrift"],
    ["~TRACES_COMPRESSION", "zstd"],
    ["~TIMEOUT", "-5"],
    ["~TIMEOUT", "10s"],
    ["BSP_SCHEDULE_DELAY", "1.5"],
    ["BSP_MAX_EXPORT_BATCH_SIZE", "000"],
    ["~HEADERS", "a=1,secret"],
    ["~HEADERS", "a=secret%0D%0Ab:2"],
    ["~HEADERS", "a b=secret"],
    ["RESOURCE_ATTRIBUTES", "service.name=a,b=100%"],
  ])("ignore %s=%s, with one warning that leaves the value out", (name, value) => {
    const settings = read({ ...base, [name]: value })
    expect(settings).toEqual({
      ...read(base),
      warnings: [expect.stringContaining(`${name.replace("~", "")} is ignored`)],
    })
    expect(settings.warnings[0]).not.toContain(value)
  })

  it.each([
    ["~TRACES_ENDPOINT", "collector.test:4318"],
    ["~TRACES_PROTOCOL", "GRPC"],
    ["TRACES_EXPORTER", "zipkin"],
  ])("turn traces alone off for %s=%s", (name, value) => {
    const warnings = [expect.stringMatching(`^Telemetry is off: OTEL_\\w*${name.replace("~", "")}`)]
    expect(read({ ...base, [name]: value })).toEqual({ ...read(base), traces: undefined, warnings })
  })
})

describe("an export", () => {
  async function listen(listener: RequestListener): Promise<string> {
    const server = createServer(listener).listen(0, "127.0.0.1")
    onTestFinished(() => server.close().closeAllConnections())
    await once(server, "listening")
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  }
  const work = Effect.withSpan(Metric.update(Metric.counter("count"), 1), "work")

  it("carries the decoded headers and each signal's encoding, whatever else the environment holds", async () => {
    vi.stubEnv("OTEL_RESOURCE_ATTRIBUTES", "broken=%")
    onTestFinished(() => void vi.unstubAllEnvs())
    const received: Record<string, object> = {}
    const url = await listen(async (request, response) => {
      const team = Buffer.from(String(request.headers["x-team"]), "latin1").toString()
      received[request.url ?? ""] = { ...request.headers, team, body: await text(request) }
      response.end()
    })
    const settings = read({
      "~ENDPOINT": url,
      "~HEADERS": " Authorization = Basic%20dXM6cA== , x-team=%E6%97%A5%2C+é",
      "~METRICS_PROTOCOL": "http/json",
      "~TIMEOUT": "30000",
      SERVICE_NAME: "my-agent",
    })
    await Effect.runPromise(Effect.provide(work, telemetryLayer(settings)))
    const common = { authorization: "Basic dXM6cA==", team: "日,+é", body: expect.stringContaining("my-agent") }
    expect(received).toMatchObject({
      "/v1/traces": { ...common, "content-type": "application/x-protobuf" },
      "/v1/metrics": { ...common, "content-type": "application/json" },
    })
  })

  it("is given up after its timeout while the agent runs on", async () => {
    const arrived = Promise.withResolvers<IncomingMessage>()
    const url = await listen(arrived.resolve)
    const settings = read({ "~TRACES_ENDPOINT": url, "~TIMEOUT": "300", BSP_MAX_EXPORT_BATCH_SIZE: "1" })
    const hungUp = Effect.promise(async () => {
      const { socket } = await arrived.promise
      if (!socket.closed) await new Promise((resolve) => socket.once("close", resolve))
      return socket.closed
    })
    expect(await Effect.runPromise(Effect.provide(Effect.andThen(work, hungUp), telemetryLayer(settings)))).toBe(true)
  })
})
