/** The client's MCP servers. OpenCode forgets them when it restarts or unloads their directory, so they are kept here. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import { type Api, data } from "../transport/api.ts"

export interface Mcp {
  readonly add: (directory: string, servers: ReadonlyArray<Backend.McpServer>) => Effect.Effect<void>
  /** Adds again the servers that the session's directory has lost. Run it before anything that calls the model. */
  readonly restore: (sessionId: string) => Effect.Effect<void>
}

interface Added {
  readonly servers: Map<string, Backend.McpServer>
  /** A server is listed before its tools are offered, so a second session must wait for the first one's restore. */
  readonly restoring: Semaphore.Semaphore
}

/** OpenCode offers a connected server's tools after a short debounce, and no event or route tells when. */
const toolDebounce = "400 millis"

const Listed = data(Schema.Array(Schema.Struct({ name: Schema.String })))

const configOf = (server: Backend.McpServer): unknown =>
  server._tag === "Stdio"
    ? { type: "local", command: [server.command, ...server.args], environment: server.env }
    : { type: "remote", url: server.url, headers: server.headers, oauth: false }

export const makeMcp = (api: Api): Mcp => {
  const directories = new Map<string, Added>()

  const remember = (directory: string, server: Backend.McpServer): void => {
    const added = directories.get(directory) ?? { servers: new Map(), restoring: Semaphore.makeUnsafe(1) }
    directories.set(directory, added)
    added.servers.set(server.name, server)
  }

  // The server's own message is not logged, since it may quote a header or an environment variable.
  const connect = (directory: string, server: Backend.McpServer): Effect.Effect<void> =>
    api
      .send({
        method: "PUT",
        path: ["experimental", "mcp", server.name],
        directory,
        body: { config: configOf(server) },
      })
      .pipe(
        Effect.map(() => remember(directory, server)),
        Effect.timeout("30 seconds"),
        Effect.catch(() => Effect.logWarning(`OpenCode could not add the MCP server ${JSON.stringify(server.name)}`)),
      )

  const add: Mcp["add"] = Effect.fnUntraced(function* (directory, servers) {
    if (servers.length === 0) return
    // Until the directory has loaded, nothing listens for new tools.
    yield* Effect.ignore(api.rpc("hello", directory, {}))
    yield* Effect.forEach(servers, (server) => connect(directory, server), { concurrency: "unbounded" })
    yield* Effect.sleep(toolDebounce)
  })

  const restore = Effect.fnUntraced(function* (sessionId: string) {
    if (directories.size === 0) return
    const { directory } = (yield* api.session(sessionId)).location
    const added = directories.get(directory)
    if (added === undefined) return
    yield* api.json({ method: "GET", path: ["mcp"], directory }, Listed).pipe(
      Effect.map(({ data }) => [...added.servers.values()].filter(({ name }) => !data.some((it) => it.name === name))),
      Effect.flatMap((lost) => add(directory, lost)),
      Semaphore.withPermits(added.restoring, 1),
    )
  })

  // If OpenCode is out of reach, the call that follows says so.
  return { add, restore: (sessionId) => Effect.ignore(restore(sessionId)) }
}
