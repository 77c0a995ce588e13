/** How OpenCode's built-in tools are shown, as stock `opencode acp` shows them. */
import { resolve } from "node:path"
import { type Backend, Content, type SessionEvent } from "@acp-lifetime/core"
import { metadataKey } from "@acp-lifetime/rpc"
import { expandHome } from "@acp-lifetime/shared/paths"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as Struct from "effect/Struct"
import type { Api } from "../transport/api.ts"
import { made, proposed } from "./diffs.ts"
import { shellOutput } from "./shellOutput.ts"

const kinds = new Map<string, Backend.ToolView["kind"]>([
  ["shell", "execute"],
  ["read", "read"],
  ["write", "edit"],
  ["edit", "edit"],
  ["patch", "edit"],
  ["glob", "search"],
  ["grep", "search"],
  ["webfetch", "fetch"],
  ["subagent", "think"],
])

const patchedFile = /^\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.*\S)/gm

const textOf = (value: unknown): string | undefined => (typeof value === "string" && value !== "" ? value : undefined)

/** OpenCode's tools read `~` as the home folder. */
const absolute = (directory: string, path: string): string => resolve(directory, expandHome(path))

const pathsOf = ({ name, input, directory }: Backend.ToolCall): ReadonlyArray<string | undefined> => {
  switch (name) {
    case "shell":
      return [textOf(input.workdir) ?? directory]
    case "patch":
      return Array.from(textOf(input.patchText)?.matchAll(patchedFile) ?? [], (match) => match[1])
    case "read":
    case "write":
    case "edit":
    case "glob":
    case "grep":
      return [textOf(input.path)]
    default:
      return []
  }
}

/** After a failure, the result has a second text that only repeats the exit code. */
const shellResult = ({ content, metadata }: NonNullable<Backend.ToolCall["result"]>): Backend.ToolView["shell"] => ({
  output: Content.textOf(content.slice(0, 1)),
  exitCode: typeof metadata?.exit === "number" ? metadata.exit : undefined,
})

/** A finished `write` has no diff, so only its title can tell which file it wrote. */
const ownTitle = ({ name, input }: Backend.ToolCall): string | undefined => {
  if (name === "shell") return textOf(input.command ?? input.cmd)
  return name === "write" ? textOf(input.path) : undefined
}

const callView = (call: Backend.ToolCall): Backend.ToolView => {
  const { name, input, directory, result } = call
  const shell = name === "shell"
  const stored = result?.metadata
  const metadata = stored && metadataKey in stored ? Struct.omit(stored, [metadataKey]) : stored
  const error = result?.error
  return {
    title: ownTitle(call) ?? name,
    kind: kinds.get(name) ?? "other",
    locations: [...new Set(pathsOf(call).flatMap((path) => (path === undefined ? [] : [absolute(directory, path)])))],
    input: shell && textOf(input.workdir) === undefined ? { ...input, cwd: directory } : input,
    content: [...(result?.content ?? []), ...(error === undefined ? [] : [{ _tag: "Text" as const, text: error }])],
    diffs: error === undefined ? made(directory, result?.metadata) : [],
    output: result && { ...(metadata && { metadata }), ...(error !== undefined && { error }) },
    ...(shell && result && { shell: shellResult(result) }),
    ...(shell && metadata?.status === "running" && { backgroundShellId: textOf(metadata.shellID) }),
    ...(error === "Tool execution interrupted" && { isInterrupted: true }),
  }
}

/** The absolute paths of the files that a call of one of the editing tools changes. */
export const editedBy = (call: Backend.ToolCall): ReadonlyArray<string> =>
  kinds.get(call.name) === "edit" ? callView(call).locations : []

/** What a permission request is about. */
const subjectOf = ({ name, input }: Backend.ToolCall, diffs: ReadonlyArray<Backend.FileDiff>): string | undefined => {
  switch (name) {
    case "read":
    case "write":
    case "edit":
      return textOf(input.path)
    case "glob":
    case "grep":
      return textOf(input.pattern)
    case "webfetch":
      return textOf(input.url)
    case "websearch":
      return textOf(input.query)
    case "patch":
      return diffs.length > 1 ? `${diffs.length} files` : diffs[0]?.path
    default:
      return undefined
  }
}

/** The verb for each action whose subject alone could be taken for an edit's or a shell's. */
const verbs = new Map([
  ["read", "Read"],
  ["glob", "Find files"],
  ["grep", "Search for"],
  ["webfetch", "Fetch"],
  ["websearch", "Search the web for"],
  ["subagent", "Start the subagent"],
  ["skill", "Load the skill"],
])

/** One call may ask twice, as for leaving the project and then for its edit, so the title names the action asked for. */
const titleOf = (
  { action, resources }: SessionEvent.Of<"PermissionAsked">,
  call: Backend.ToolCall,
  subject: string,
): string => {
  if (action === "edit" || action === "shell") return subject
  const named = resources.filter((resource) => resource !== "*").join(", ")
  if (action === "external_directory") return `Leave the project for ${named}: ${subject}`
  return `${verbs.get(action) ?? action} ${action === call.name && subject !== call.name ? subject : named}`.trim()
}

const requestView = (
  request: SessionEvent.Of<"PermissionAsked">,
  call: Backend.ToolCall,
  diffs: ReadonlyArray<Backend.FileDiff>,
): Backend.ToolView => {
  const plain = callView(call)
  const locations = plain.locations.length > 0 ? plain.locations : diffs.map(({ path }) => path)
  return { ...plain, title: titleOf(request, call, subjectOf(call, diffs) ?? plain.title), locations, diffs }
}

/** Builds the port's `BackendTools`. `view` may read no file, so it shows a request's changes by their hunks alone. */
export const makeTools = (api: Api): Backend.BackendTools["Service"] => ({
  view: (call) =>
    call.request ? requestView(call.request, call, made(call.directory, call.request.metadata)) : callView(call),
  output: (call) => (call.name === "shell" ? Stream.suspend(() => shellOutput(api, call)) : undefined),
  preview: (request, call) =>
    Effect.map(proposed(api, call.directory, request.metadata), (diffs) => requestView(request, call, diffs)),
})
