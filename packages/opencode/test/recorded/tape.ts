/** OpenCode's traffic as a list, and an `HttpClient` that plays it back. */
import assert from "node:assert/strict"
import { readFileSync } from "node:fs"
import { AcpTranslation } from "@acp-lifetime/acp"
import { Lifetime } from "@acp-lifetime/core"
import { Effect, Layer } from "effect"
import { HttpClient, type HttpClientRequest, HttpClientResponse } from "effect/http"
import { OpenCodeBackend } from "../../src/index.ts"

interface Reply {
  readonly status: number
  readonly reply?: unknown
}

/** A write begins a new state of the server, which the events and reads up to the next write describe. */
export type Entry =
  | ({ readonly write: string; readonly body?: unknown } & Reply)
  | ({ readonly read: string } & Reply)
  | { readonly event: unknown }

/** Where a tape's sessions are, wherever it was recorded. */
export const root = "/sandbox"

export const isRead = (route: string): boolean => route.startsWith("GET ") || route.includes("/hello")

export const routeOf = ({ method }: HttpClientRequest.HttpClientRequest, url: URL): string =>
  `${method} ${decodeURIComponent(url.pathname + url.search)}`

export const bodyOf = ({ body }: HttpClientRequest.HttpClientRequest): unknown =>
  body._tag === "Uint8Array" ? JSON.parse(new TextDecoder().decode(body.body)) : undefined

export const load = (file: URL): Array<Entry> =>
  readFileSync(file, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line) as Entry)

/** Everything from `OpenCodeBackend` up to what the ACP agent needs. */
export const stack = (server: OpenCodeBackend.Server, client: HttpClient.HttpClient) =>
  Layer.merge(Lifetime.layer, AcpTranslation.layer).pipe(
    Layer.provideMerge(OpenCodeBackend.layer({ server })),
    Layer.provide(Layer.succeed(HttpClient.HttpClient, client)),
  )

/** Turn ids, and the input ids made from them, are new in each run. */
const chosenIds = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|msg_[\da-f]{32}/g

/** Plays a server that does all its work at once. Writes must come as recorded; reads may come in any order. */
export function play(tape: ReadonlyArray<Entry>) {
  const rest = [...tape]
  const reads = new Map<string, Reply>()
  const renamed = new Map<string, string>()
  const events = new TransformStream<string, string>()
  const writer = events.writable.getWriter()
  const print = (value: unknown): string => JSON.stringify(value).replaceAll(chosenIds, (id) => renamed.get(id) ?? id)

  function advance(): void {
    for (let entry = rest[0]; entry && !("write" in entry); entry = rest[0]) {
      if ("read" in entry) reads.set(entry.read, entry)
      else void writer.write(`data: ${print(entry.event)}\n\n`)
      rest.shift()
    }
  }

  function write(route: string, body: unknown): Reply {
    const entry = rest.shift()
    assert.ok(entry && "write" in entry, `The tape has ended before ${route}.`)
    const chosen = JSON.stringify([route, body]).match(chosenIds) ?? []
    for (const [index, id] of (JSON.stringify([entry.write, entry.body]).match(chosenIds) ?? []).entries())
      if (!renamed.has(id)) renamed.set(id, chosen[index] ?? id)
    assert.deepEqual([route, body ?? null], JSON.parse(print([entry.write, entry.body])))
    advance()
    return entry
  }

  function answer(route: string, body: unknown): Response {
    if (route === "GET /api/event") return new Response(events.readable.pipeThrough(new TextEncoderStream()))
    const found = isRead(route) ? reads.get(route) : write(route, body)
    assert.ok(found, `The tape has no answer to ${route}. Run record.ts if the backend now needs one.`)
    return new Response(found.reply === undefined ? null : print(found.reply), { status: found.status })
  }

  advance()
  const client = HttpClient.make((request, url) =>
    Effect.sync(() => HttpClientResponse.fromWeb(request, answer(routeOf(request, url), bodyOf(request)))),
  )
  return { layer: stack({ url: "http://127.0.0.1" }, client), unplayed: rest }
}
