import { once } from "node:events"
import { createServer, type RequestListener, type Server, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { text } from "node:stream/consumers"
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Stream, Tracer } from "effect"
import { HttpClient, HttpClientRequest } from "effect/http"
import { httpLayer } from "../src/opencode/httpClient.ts"
import { errorCode } from "@acp-lifetime/opencode/Launcher"

const urlOf = (server: Server): string => `http://127.0.0.1:${(server.address() as AddressInfo).port}`

const serving = (listener: RequestListener) =>
  Effect.acquireRelease(
    Effect.promise(async () => {
      const server = createServer(listener)
      await once(server.listen(0, "127.0.0.1"), "listening")
      return server
    }),
    (server) => Effect.sync(() => server.close().closeAllConnections()),
  )

it.live("sends the query and the body, gives the text as often as asked, and reuses its socket", () =>
  Effect.gen(function* () {
    const ports = new Set<number | undefined>()
    const server = yield* serving((request, response) => {
      ports.add(request.socket.remotePort)
      void text(request).then((body) => response.writeHead(201).end(`${request.url} ${body}`))
    })
    const request = HttpClientRequest.post(urlOf(server), { urlParams: { a: "b c" } })
    for (const word of ["é".repeat(100_000), "two"]) {
      const response = yield* HttpClient.execute(HttpClientRequest.bodyJsonUnsafe(request, word))
      expect(response.status).toBe(201)
      expect([yield* response.text, yield* response.text]).toEqual(Array(2).fill(`/?a=b+c "${word}"`))
    }
    expect(ports.size).toBe(1)
  }).pipe(Effect.provide(httpLayer)),
)

it.live("fails for a reset before the answer, and for one in the middle of its body", () =>
  Effect.gen(function* () {
    const server = yield* serving((request, response) => {
      if (request.url === "/early") request.socket.destroy()
      else response.write("half", () => request.socket.destroy())
    })
    for (const path of ["/early", "/late"]) {
      const error = yield* Effect.flip(Effect.flatMap(HttpClient.get(urlOf(server) + path), ({ text }) => text))
      expect(errorCode(error)).toBe("ECONNRESET")
    }
  }).pipe(Effect.provide(httpLayer)),
)

it.live("fails a stream whose connection is reset, and raises no uncaught error", () =>
  Effect.gen(function* () {
    const opened = Promise.withResolvers<ServerResponse>()
    const server = yield* serving((_, response) => response.write("half", () => opened.resolve(response)))
    const { stream } = yield* HttpClient.get(urlOf(server))
    const reset = Effect.promise(async () => (await opened.promise).socket?.resetAndDestroy())
    expect(errorCode(yield* Effect.flip(Stream.runForEach(stream, () => reset)))).toBe("ECONNRESET")
  }).pipe(Effect.provide(httpLayer)),
)

it.live.each(["answer", "body"])("drops the connection if it is interrupted while it waits for the %s", (awaited) =>
  Effect.gen(function* () {
    const [waiting, dropped] = [Promise.withResolvers<void>(), Promise.withResolvers<boolean>()]
    const server = yield* serving((_, response) => {
      response.on("close", () => dropped.resolve(!response.writableEnded))
      if (awaited === "body") response.flushHeaders()
      else waiting.resolve()
    })
    const call = yield* Effect.forkChild(
      Effect.flatMap(HttpClient.get(urlOf(server)), ({ text }) => (waiting.resolve(), text)),
    )
    yield* Effect.promise(() => waiting.promise)
    yield* Fiber.interrupt(call)
    expect(yield* Effect.promise(() => dropped.promise)).toBe(true)
  }).pipe(Effect.provide(httpLayer)),
)

it.live("closes an idle socket before OpenCode would, but holds a silent request for longer", () =>
  Effect.gen(function* () {
    const [held, idleClosed] = [Promise.withResolvers<ServerResponse>(), Promise.withResolvers<void>()]
    const server = yield* serving((request, response) => {
      if (request.url === "/silent") return held.resolve(response)
      request.socket.on("close", () => idleClosed.resolve())
      response.end()
    })
    // The server neither closes an idle socket nor suggests a time for it.
    server.keepAliveTimeout = 0
    const textOf = (path: string) => Effect.flatMap(HttpClient.get(urlOf(server) + path), ({ text }) => text)
    const silent = yield* Effect.forkChild(textOf("/silent"))
    const response = yield* Effect.promise(() => held.promise)
    yield* textOf("/quick")
    yield* Effect.timeout(
      Effect.promise(() => idleClosed.promise),
      "6 seconds",
    )
    response.end("at last")
    expect(yield* Fiber.join(silent)).toBe("at last")
  }).pipe(Effect.provide(httpLayer)),
)

it.live("makes no span, since one would record the URL", () =>
  Effect.gen(function* () {
    const server = yield* serving((_, response) => response.end())
    const names: Array<string> = []
    const tracer = Tracer.make({ span: (options) => (names.push(options.name), new Tracer.NativeSpan(options)) })
    yield* HttpClient.get(urlOf(server)).pipe(Effect.withSpan("caller"), Effect.withTracer(tracer))
    expect(names).toEqual(["caller"])
  }).pipe(Effect.provide(httpLayer)),
)
