/** The client's MCP servers and further directories, kept as stock `opencode acp` keeps them. */
import { join, resolve } from "node:path"
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type { Api } from "./api.ts"
import type { Call } from "./http.ts"
import type { Records } from "./records.ts"
import { directoriesKey, directoriesOf } from "./stored.ts"

/** OpenCode offers a connected server's tools after a short debounce, and no event or route tells when. */
const toolDebounce = "400 millis"

const ruleFor = (directory: string): Backend.PermissionRule => ({
  action: "external_directory",
  resource: join(directory, "*"),
  effect: "allow",
})

const configOf = (server: Backend.McpServer): unknown =>
  server._tag === "Stdio"
    ? { type: "local", command: [server.command, ...server.args], environment: server.env }
    : { type: "remote", url: server.url, headers: server.headers, oauth: false }

export const makeWorkspace = (api: Api, records: Records): Backend.BackendWorkspace["Service"] => {
  const allow = (sessionId: string, wanted: ReadonlyArray<string>): Call =>
    records.patch(sessionId, (session) => {
      const home = resolve(session.location.directory)
      const directories = [...new Set(wanted.map((path) => resolve(home, path)))].filter((path) => path !== home)
      const ours = new Set(directoriesOf(session)?.map((path) => ruleFor(path).resource))
      const others = (session.permissions ?? []).filter(
        ({ action, resource, effect }) =>
          !(action === "external_directory" && effect === "allow" && ours.has(resource)),
      )
      return {
        metadata: { ...session.metadata, [directoriesKey]: directories.length > 0 ? directories : undefined },
        // The last matching rule wins, so the session's other rules keep their say.
        permissions: [...directories.map(ruleFor), ...others],
      }
    })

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
        Effect.timeout("30 seconds"),
        Effect.catch(() => Effect.logWarning(`OpenCode could not add the MCP server ${JSON.stringify(server.name)}`)),
      )

  return {
    attach: Effect.fnUntraced(function* (session, { mcpServers, additionalDirectories }) {
      yield* allow(session.id, additionalDirectories)
      if (mcpServers.length === 0) return
      // Until the directory has loaded, nothing listens for new tools.
      yield* Effect.ignore(api.rpc("hello", session.directory, {}))
      yield* Effect.forEach(mcpServers, (server) => connect(session.directory, server), { concurrency: "unbounded" })
      yield* Effect.sleep(toolDebounce)
    }),
  }
}
