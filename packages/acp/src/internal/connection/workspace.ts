/** The directories and MCP servers of a request that opens a session. */
import { realpathSync } from "node:fs"
import { isAbsolute, resolve } from "node:path"
import type { Backend } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { InvalidParams } from "./errors.ts"

/** Where a session works, and with which MCP servers. */
export interface Workspace {
  /** The request's `cwd`, checked and normalised. */
  readonly directory: string
  /** The whole request, without the id of a session or of a cursor. */
  readonly params: Params
}

/** A workspace's further directories and its MCP servers, in the port's terms. The paths are absolute. */
export interface Contents {
  readonly additionalDirectories: ReadonlyArray<string>
  readonly mcpServers: ReadonlyArray<Backend.McpServer>
}

/** The part of a request that names a workspace. */
export type Params = Pick<Acp.ResumeSessionRequest, "cwd" | "additionalDirectories" | "mcpServers">

const isPath = (text: string): boolean => isAbsolute(text) && !text.includes("\0")

/** A request's `cwd`, checked and normalised. */
export const directoryOf = (cwd: string): Effect.Effect<string, InvalidParams> =>
  isPath(cwd)
    ? Effect.succeed(resolve(cwd))
    : Effect.fail(new InvalidParams({ message: `cwd must be an absolute path: ${cwd}`, data: { field: "cwd" } }))

/**
 * Resolves the symbolic links in a directory's path. A path that does not exist on this machine is returned unchanged.
 */
export const realDirectory = (directory: string): string =>
  Result.getOrElse(
    Result.try(() => realpathSync.native(directory)),
    () => resolve(directory),
  )

/** A backend may turn the directory into a permission pattern, where a wildcard would allow much more. */
const additionalOf = (additionalDirectory: string): Effect.Effect<string, InvalidParams> => {
  if (isPath(additionalDirectory) && !/[*?]/.test(additionalDirectory))
    return Effect.succeed(resolve(additionalDirectory))
  const message = `additional directory must be an absolute path without glob characters: ${additionalDirectory}`
  return Effect.fail(new InvalidParams({ message, data: { additionalDirectory } }))
}

const record = (pairs: ReadonlyArray<{ readonly name: string; readonly value: string }>): Record<string, string> =>
  Object.fromEntries(pairs.map(({ name, value }) => [name, value]))

const serverOf = (server: Acp.McpServer): Effect.Effect<Backend.McpServer, InvalidParams> => {
  const { name } = server
  if ("command" in server) {
    return Effect.succeed({ _tag: "Stdio", name, command: server.command, args: server.args, env: record(server.env) })
  }
  if (server.type === "http")
    return Effect.succeed({ _tag: "Http", name, url: server.url, headers: record(server.headers) })
  const message = "Only stdio and HTTP MCP servers are supported"
  return Effect.fail(new InvalidParams({ message, data: { field: "mcpServers" } }))
}

/** Reads the workspace of a request, and checks its `cwd`. */
export const parse = (
  request: Params & { readonly sessionId?: string; readonly cursorId?: unknown },
): Effect.Effect<Workspace, InvalidParams> => {
  const { sessionId: _, cursorId: __, ...params } = request
  return Effect.map(directoryOf(params.cwd), (directory) => ({ directory, params }))
}

/** Checks the rest of a workspace, and removes repeated directories. */
export const contentsOf = Effect.fnUntraced(function* ({
  directory,
  params,
}: Workspace): Effect.fn.Return<Contents, InvalidParams> {
  const additional = new Set(yield* Effect.forEach(params.additionalDirectories ?? [], additionalOf))
  additional.delete(directory)
  const mcpServers = yield* Effect.forEach(params.mcpServers ?? [], serverOf)
  return { additionalDirectories: [...additional], mcpServers }
})
