/** A proxy on loopback between an agent and its OpenCode server, which loses, holds and alters what a test says. */
import { once } from "node:events"
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { buffer } from "node:stream/consumers"
import { Log } from "./log.ts"
import type { ServerEvent } from "./server.ts"

/** Matches a request by its method and path, as in `POST /api/session/ses_1/prompt`. */
export type Route = RegExp

/** One request, stopped on its way to the server or back. */
export interface Held {
  readonly reached: Promise<void>
  release(): void
  /** Drops the connection instead. */
  cut(): void
}

export interface FaultProxy extends AsyncDisposable {
  readonly url: string
  /** The method and path of every request so far. */
  readonly requests: Log<string>
  /**
   * From the first event that matches, the open event streams pass nothing on, heartbeats included. Resolves with that
   * event. A stream that is opened later is whole again.
   */
  silence(from: (event: ServerEvent) => unknown): Promise<ServerEvent>
  /** Drops the open event streams. */
  cut(): void
  /** Replaces each event by the `data` of any number of frames. Return `undefined` to leave one as it is. */
  rewrite(change: (event: ServerEvent) => ReadonlyArray<string> | undefined): void
  /** Stops the next such request before the server has it, or its reply once the server has given it. */
  hold(route: Route, what: "request" | "reply"): Held
  /** Drops the connection of every such request, before the server has it or once it has replied. */
  drop(route: Route, what: "request" | "reply"): void
  /** Adds fields to the JSON body of every such request. */
  amend(route: Route, fields: object): void
  /** Ends every fault, except that a silent stream stays silent until it is cut. */
  heal(): void
  close(): Promise<void>
}

interface Rule {
  readonly route: Route
  readonly what: "request" | "reply"
  /** Whether the request goes on. */
  readonly decide: () => Promise<boolean>
}

export async function startProxy(target: { readonly url: string }): Promise<FaultProxy> {
  const requests = new Log<string>()
  const streams = new Map<ServerResponse, { silent: boolean }>()
  const rules = new Set<Rule>()
  const holds = new Set<Held>()
  let watch: ((event: ServerEvent) => void) | undefined
  let change: Parameters<FaultProxy["rewrite"]>[0] | undefined
  let amendment: { readonly route: Route; readonly fields: object } | undefined

  const passes = async (line: string, what: Rule["what"]): Promise<boolean> =>
    (await [...rules].find((rule) => rule.what === what && rule.route.test(line))?.decide()) ?? true

  async function relayEvents(upstream: IncomingMessage, response: ServerResponse): Promise<void> {
    const stream = { silent: false }
    streams.set(response, stream)
    response.once("close", () => streams.delete(response))
    let rest = ""
    for await (const chunk of upstream.setEncoding("utf8")) {
      const frames = (rest + String(chunk)).split("\n\n")
      rest = frames.pop() ?? ""
      for (const frame of frames) {
        const event = frame.startsWith("data:") ? (JSON.parse(frame.slice(5)) as ServerEvent) : undefined
        if (event && !stream.silent) watch?.(event)
        if (stream.silent) continue
        const replaced = event && change?.(event)?.map((data) => `data: ${data}`)
        for (const each of replaced ?? [frame]) response.write(`${each}\n\n`)
      }
    }
    response.end()
  }

  async function relay(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, url = "/", headers } = incoming
    const line = `${method} ${url.split("?")[0]}`
    const gone = new AbortController()
    response.once("close", () => response.writableFinished || gone.abort())
    let body = await buffer(incoming)
    if (amendment?.route.test(line)) {
      body = Buffer.from(JSON.stringify({ ...JSON.parse(body.toString()), ...amendment.fields }))
      headers["content-length"] &&= String(body.length)
    }
    requests.push(line)
    if (!(await passes(line, "request"))) return void response.destroy()
    const outgoing = request(target.url, { method, path: url, headers, signal: gone.signal, agent: false })
    outgoing.on("error", () => response.destroy()).end(body)
    const [upstream] = (await once(outgoing, "response")) as [IncomingMessage]
    if (!(await passes(line, "reply"))) return void response.destroy()
    response.writeHead(upstream.statusCode ?? 502, { "content-type": upstream.headers["content-type"] ?? "text/plain" })
    if (line === "GET /api/event" && upstream.statusCode === 200) await relayEvents(upstream, response)
    else response.end(await buffer(upstream))
  }

  const server = createServer({ keepAliveTimeout: 0 }, (incoming, response) => {
    relay(incoming, response).catch(() => response.destroy())
  })
  await once(server.listen(0, "127.0.0.1"), "listening")

  async function close(): Promise<void> {
    server.close().closeAllConnections()
    await once(server, "close")
  }

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    silence: (from) =>
      new Promise((resolve) => {
        watch = (event) => {
          if (!from(event)) return
          watch = undefined
          for (const stream of streams.values()) stream.silent = true
          resolve(event)
        }
      }),
    cut() {
      for (const [response, stream] of streams) {
        stream.silent = true
        // What has been passed on so far still arrives, so the test decides the exact place of the cut.
        response.socket?.destroySoon()
      }
    },
    rewrite: (next) => void (change = next),
    hold(route, what) {
      const [reached, verdict] = [Promise.withResolvers<void>(), Promise.withResolvers<boolean>()]
      const decide = (): Promise<boolean> => {
        rules.delete(rule)
        reached.resolve()
        return verdict.promise
      }
      const rule = { route, what, decide }
      const held = { reached: reached.promise, release: () => verdict.resolve(true), cut: () => verdict.resolve(false) }
      rules.add(rule)
      holds.add(held)
      return held
    },
    drop: (route, what) => void rules.add({ route, what, decide: () => Promise.resolve(false) }),
    amend: (route, fields) => void (amendment = { route, fields }),
    heal() {
      for (const held of holds) held.release()
      holds.clear()
      rules.clear()
      watch = change = amendment = undefined
    },
    close,
    [Symbol.asyncDispose]: close,
  }
}
