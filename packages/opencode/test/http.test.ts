/** What goes into a URL, and what a failed request is taken to mean. */
import { Backend } from "@acp-lifetime/core"
import { describe, expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Layer, Redacted } from "effect"
import { HttpClient, HttpClientError, HttpClientResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { OpenCodeBackend } from "../src/index.ts"

const password = "pässword:with a colon"

/** A string is the code of a network error. */
type Answer = () => Response | string

const noSession: Answer = () =>
  Response.json({ _tag: "SessionNotFoundError", message: "Session not found" }, { status: 404 })

/** Runs calls against a client that sends nothing. */
const calling = Effect.fnUntraced(function* (
  call: (backend: Backend.Backend["Service"]) => Effect.Effect<unknown, Backend.BackendError>,
  { url = "http://127.0.0.1:4096", answer = noSession, ended = undefined as Effect.Effect<string> | undefined } = {},
) {
  const sent: Array<{ url: URL; authorization: string | undefined }> = []
  const client = HttpClient.make((request, url) => {
    sent.push({ url, authorization: request.headers.authorization })
    const response = answer()
    if (typeof response !== "string") return Effect.succeed(HttpClientResponse.fromWeb(request, response))
    const reason = new HttpClientError.TransportError({ request, cause: { code: response } })
    return Effect.fail(new HttpClientError.HttpClientError({ reason }))
  })
  const layer = OpenCodeBackend.layer({ server: { url, password: Redacted.make(password), ended } })
  const error = yield* Backend.Backend.use(call).pipe(
    Effect.match({ onFailure: (error) => error, onSuccess: () => undefined }),
    Effect.provide(Layer.provide(layer, Layer.succeed(HttpClient.HttpClient, client))),
  )
  return { sent, error, paths: sent.map(({ url }) => url.pathname + url.search + url.hash) }
})

describe("a URL", () => {
  it.effect("keeps each id in one segment", () =>
    Effect.gen(function* () {
      const { paths } = yield* calling((backend) => backend.withdraw("ses_a/../b?c#d", "msg_%2F é\\"))
      expect(paths[0]).toBe("/api/session/ses_a%2F..%2Fb%3Fc%23d/inbox/msg_%252F%20%C3%A9%5C")
    }),
  )

  it.effect("keeps a directory in one parameter", () =>
    Effect.gen(function* () {
      const directory = "/a b/é&limit=1+2#100%"
      const { sent } = yield* calling((backend) => backend.create({ directory }))
      expect([...sent[0]!.url.searchParams]).toEqual([["location[directory]", directory]])
    }),
  )

  it.effect.each(["", ".", "..", "active", "ses_\ud800", `ses_${"x".repeat(100)}`])(
    "is never made of the session id %j",
    (sessionId) =>
      Effect.gen(function* () {
        const { sent, error } = yield* calling((backend) => backend.barrier(sessionId))
        expect([sent, error?.reason]).toEqual([[], "not-found"])
      }),
  )

  it.effect("keeps the server's prefix, however many slashes end it, and holds no password", () =>
    Effect.gen(function* () {
      const { sent } = yield* calling((backend) => backend.remove("ses_a"), { url: " http://127.0.0.1:4096/oc//\r\n" })
      expect(sent[0]?.url.href).toBe("http://127.0.0.1:4096/oc/api/session/ses_a")
      expect(sent[0]?.authorization).toBe(`Basic ${Buffer.from(`opencode:${password}`).toString("base64")}`)
    }),
  )

  it.effect.each(["127.0.0.1:4096", "localhost:4096", ""])("cannot be made of the address %j", (url) =>
    Effect.gen(function* () {
      const { error } = yield* calling((backend) => backend.remove("ses_a"), { url })
      expect(error).toMatchObject({ reason: "invalid", message: expect.stringContaining("http://") })
    }),
  )
})

describe("a failure", () => {
  const status =
    (status: number, body = ""): Answer =>
    () =>
      new Response(body, { status })
  const code =
    (code: string): Answer =>
    () =>
      code

  it.effect.each([
    ["a refused connection", code("ECONNREFUSED"), "unavailable", "unavailable"],
    ["a lost connection", code("ECONNRESET"), "unavailable", "uncertain"],
    ["a wrong password", status(401), "auth", "auth"],
    ["a server that is starting", status(503), "unavailable", "unavailable"],
    ["a gateway's error", status(502), "unavailable", "uncertain"],
    ["another server's 404", status(404, "<html>"), "failed", "failed"],
    ["another server's page", status(200, "<html>"), "failed", "uncertain"],
  ] as const)("says whether a write may have happened: %s", ([, answer, ofRead, ofWrite]) =>
    Effect.gen(function* () {
      const read = yield* calling((backend) => backend.snapshot("ses_a", { after: 0 }), { answer })
      const write = yield* calling((backend) => backend.interrupt("ses_a", { background: false }), { answer })
      expect([read.error?.reason, write.error?.reason]).toEqual([ofRead, ofWrite])
    }),
  )

  it.effect("is still uncertain if the server is gone when a write is sent again", () =>
    Effect.gen(function* () {
      const codes = ["ECONNRESET", "ECONNREFUSED"]
      const { error, sent } = yield* calling((backend) => backend.remove("ses_a"), { answer: () => codes.shift()! })
      expect([sent.length, error?.reason]).toEqual([2, "uncertain"])
    }),
  )

  const brokenBody: Answer = () => new Response(new ReadableStream({ start: (body) => body.error(new Error()) }))

  it.effect.each([
    ["a refused connection", code("ECONNREFUSED"), "unavailable"],
    ["a lost connection", code("ECONNRESET"), "uncertain"],
    ["an answer that breaks off", brokenBody, "uncertain"],
    ["a server that is stopping", status(503), "unavailable"],
  ] as const)("waits for a dying server's end, so that the next call goes to its successor: %s", ([, answer, reason]) =>
    Effect.gen(function* () {
      const [awaited, end] = [Deferred.makeUnsafe<void>(), Deferred.makeUnsafe<string>()]
      const ended = Effect.andThen(Deferred.succeed(awaited, undefined), Deferred.await(end))
      const call = yield* Effect.forkChild(calling((backend) => backend.remove("ses_a"), { answer, ended }))
      yield* Effect.raceFirst(Deferred.await(awaited), Fiber.await(call))
      yield* Deferred.succeed(end, "It was killed.")
      expect((yield* Fiber.join(call)).error).toMatchObject({ reason, message: "It was killed." })
    }),
  )

  it.effect("is reported after three seconds if the server lives on", () =>
    Effect.gen(function* () {
      const awaited = Deferred.makeUnsafe<void>()
      const ended = Effect.andThen(Deferred.succeed(awaited, undefined), Effect.never)
      const answer = code("ECONNRESET")
      const call = yield* Effect.forkChild(calling((backend) => backend.remove("ses_a"), { answer, ended }))
      yield* Deferred.await(awaited)
      yield* TestClock.adjust("3 seconds")
      expect((yield* Fiber.join(call)).error?.message).toBe("The connection to OpenCode was lost (ECONNRESET).")
    }),
  )

  it.effect("never quotes the password", () =>
    Effect.gen(function* () {
      const answer = status(400, JSON.stringify({ _tag: "InvalidRequestError", message: `Bad ${password}!` }))
      const { error } = yield* calling((backend) => backend.remove("ses_a"), { answer })
      expect(error?.message).toMatch(/^Bad .*!$/)
      expect(error?.message).not.toContain(password)
    }),
  )
})
