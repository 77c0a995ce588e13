/** The client's MCP servers and further directories. The directories are kept as stock `opencode acp` keeps them. */
import { realpathSync } from "node:fs"
import { join, resolve } from "node:path"
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { McpServers } from "../mcp/servers.ts"
import type { Call } from "../transport/http.ts"
import type * as Wire from "../transport/wire.ts"
import type { Records } from "./records.ts"
import { directoriesKey, directoriesOf } from "./stored.ts"

/** A rule matches only the spelling that it names, so a directory behind a symbolic link needs two. */
const spellings = (directory: string): ReadonlyArray<string> => {
  const real = Result.getOrElse(
    Result.try(() => realpathSync.native(directory)),
    () => directory,
  )
  // In a rule, these characters would be wildcards.
  return real === directory || /[*?]/.test(real) ? [directory] : [directory, real]
}

const ruleFor = (directory: string): Backend.PermissionRule => ({
  action: "external_directory",
  resource: join(directory, "*"),
  effect: "allow",
})

/** Builds the port's `BackendWorkspace`. */
export const makeWorkspace = (records: Records, mcp: McpServers): Backend.BackendWorkspace["Service"] => {
  const allow = (sessionId: string, wanted: ReadonlyArray<string>): Call<Wire.SessionData> =>
    records.patch(sessionId, (session) => {
      const home = resolve(session.location.directory)
      const directories = [...new Set(wanted.map((path) => resolve(home, path)))].filter((path) => path !== home)
      const ours = new Set(
        directoriesOf(session)
          ?.flatMap(spellings)
          .map((path) => ruleFor(path).resource),
      )
      const others = (session.permissions ?? []).filter(
        ({ action, resource, effect }) =>
          !(action === "external_directory" && effect === "allow" && ours.has(resource)),
      )
      return {
        metadata: { ...session.metadata, [directoriesKey]: directories.length > 0 ? directories : undefined },
        // The last matching rule wins, so the new rules go first, where the session's other rules can override them.
        permissions: [...directories.flatMap(spellings).map(ruleFor), ...others],
      }
    })

  return {
    attach: (session, { mcpServers, additionalDirectories, replaceServers = false }) =>
      Effect.flatMap(allow(session.id, additionalDirectories), (stored) =>
        mcp.attach(stored, mcpServers, { replace: replaceServers }),
      ),
    detach: mcp.detach,
  }
}
