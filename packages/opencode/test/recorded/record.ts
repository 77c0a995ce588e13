/** Records traffic.jsonl from the real server: `node packages/opencode/test/recorded/record.ts`. */
import { writeFile } from "node:fs/promises"
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import { Effect, Redacted, Stream } from "effect"
import { HttpClient, HttpClientResponse } from "effect/http"
import { shellUntil, startWorld } from "../world.ts"
import { flow } from "./flow.ts"
import { bodyOf, type Entry, isRead, root, routeOf, stack } from "./tape.ts"

await using world = await startWorld()
const { model, sandbox, server } = world
model.script([shellUntil("done"), "one", "two", "in the fork", "in the source"], { marker: "apple" })

/** For each state of the server: its write, its events, and the last answer to each read. */
const states = [{ entries: [] as Array<Entry>, reads: new Map<string, Entry>() }]

const recording = (real: HttpClient.HttpClient): HttpClient.HttpClient =>
  HttpClient.make(
    Effect.fnUntraced(function* (request, url) {
      const route = routeOf(request, url)
      if (!isRead(route)) states.push({ entries: [], reads: new Map() })
      const asked = states.at(-1)!
      const { status, text, stream } = yield* real.execute(request)
      if (route === "GET /api/event") {
        const frames = Stream.splitLines(Stream.decodeText(stream)).pipe(
          Stream.map((line) => {
            if (line.startsWith("data:")) states.at(-1)!.entries.push({ event: JSON.parse(line.slice(5)) })
            return `${line}\n`
          }),
        )
        return HttpClientResponse.fromWeb(request, new Response(Stream.toReadableStream(Stream.encodeText(frames))))
      }
      const answer = yield* text
      const reply: unknown = answer === "" ? undefined : JSON.parse(answer)
      if (!isRead(route)) asked.entries.unshift({ write: route, body: bodyOf(request), status, reply })
      else asked.reads.set(route, { read: route, status, reply })
      return HttpClientResponse.fromWeb(request, new Response(answer || null, { status }))
    }),
  )

// Loading the directory first keeps its many catalog events off the tape.
await server.loaded()
const address = { url: server.url, password: Redacted.make(sandbox.password) }
const endShell = Effect.promise(() => sandbox.write("done", ""))
await HttpClient.HttpClient.use((real) =>
  Effect.provide(flow(sandbox.project, endShell), stack(address, recording(real))),
).pipe(Effect.provide(NodeHttpClient.layerNodeHttp), Effect.runPromise)

/** The test needs none of these: the long texts of agents and skills, and the path of this machine's shell. */
const droppedFrom = (route: string): Array<string> => {
  if (route.startsWith("GET /api/agent")) return ["system", "permissions"]
  return route.startsWith("GET /api/skill") ? ["content", "description", "path"] : ["shell"]
}

const print = (entry: Entry): string => {
  const dropped = droppedFrom("read" in entry ? entry.read : "")
  return JSON.stringify(entry, (key, value: unknown) => (dropped.includes(key) ? undefined : value))
}

const known = new Map<string, string>()
const lines = states.flatMap(({ entries, reads }) => {
  const changed = [...reads].filter(([route, entry]) => known.get(route) !== print(entry))
  for (const [route, entry] of changed) known.set(route, print(entry))
  return [...entries, ...changed.map(([, entry]) => entry)].map(print)
})
const tape = `${lines.join("\n")}\n`
  .replaceAll(sandbox.root, root)
  .replaceAll(sandbox.root.slice(1), root.slice(1))
  .replaceAll(model.url, "http://127.0.0.1/v1")
await writeFile(new URL("traffic.jsonl", import.meta.url), tape)
